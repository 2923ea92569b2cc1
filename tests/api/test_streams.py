import asyncio
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import event

from scope_daemon.clinical.actions import Role
from scope_daemon.laboratory import scanning
from tests.support.daemons import until


def test_many_streams_read_the_store_once_a_change_and_never_between(lab):
    scan_id, reads = lab.post("/scans", {"specimen_id": "S"})["id"], []
    event.listen(lab.store.engine, "begin", reads.append)

    async def follow():
        return [scan.state async for scan in lab.daemon.streams.follow(scan_id, Role.technician)]

    async def cancel_while_followed():
        followers = asyncio.gather(*(follow() for _ in range(900)))
        await asyncio.sleep(0.5)
        assert len(reads) == 1
        await asyncio.to_thread(scanning.cancel, lab.core, scan_id, "admin", Role.technician)
        return await followers

    assert asyncio.run(cancel_while_followed()) == [["waiting_for_slide", "cancelled"]] * 900
    assert len(reads) == 3


def test_a_stream_tells_nothing_more_once_its_account_is_disabled(lab):
    path, token = f"/scans/{lab.post('/scans', {'specimen_id': 'S'})['id']}", lab.token_for("lis")
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(lab.get, f"{path}/events", token=token)
        until(lambda: lab.daemon.streams._followed)
        lab.call("PATCH", "/accounts/lis", {"disabled": True})
        lab.post(f"{path}/cancel")
    assert (b"waiting_for_slide" in stream.result(), b"cancelled" in stream.result()) == (
        True,
        False,
    )

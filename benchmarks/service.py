"""The daemon with 10,000 scans stored: start-up, a full slide, and calls and pages under load."""

import asyncio
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from sqlalchemy import insert, select

from benchmarks import calls
from benchmarks.acquisition import Devices
from benchmarks.common import Memory, arguments, full_fields, measured
from scope_daemon.api.server import Network, run
from scope_daemon.storage.tables import Acquisition, Analysis, Scan, SignedReport, Specimen
from tests.support.daemons import Lab, Process, make_workers


def fill(folder, count=10_000):
    """Copy the rows of one signed scan, less its fields and pictures."""
    with Lab(folder) as lab:
        lab.review(old := lab.stored("OLD", percent=1.5), lambda cell: True)
        lab.sign(old, "detected")
        with lab.store.write() as session:
            for table in (Specimen, Scan, Acquisition, Analysis, SignedReport):
                row = dict(session.execute(select(table.__table__)).mappings().one())
                session.execute(insert(table), [row | _own(table, n) for n in range(2, count + 2)])
        return lab.stored("HEAVY", percent=12)


def _own(table, n):
    details = {"specimen_id": f"26-{n:06}"}
    return {
        Specimen: {"id": n, "key": details["specimen_id"]},
        Scan: {"number": n, "id": f"{n:016x}", "specimen_row": n, "details": details},
        Acquisition: {"scan": n},
        Analysis: {"id": n, "scan": n},
        SignedReport: {"id": n, "scan": n, "analysis": n},
    }[table]


async def status_calls(process, scan_id, clients=50, seconds=8):
    host, port = process.url.removeprefix("http://").split(":")
    request = (
        f"GET /api/v1/scans/{scan_id} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer "
        f"{process.token}\r\n\r\n"
    ).encode()
    waits, end = [], time.perf_counter() + seconds

    async def client():
        reader, writer = await asyncio.open_connection(host, port)
        while (began := time.perf_counter()) < end:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200")
            await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            waits.append(time.perf_counter() - began)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    print(
        f"{clients} clients with no pause: {len(waits) / seconds:.0f} calls a second, 99% "
        f"within {1000 * np.percentile(waits, 99):.0f} ms"
    )


def pages(page, process, heavy):
    ready = {
        "worklist": "tbody tr",
        f"scans/{heavy}/review": ".cell img",
        f"scans/{heavy}/report": ".sheet",
        f"scans/{heavy}/fields": ".map img",
        f"scans/{heavy}/white": ".gallery",
        "quality": ".halves",
        "deliveries": ".empty",
        "admin": "tbody tr",
    }
    for address, selector in ready.items():
        page.goto("about:blank")
        page.goto(f"{process.url}/#/{address}", wait_until="commit")
        shown = (
            f"document.querySelector('{selector}') && [...document.images].every(image => "
            "image.complete) && performance.now()"
        )
        print(
            f"Page {address.replace(heavy, 'ID')}, loaded afresh: "
            f"{page.wait_for_function(shown).json_value():.0f} ms"
        )


def main():
    options = arguments(__doc__, fields=16)
    full = full_fields(options.cache)
    with (
        tempfile.TemporaryDirectory(dir=options.cache) as scratch,
        Process(Path(scratch).absolute() / "data") as process,
        sync_playwright() as playwright,
    ):
        heavy, began = fill(process.folder), time.perf_counter()
        process.start().client.get("/health")
        print(f"Ready after {time.perf_counter() - began:.1f} s")
        process.kill()
        process.start(
            command=[sys.executable, "-m", "benchmarks.service", "replay", full, process.folder]
        )
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell"),
            args=["--disable-background-networking"],
        ).new_page(bypass_csp=True)
        page.goto(process.link)
        stored = calls.stored_bytes(process.folder)
        memory, began = Memory(process.child.pid), time.perf_counter()
        scan = process.post(
            "/scans", {"specimen_id": "FULL", "slide_loaded": True, "fields": options.fields}
        )
        while process.get(f"/scans/{scan['id']}")["state"] in ("scanning", "analysing"):
            time.sleep(0.5)
        result = process.get(f"/scans/{scan['id']}/result")
        print(
            f"{options.fields} full fields, {result['red_cells']} cells: "
            f"{time.perf_counter() - began:.0f} s, {memory.stop():.2f} GB",
            flush=True,
        )
        calls.review(process, whole := scan["id"])
        kept = calls.stored_bytes(process.folder) - stored
        print(f"Kept without frames: {kept / 1e6:.1f} MB, {kept * 40 * 365 / 1e9:.0f} GB a year")
        copy = Path(scratch) / "backup"
        print(f"backup: {measured('backup', copy, '--data-dir', process.folder)[1]:.1f} s")
        shutil.rmtree(copy)

        scan = process.post("/scans", {"specimen_id": "BUSY", "slide_loaded": True, "fields": 10})
        process.wait(scan["id"], "analysing")
        with ThreadPoolExecutor() as apart:  # Playwright has this thread's event loop.
            apart.submit(asyncio.run, status_calls(process, scan["id"])).result()
        calls.reads(process, whole)
        pages(page, process, heavy)
        print(f"The other scan was still {process.get('/scans/' + scan['id'])['state']}.")
        scan = process.post("/scans", {"specimen_id": "CANCEL", "slide_loaded": True})
        time.sleep(2)
        began = time.perf_counter()
        process.post(f"/scans/{scan['id']}/cancel")
        print(f"Cancel in mid-scan: {time.perf_counter() - began:.2f} s")
        calls.exchanges(process, whole)


if __name__ == "__main__":
    if sys.argv[1:2] == ["replay"]:
        run(
            make_workers(Path(sys.argv[3]), Devices(Path(sys.argv[2])).microscope()),
            Network("127.0.0.1", 0, None, None, False, None),
        )
    else:
        main()

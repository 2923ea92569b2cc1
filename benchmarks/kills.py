"""Kill the daemon at random moments of scans, reviews and deliveries, and check what is left."""

import random
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import httpx2

from benchmarks.common import arguments
from tests.support.daemons import Process, until
from tests.support.receivers import Mllp, receiver

ORDER = {"fields": 3, "simulation": {"parasitemia_percent": 8, "seed": 1}}


def counts(process, scan_id):
    fields = process.get(f"/scans/{scan_id}/fields")
    return [(field["number"], field["red_cells"], field["candidates"]) for field in fields]


def work(process, acknowledged, finish):
    """Go on with whatever is unfinished, noting each answer that the daemon gave."""
    while True:
        scans = process.get("/scans?limit=500")["items"]
        unfinished = [scan for scan in scans if scan["status"] in (None, "preliminary", "final")]
        if finish and not unfinished:
            return
        if not finish and not any(scan["state"] != "complete" for scan in scans):
            scan = process.post("/scans", {"specimen_id": f"K{len(scans)}", **ORDER})
            acknowledged[scan["id"]] = {"version": 0, "reports": []}
        for scan in unfinished:
            path = f"/scans/{scan['id']}"
            known = acknowledged.setdefault(scan["id"], {"version": 0, "reports": []})
            assert scan["state"] != "failed", scan
            if action := {"waiting_for_slide": "start", "interrupted": "resume"}.get(scan["state"]):
                process.post(f"{path}/{action}", {"specimen_id": scan["specimen_id"]})
            elif scan["state"] == "complete":
                view = process.get(f"{path}/review")
                assert view["version"] >= known["version"]
                if undecided := [cell for cell in view["cells"] if not cell["decision"]][:3]:
                    decisions = [{"id": cell["id"], "decision": "confirmed"} for cell in undecided]
                    known["version"] = process.post(
                        f"{path}/review/decisions",
                        {"version": view["version"], "decisions": decisions},
                    )["version"]
                else:
                    known["reports"].append(process.sign(scan["id"], "detected", reason="Again"))
        threading.Event().wait(0.1)


def main():
    options, rng, acknowledged = arguments(__doc__, kills=50), random.Random(1), {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Process(Path(scratch) / "data") as process,
        receiver(Mllp, mood=lambda: "slow") as lis,
    ):
        process.start(sensor="320x256")
        process.call(
            "PUT",
            "/destinations/lis",
            {
                "kind": "hl7",
                "url": f"mllp://127.0.0.1:{lis.port}",
                "test": True,
                "takes_research_use": True,
            },
        )
        reference = process.post(
            "/scans", {"specimen_id": "UNBROKEN", "slide_loaded": True, **ORDER}
        )["id"]
        expected = counts(process, process.wait(reference)["id"])
        for _ in range(options.kills):
            timer = threading.Timer(rng.uniform(0.05, 3.5), process.child.kill)
            timer.start()
            with suppress(httpx2.TransportError):
                work(process, acknowledged, finish=False)
            process.kill()
            process.start(sensor="320x256")
        work(process, acknowledged, finish=True)
        until(lambda: process.get("/outbox?limit=1")[0]["delivered_at"])
        for scan_id, known in acknowledged.items():
            assert counts(process, scan_id) == expected
            stored = process.get(f"/scans/{scan_id}/reports")
            assert all(report in stored for report in known["reports"])
            arrived = [
                (m["OBR.F25"], m["MSH.F10"]) for m in lis.received if m["OBR.F20"] == scan_id
            ]
            assert [status for status, _ in dict.fromkeys(arrived)] == ["F", "C"]
        resumes = sum(
            entry["action"] == "resume" for entry in process.get("/audit?limit=500")["items"]
        )
        repeats = len(lis.received) - 2 * len(acknowledged)
        print(
            f"{options.kills} kills: {len(acknowledged)} scans whole and alike, {resumes} "
            f"resumes, {repeats} repeated deliveries"
        )


if __name__ == "__main__":
    main()

"""Kill the daemon at random moments of upgrades, scans, reviews and deliveries."""

import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from subprocess import PIPE

import httpx2

from benchmarks.common import arguments
from scope_daemon.laboratory import overview
from scope_daemon.storage.integrity import DATABASE, stored_format
from tests.storage.test_migrations import IDS, OLD
from tests.support.daemons import Lab, Process, until
from tests.support.receivers import Mllp, receiver

UPGRADE = """
import os, sys, pathlib, alembic.command
from scope_daemon.storage.store import Store
print(flush=True)
Store(pathlib.Path(sys.argv[1])).close()
os._exit(0)
"""
SENSOR = "256x192"
ORDER = {"fields": 3, "simulation": {"parasitemia_percent": 8, "seed": 1}}


def counts(process, scan_id):
    fields = process.get(f"/scans/{scan_id}/fields")
    return [(field["number"], field["red_cells"], field["candidates"]) for field in fields]


def unfinished_work(process):
    """What a kill has broken into, to show that the kills fell in every kind of work."""
    for scan in process.get("/scans?limit=500")["items"]:
        if scan["state"] in ("interrupted", "analysing"):
            yield scan["state"] + (" with fields" if scan["progress"]["fields_recorded"] else "")
        elif scan["status"] in ("preliminary", "final") and scan["review_version"]:
            yield "in review"
    if not all(row["delivered_at"] for row in process.get("/outbox?limit=1")):
        yield "undelivered"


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


def kill_migrations(folder, kills, rng, copies=3000):
    """Enlarge the tests' store of release 0.1.0, and kill its upgrade at random moments."""
    folder.mkdir()
    with closing(sqlite3.connect(old := folder / "old.sqlite")) as store, store:
        store.executescript("PRAGMA journal_mode=WAL;" + OLD["sql"])
        columns = [row[1] for row in store.execute("PRAGMA table_info(scans)")][2:]
        rest = ", ".join(f'"{name}"' for name in columns)
        copy = f"INSERT INTO scans SELECT NULL, ?, {rest} FROM scans WHERE id = ?"
        store.executemany(copy, ((f"{n:016x}", IDS["CANCELLED"]) for n in range(copies)))
    unfinished, seconds, path = 0, None, f"/scans/{IDS['CORRECTED']}/reports"
    for number in range(kills + 1):
        (data := folder / str(number)).mkdir()
        shutil.copy(old, data / DATABASE)
        with subprocess.Popen([sys.executable, "-c", UPGRADE, data], stdout=PIPE) as child:
            child.stdout.readline()
            began = time.monotonic()
            with suppress(subprocess.TimeoutExpired):
                child.wait(seconds and rng.uniform(0, seconds))
            seconds = seconds or time.monotonic() - began
            child.kill()
        unfinished += stored_format(data / DATABASE) == 1
        lab = Lab(data)
        assert lab.get(path) == OLD["answers"][path]
        assert sum(overview.counts(lab.core).by_state.values()) == len(IDS) + copies + 1
        lab.store.close()
    print(f"{kills} kills of an upgrade, {unfinished} before its commit: every store opened whole")


def main():
    options, rng, acknowledged = arguments(__doc__, kills=50, upgrades=10), random.Random(1), {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Process(Path(scratch) / "data") as process,
        receiver(Mllp, mood=lambda: "slow") as lis,
    ):
        kill_migrations(Path(scratch) / "upgrades", options.upgrades, rng)
        process.start(sensor=SENSOR)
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
        # Kills are spread over a scan's time on this machine. The first scan compiles the solver.
        for name in ("FIRST", "UNBROKEN"):
            process.kill()
            process.start(sensor=SENSOR)
            began = time.monotonic()
            reference = process.post("/scans", {"specimen_id": name, "slide_loaded": True, **ORDER})
            expected = counts(process, process.wait(reference["id"])["id"])
        scan_s = time.monotonic() - began
        found = Counter()
        for _ in range(options.kills):
            timer = threading.Timer(rng.uniform(0, 1.2 * scan_s), process.child.kill)
            timer.start()
            with suppress(httpx2.TransportError):
                work(process, acknowledged, finish=False)
            process.kill()
            process.start(sensor=SENSOR)
            found.update(unfinished_work(process))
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
        repeats = len(lis.received) - 2 * len(acknowledged)
        print(f"{options.kills} kills: {len(acknowledged)} scans whole and alike")
        print(f"Found at the restarts: {dict(found)}. Repeated deliveries: {repeats}")


if __name__ == "__main__":
    main()

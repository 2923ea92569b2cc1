"""The daemon's CPU time for each call that needs no frames, in a small store and a large one."""

import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from hl7.client import MLLPClient

from benchmarks.common import arguments, measured
from benchmarks.stores import fill
from tests.support.daemons import NOT_ANALYSING, Process
from tests.support.messages import SERVICE_REQUEST, orm
from tests.support.receivers import free_port

LISTS = """scans scans?search=9999 scans?urgent=true scans?severe=true scans?unsigned=true audit
audit?search=9999 controls months outbox outbox/unsent instrument accounts results.csv""".split()  # noqa: SIM905
PARTS = "result review fields fields/3 fhir hl7 analyses course delivery case.html".split()  # noqa: SIM905
CSV = {"Content-Type": "text/csv"}


def cpu_seconds(pid):
    """Of all a process's threads. Linux makes the id of its clock from the process's own."""
    return time.clock_gettime(~pid << 3 | 2)


class Stopwatch:
    def __init__(self, process):
        self.process, self.seconds = process, defaultdict(list)

    def __call__(self, name, work, *arguments, **options):
        began = cpu_seconds(self.process.child.pid)
        answer = work(*arguments, **options)
        self.seconds[name].append(cpu_seconds(self.process.child.pid) - began)
        return answer


def reads(timed, process, scan_id):
    metrics = {"Authorization": f"Bearer {process.token}"}
    for _ in range(3):
        for path in [*LISTS, *(f"scans/{scan_id}/{part}" for part in PARTS)]:
            timed(f"GET /{path.replace(scan_id, 'ID')}", process.get, f"/{path}")
        timed("GET /metrics", process.client.get, "/metrics", headers=metrics).raise_for_status()


def review(timed, process, scan_id):
    view = process.get(f"/scans/{scan_id}/review")
    for cell in view["cells"]:
        decisions = [{"id": cell["id"], "decision": "confirmed"}]
        change = {"version": view["version"], "decisions": decisions}
        view = timed("A decision", process.post, f"/scans/{scan_id}/review/decisions", change)
    signature = {"version": view["version"], "outcome": "detected"}
    timed("A signature", process.post, f"/scans/{scan_id}/sign", signature)


def comparison(timed, process, count):
    plan = {"name": "Timed", "reference_method": "None"}
    path = f"/comparisons/{process.post('/comparisons', plan)['id']}"
    references = [{"specimen_id": f"26-{n + 2:06}", "detected": True} for n in range(count)]
    process.post(f"{path}/references", references)
    timed("A comparison", process.get, path)


def orders(timed, process, mllp_port, rows):
    sender = {"application": "LIS", "facility": "LAB", "address": "127.0.0.1"}
    process.call("PATCH", "/settings", {"hl7_senders": [sender]})
    with MLLPClient("127.0.0.1", mllp_port) as client:
        for n in range(3):
            request = SERVICE_REQUEST | {"specimen": [{"identifier": {"value": f"F-{n}"}}]}
            timed("An order by REST", process.post, "/scans", {"specimen_id": f"R-{n}"})
            timed("An order by FHIR", process.post, "/fhir/ServiceRequest", request)
            for name, action in (("An order by HL7", "NW"), ("A cancel by HL7", "CA")):
                assert b"MSA|AA" in timed(name, client.send_message, orm(f"ORC|{action}|H-{n}"))
    content = "Specimen ID,Patient ID\n" + "".join(f"W-{n},P-{n}\n" for n in range(rows))
    for name, path in (
        ("A worklist's preview", "/worklist/preview"),
        ("A worklist", "/worklist"),
        ("The same worklist again", "/worklist"),
    ):
        timed(name, process.post, path, content=content, headers=CSV)


def measure(scratch, scans):
    """A worklist has as many rows as the store has scans, and a comparison a fifth as many."""
    with Process(scratch / "data") as process:
        scan_id, timed = fill(process.folder, scans), Stopwatch(process)
        process.start("--mllp-port", port := free_port(), sensor="128x128", command=NOT_ANALYSING)
        process.client.get("/health")
        timed.seconds["Starting"].append(cpu_seconds(process.child.pid))
        reads(timed, process, scan_id)
        review(timed, process, scan_id)
        comparison(timed, process, scans // 5)
        person = {"name": "timed", "password": "ten characters"}
        process.post("/accounts", {**person, "role": "reviewer"})
        timed("Signing in", process.post, "/session", person)
        orders(timed, process, port, scans)
    for command in ("backup", "restore"):
        cpu = measured(command, scratch / "copy", "--data-dir", process.folder)[2]
        timed.seconds[f"scope-daemon {command}"].append(cpu)
    timed.seconds["scope-daemon --help"].append(measured("--help")[2])
    print(f"{scans:,} scans: {(scratch / 'copy/scope.sqlite').stat().st_size / 1e6:.0f} MB")
    return timed.seconds


def main():
    options, columns = arguments(__doc__, small=10, large=10_000), []
    for scans in (options.small, options.large):
        with tempfile.TemporaryDirectory(dir=options.cache) as scratch:
            columns.append(measure(Path(scratch).absolute(), scans))
    print(f"{'CPU-ms':32}{options.small:8}{options.large:8}")
    for name in columns[0]:
        print(f"{name:32}" + "".join(f"{1000 * median(each[name]):8.0f}" for each in columns))


if __name__ == "__main__":
    main()

"""The daemon for tests: in this process, or as the command that users run."""

import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache

import httpx2
from fastapi.testclient import TestClient

from scope_daemon.analysis.model import describe
from scope_daemon.api.app import create_app
from scope_daemon.api.daemon import Daemon
from scope_daemon.clinical.settings import Settings
from scope_daemon.detection.detector import DEFAULT_MODEL, Detector
from scope_daemon.laboratory.context import Laboratory
from scope_daemon.laboratory.credentials import bootstrap
from scope_daemon.simulator.bench import Slide, simulated_bench
from scope_daemon.storage.store import Store
from scope_daemon.workers.acquisition import Equipment
from scope_daemon.workers.supervisor import Supervisor
from tests.support.stored import store_scan

COMMAND = [sys.executable, "-m", "scope_daemon"]
NOT_ANALYSING = [
    sys.executable,
    "-c",
    "from scope_daemon.workers import analysis, tiles; analysis.warm_up = tiles.warm_up = int\n"
    "from scope_daemon.cli import main; main()",
]
"""The same command, whose helpers do not spend seconds on loading a solver that it will not use."""
model = cache(lambda: describe(Detector()))


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


@cache
def _microscope():
    return simulated_bench((384, 512), Slide.smear(5, 0)).microscope()


def open_laboratory(folder, microscope=None):
    microscope = microscope or _microscope()
    return Laboratory(Store(folder), model(), microscope.rig, microscope.frame_pixels, Settings())


def make_workers(folder, microscope=None):
    microscope = microscope or _microscope()
    return Supervisor(open_laboratory(folder, microscope), Equipment(microscope), DEFAULT_MODEL)


@contextmanager
def stopped_daemon(folder):
    """The laboratory of a data folder that no daemon holds."""
    lab = open_laboratory(folder)
    try:
        yield lab
    finally:
        lab.store.close()


class Api:
    """Calls as the administrator, which assert their status."""

    def call(self, method, path, json=None, status=None, token=None, headers=(), **options):
        headers = {"Authorization": f"Bearer {token or self.token}", **dict(headers)}
        response = self.client.request(
            method, f"/api/v1{path}", json=json, headers=headers, **options
        )
        assert response.status_code == status if status else response.is_success, response.text
        return (
            response.json()
            if "json" in response.headers.get("content-type", "") and response.content
            else response.content
        )

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def post(self, path, json=None, **options):
        return self.call("POST", path, json, **options)

    def token_for(self, role):
        self.post("/accounts", {"name": role, "role": role})
        return self.post("/tokens", {"account": role, "label": "test"})["token"]

    def wait(self, scan_id, *states):
        states = states or ("complete",)
        scan = until(
            lambda: (
                (s := self.get(f"/scans/{scan_id}"))["state"] in (*states, "failed", "interrupted")
                and s
            )
        )
        assert scan["state"] in states, scan
        return scan

    def review(self, scan_id, confirm=lambda cell: False):
        """Decide every cell. A signed scan gets a correction opened for that."""
        if "open_correction" in self.get(f"/scans/{scan_id}")["actions"]:
            self.post(f"/scans/{scan_id}/correction", {"reason": "Second look"})
        view = self.get(f"/scans/{scan_id}/review")
        decisions = [
            {"id": c["id"], "decision": "confirmed" if confirm(c) else "rejected"}
            for c in view["cells"]
        ]
        return self.post(
            f"/scans/{scan_id}/review/decisions",
            {"version": view["version"], "decisions": decisions},
        )

    def sign(self, scan_id, outcome, status=None, **more):
        version = self.get(f"/scans/{scan_id}/review")["version"]
        return self.post(
            f"/scans/{scan_id}/sign",
            {"version": version, "outcome": outcome, **more},
            status=status,
        )


class Lab(Api):
    """`core` is the laboratory behind the API."""

    def __init__(self, folder, microscope=None):
        self.daemon = Daemon(make_workers(folder, microscope))
        self.core, self.store, self._stack = self.daemon.lab, self.daemon.store, ExitStack()
        self.code, self.token = bootstrap(self.store), (folder / "admin.token").read_text().strip()
        self.client = TestClient(create_app(self.daemon))
        # It would start a process for every test that reads a review.
        self.daemon.workers.tiles.warm_up = lambda: None

    def __enter__(self):
        self._stack.callback(self.store.close)
        self._stack.callback(self.daemon.workers.tiles.helper.close)
        self.daemon.outbox.start()
        self._stack.callback(self.daemon.outbox.stop)
        self._stack.enter_context(self.client)
        return self

    def start_scanning(self):
        self._stack.enter_context(self.daemon.workers.running())
        return self

    def __exit__(self, *error):
        self._stack.close()

    def stored(self, *arguments, **options):
        return store_scan(self.core, *arguments, **options)[0]


class Process(Api):
    def __init__(self, folder):
        self.folder, self.child, self.log = folder, None, folder.parent / f"{folder.name}.log"

    def start(self, *options, sensor="512x384", command=COMMAND, verify=False, **popen):
        """With no `sensor`, the options name a rig."""
        arguments = [
            *(("--simulate", "--sensor", sensor) if sensor else ()),
            "--port",
            "0",
            "--data-dir",
            self.folder,
            *options,
        ]
        with self.log.open("w") as log:
            self.child = subprocess.Popen(
                [*command, *map(str, arguments)], stdout=log, stderr=log, **popen
            )
        until(lambda: '"started"' in self.log.read_text() or self.child.poll() is not None)
        printed = self.log.read_text()
        assert self.child.poll() is None, printed
        self.url = re.search(r"at (http\S+)", printed)[1]
        self.link = (link := re.search(r"http\S+sign-in\S+", printed)) and link[0]
        self.token = (self.folder / "admin.token").read_text().strip()
        self.client = httpx2.Client(base_url=self.url, timeout=60, trust_env=False, verify=verify)
        return self

    def kill(self):
        self.child.kill()
        self.child.wait()
        self.client.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.child and self.child.poll() is None:
            self.client.close()
            self.child.terminate()
            try:
                assert self.child.wait(20) == 0, self.log.read_text()
            finally:
                self.child.kill()

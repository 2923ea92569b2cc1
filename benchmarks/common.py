"""Cached fields, and measuring a command."""

import argparse
import os
import shutil
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.support.daemons import COMMAND


def arguments(description, data=False, **numbers):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks"))
    if data:
        parser.add_argument("data", type=Path, help="the folder of public data")
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parsed = parser.parse_args()
    parsed.cache.mkdir(parents=True, exist_ok=True)
    return parsed


def synthesized(folder, *options):
    if not (folder / "truth.csv").exists():
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([*COMMAND, "synthesize", "-o", folder, *map(str, options)], check=True)
    return folder


def full_fields(cache):
    return synthesized(
        cache / "full", "--sensor", "4104x3006", "--fields", 16, "--seed", 21, "--colour"
    )


def dry_fields(cache):
    """The same slide's first four fields, with no mountant."""
    options = ("--sensor", "4104x3006", "--fields", 4, "--seed", 21, "--colour", "--phase-rad", 4)
    return synthesized(cache / "dry", *options)


def first_fields(recording, count, colour=True):
    """A recording of another's first fields."""
    folder = recording.with_name(f"{recording.name}-{count}-{'colour' if colour else 'green'}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shutil.copy(recording / "rig.toml", folder)
    for kind in ("field", "colour") if colour else ("field",):
        for source in sorted(recording.glob(f"{kind}_*.tif"))[:count]:
            os.link(source, folder / source.name)
    return folder


def family(pid):
    with suppress(OSError):
        yield pid
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                yield from family(child)


class Memory:
    """The peak of the summed resident memory of a process and its children."""

    def __init__(self, pid):
        self.gigabytes, self._pid, self._done = 0, pid, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while not self._done.wait(0.05):
            with suppress(OSError):
                pages = sum(
                    int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                    for pid in family(self._pid)
                )
                self.gigabytes = max(self.gigabytes, pages * os.sysconf("SC_PAGE_SIZE") / 1e9)

    def stop(self):
        self._done.set()
        return self.gigabytes


def measured(*options, cores=None, command=COMMAND):
    """Run scope-daemon. Returns its output, seconds, CPU-seconds and peak gigabytes."""
    pin = ["taskset", "-c", cores] if cores else []
    began = time.perf_counter()
    with subprocess.Popen(
        [*pin, *command, *map(str, options)], stdout=-1, stderr=subprocess.DEVNULL
    ) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, options
    return (
        printed,
        time.perf_counter() - began,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1e6,
    )

"""The compiled firmware in simavr, as a board with a serial port and a pixel chain."""

import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from tests.support.daemons import until

FOLDER = Path(__file__).parents[2] / "firmware"


class Emulated:
    def __init__(self, child, sizes):
        self._child, self._sizes = child, sizes
        self.port = child.stdout.readline().strip()
        self.writes = []
        """Each write to the chain: its bytes, three ranges of times in ns, and if it latched."""
        self._reading = threading.Lock()
        os.set_blocking(child.stdout.fileno(), False)

    def read(self):
        with self._reading:
            while line := self._child.stdout.readline():
                chain, *ranges, latched = line.split()
                self.writes.append(
                    (
                        bytes.fromhex(chain),
                        [tuple(map(int, r.split(","))) for r in ranges],
                        latched == "1",
                    )
                )
        return self.writes

    @property
    def lit(self):
        """As `Board.lit`: each lit LED's red, green and blue, read off the data pin."""
        chain, lit = self.read()[-1][0], {}
        for led in range(16):
            size = self._sizes[led > 0]
            (green, red, blue, *white), chain = chain[:size], chain[size:]
            assert not any(white)
            if red or green or blue:
                lit[led] = (red, green, blue)
        return lit

    def reset(self):
        before = len(self.read())
        self._child.stdin.write("r")
        self._child.stdin.flush()
        until(lambda: len(self.read()) > before, 10)


@contextmanager
def emulated_board(centre_bytes=3, ring_bytes=3):
    (FOLDER / "build").mkdir(exist_ok=True)
    with FileLock(FOLDER / "build" / "lock"):
        subprocess.run(["make", "-s", "build/leds.hex", "build/harness"], cwd=FOLDER, check=True)
    command = ["build/harness", "build/leds.elf"]
    with subprocess.Popen(
        command, cwd=FOLDER, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL, text=True
    ) as child:
        board = Emulated(child, (centre_bytes, ring_bytes))
        until(board.read, 10)
        try:
            yield board
        finally:
            child.kill()

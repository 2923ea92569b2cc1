"""Status calls while hundreds of event streams are open on a scan that keeps changing."""

import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.calls import cpu_seconds
from benchmarks.common import arguments
from tests.support.daemons import Process


async def follow(process, path):
    host, port = process.url.removeprefix("http://").split(":")
    reader, writer = await asyncio.open_connection(host, port)
    head = f"GET /api/v1{path}/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {process.token}"
    writer.write(f"{head}\r\n\r\n".encode())
    await reader.readuntil(b"data: ")
    return reader, writer


def status_calls(process, path, changes):
    """One change a second, and status calls in between."""
    waits = []
    for change in range(changes):
        process.call("PATCH", f"{path}/order", {"visit": str(change)})
        for _ in range(20):
            began = time.perf_counter()
            process.get(path)
            waits.append(time.perf_counter() - began)
            time.sleep(0.05)
    return np.percentile(waits, [50, 99, 100]) * 1000


async def measure(process, count, changes=10):
    path, pid = (
        f"/scans/{process.post('/scans', {'specimen_id': str(count)})['id']}",
        process.child.pid,
    )
    streams = [await follow(process, path) for _ in range(count)]
    before = cpu_seconds(pid)
    await asyncio.sleep(5)
    idle, before = (cpu_seconds(pid) - before) / 5, cpu_seconds(pid)
    median, most, worst = status_calls(process, path, changes)
    busy = (cpu_seconds(pid) - before) / changes
    for reader, writer in streams:
        await reader.readuntil(f'"visit":"{changes - 1}"'.encode())
        writer.close()
    print(
        f"{count} streams: {100 * idle:.1f}% of a core at rest, and {1000 * busy:.0f} CPU-ms for "
        f"a change and 20 calls. Calls take {median:.0f} ms, 99% within {most:.0f}, "
        f"and at worst {worst:.0f}."
    )


def main():
    options = arguments(__doc__, streams=900)
    with tempfile.TemporaryDirectory() as scratch, Process(Path(scratch) / "data") as process:
        process.start(sensor="128x128")
        for count in (0, options.streams):
            asyncio.run(measure(process, count))


if __name__ == "__main__":
    main()

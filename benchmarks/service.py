"""The daemon with 10,000 scans stored: a full slide, the calls that need its frames, and load."""

import asyncio
import shutil
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.acquisition import Devices
from benchmarks.common import Memory, arguments, full_fields, measured
from benchmarks.stores import fill
from scope_daemon.api.server import Network, run
from scope_daemon.storage.integrity import DATABASE
from tests.support.daemons import Process, make_workers
from tests.support.white_cells import photograph

VIEWED_TILES = 100


def stored_bytes(folder):
    """All but the frames: what the retention policy keeps."""
    with closing(sqlite3.connect(folder / DATABASE)) as store:
        pages = store.execute("SELECT * FROM pragma_page_count, pragma_freelist_count").fetchone()
        used = (pages[0] - pages[1]) * store.execute("PRAGMA page_size").fetchone()[0]
    return used + sum(tile.stat().st_size for tile in folder.glob("scans/*/tiles/*"))


def timed(name, work, *arguments, **options):
    began = time.perf_counter()
    answer = work(*arguments, **options)
    print(f"{name}: {1000 * (time.perf_counter() - began):.0f} ms", flush=True)
    return answer


def review(process, scan_id):
    scan, view = f"/scans/{scan_id}", process.review(scan_id, lambda cell: True)
    first, *others, last = (
        f"{scan}/fields/0/tiles/amplitude/{n % 10}/{n // 10}" for n in range(VIEWED_TILES)
    )
    timed("The first tile", process.get, first)
    for tile in others:
        process.get(tile)
    timed("A later tile", process.get, last)
    x_um, y_um, *_ = process.get(f"{scan}/fields/1")["candidates_um"][0]
    mark = {"version": view["version"], "field": 1, "x_um": x_um, "y_um": y_um}
    timed("A mark", process.post, f"{scan}/review/marks", mark)
    process.sign(scan_id, "detected")
    timed("Its training set", process.get, f"/training-set?scan_id={scan_id}")
    for side in (200, 3000):
        picture = cv2.imencode(".jpg", cv2.resize(photograph("monocyte"), (side, side)))[
            1
        ].tobytes()
        options = {"content": picture, "headers": {"Content-Type": "application/octet-stream"}}
        timed(f"A white cell of {side} pixels", process.post, "/classify-cells", **options)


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


def pages(page, process, heavy, whole):
    """`heavy` waits for its review, and `whole` is the signed scan with frames."""
    ready = {
        "worklist": "tbody tr",
        f"scans/{heavy}/review": ".cell img",
        f"scans/{whole}/report": ".sheet",
        f"scans/{whole}/fields": ".map img",
        f"scans/{whole}/white": ".gallery",
        "quality": ".halves",
        "deliveries": ".empty",
        "admin": "tbody tr",
    }
    for address, selector in ready.items():
        page.goto("about:blank")
        page.goto(f"{process.url}/#/{address}", wait_until="commit")
        shown = (
            f"document.querySelector('{selector}') && [...document.images].every(image => "
            "image.complete || image.loading == 'lazy') && performance.now()"
        )
        print(
            f"Page {address.split('/')[-1]}, loaded afresh: "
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
        heavy = fill(process.folder, 10_000)
        process.start(
            command=[sys.executable, "-m", "benchmarks.service", "replay", full, process.folder]
        )
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell"),
            args=["--disable-background-networking"],
        ).new_page(bypass_csp=True)
        page.goto(process.link)
        stored = stored_bytes(process.folder)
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
        review(process, whole := scan["id"])
        kept = stored_bytes(process.folder) - stored
        print(f"Kept without frames: {kept / 1e6:.1f} MB, {kept * 40 * 365 / 1e9:.0f} GB a year")
        copy = Path(scratch) / "backup"
        print(f"backup: {measured('backup', copy, '--data-dir', process.folder)[1]:.1f} s")
        shutil.rmtree(copy)

        scan = process.post(
            "/scans", {"specimen_id": "BUSY", "slide_loaded": True, "fields": options.fields}
        )
        process.wait(scan["id"], "analysing")
        with ThreadPoolExecutor() as apart:  # Playwright has this thread's event loop.
            apart.submit(asyncio.run, status_calls(process, scan["id"])).result()
        pages(page, process, heavy, whole)
        print(f"The other scan was still {process.get('/scans/' + scan['id'])['state']}.")
        scan = process.post("/scans", {"specimen_id": "CANCEL", "slide_loaded": True})
        time.sleep(2)
        began = time.perf_counter()
        process.post(f"/scans/{scan['id']}/cancel")
        print(f"Cancel in mid-scan: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["replay"]:
        run(
            make_workers(Path(sys.argv[3]), Devices(Path(sys.argv[2])).microscope()),
            Network("127.0.0.1", 0, None, None, False, None, False),
        )
    else:
        main()

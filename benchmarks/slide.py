"""A slide of 16 full fields through `analyze`, beside PtyLab and the paper's detector."""

import csv
import json
import os
import shutil
import sys
import time
from collections import Counter

import tifffile

from benchmarks.common import arguments, dry_fields, first_fields, full_fields, measured
from benchmarks.peers import paper_seconds_a_field, ptylab_seconds_a_field
from scope_daemon.detection.detector import Detector
from scope_daemon.reconstruction import reconstruct
from scope_daemon.recording import Recording

COUNTING_REPEATS = (
    sys.executable,
    "-c",
    "from scope_daemon import cli; from scope_daemon.analysis import fields; "
    "fields.repeated = lambda *_: []; cli.main()",
)


def analysed(recording, count, colour=True):
    """Prints the result beside the truth, and returns the seconds and CPU-seconds."""
    printed, seconds, cpu, gigabytes = measured(
        "analyze", first_fields(recording, count, colour), "--json"
    )
    result = json.loads(printed)
    with (recording / "truth.csv").open() as file:
        true = Counter(row["label"] for row in csv.DictReader(file) if int(row["field"]) < count)
    red = true["healthy"] + true["infected"]
    print(
        f"{count} {recording.name} fields, {colour=}: {seconds:.1f} s, {cpu:.1f} CPU-s, "
        f"{gigabytes:.2f} GB. {result['outcome']}, {result['red_cells']} red cells of {red}, "
        f"{result['parasitemia_percent']}% of {100 * true['infected'] / red:.2f}%",
        flush=True,
    )
    return seconds, cpu


def repeated(recording, times):
    """A long scan. Its fields are the same ones over again, so the check for that is left out."""
    folder, fields = recording.with_name("long"), len(Recording.open(recording).fields())
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shutil.copy(recording / "rig.toml", folder)
    for n in range(times * fields):
        for kind in ("field", "colour"):
            os.link(recording / f"{kind}_{n % fields:03}.tif", folder / f"{kind}_{n:03}.tif")
    printed, seconds, _, gigabytes = measured("analyze", folder, "--json", command=COUNTING_REPEATS)
    print(f"{json.loads(printed)['red_cells']} cells: {seconds:.1f} s, {gigabytes:.2f} GB")


def main():
    options = arguments(__doc__, fields=16, times=5)
    full, dry = full_fields(options.cache), dry_fields(options.cache)
    frames, rig = tifffile.imread(full / "field_000.tif"), Recording.open(full).rig
    analysed(full, 1)
    ours = analysed(full, options.fields)[1] / options.fields
    peer = ptylab_seconds_a_field(frames, rig)
    print(f"All of ours: {ours:.2f} CPU-s a field. PtyLab: {peer:.0f}, or {peer / ours:.1f} times")
    analysed(full, options.fields, colour=False)
    mounted_s, dry_s = (analysed(recording, 4)[0] for recording in (full, dry))
    print(f"A dry film takes {dry_s / mounted_s:.1f} times as long")
    repeated(full, options.times)

    image = reconstruct(frames, rig, colour=Recording.open(full).colour(0))
    detector, began = Detector(), time.process_time()
    detector.read(image.field, image.pixel_um, image.tint, "centre")
    detecting, paper = time.process_time() - began, paper_seconds_a_field(options.cache)
    print(
        f"Detection: {detecting:.1f} CPU-s a field, and the paper's size {paper:.0f}: "
        f"{paper / detecting:.0f} times"
    )


if __name__ == "__main__":
    main()

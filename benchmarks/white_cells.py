"""The white-cell network on patients that did not train it, and the speed of `classify-cells`.

The shipped networks were trained with --hold-out, so they have not seen the quarter used here.
"""

import json
import zipfile
from collections import defaultdict
from itertools import compress

import numpy as np
from PIL import Image

from benchmarks.common import arguments, measured
from scope_daemon.clinical.differential import differential
from scope_daemon.detection.blasts import BlastScorer
from scope_daemon.detection.cell_views import Place
from scope_daemon.performance import Rate
from scope_daemon.training.white_cells import learning
from scope_daemon.training.white_cells.crops import NORMAL_KINDS, centred, held_out, load_crops
from scope_daemon.training.white_cells.microscope import through_microscope

SETS = ("deepapl", "pbc", "c-nmc")


def share(hits):
    rate = Rate.of(sum(hits), len(hits))
    return f"{rate.value:.1%} of {len(hits)} ({rate.low:.1%} to {rate.high:.1%})"


def flagged(pairs, worst=None):
    """With `worst`, min or max, also the worst patient of those with five cells or more."""
    own = defaultdict(list)
    for crop, kind in pairs:
        own[crop.subject].append(kind == "blast")
    line = share([hit for hits in own.values() for hit in hits])
    if worst:
        hits = worst((hits for hits in own.values() if len(hits) >= 5), key=np.mean)
        line += f", worst patient {sum(hits)} of {len(hits)}"
    return line


def balanced(pairs):
    right = [
        [kind == label for crop, kind in pairs if crop.label == label] for label in NORMAL_KINDS
    ]
    each = ", ".join(f"{sum(hits)}/{len(hits)}" for hits in right)
    return f"{np.mean([np.mean(hits) for hits in right]):.1%} ({each})"


def worst_named(pairs):
    """The patient with the fewest of ten or more cells rightly named."""
    own = defaultdict(list)
    for crop, kind in pairs:
        own[crop.subject].append(kind == crop.label)
    hits = min((hits for hits in own.values() if len(hits) >= 10), key=np.mean)
    return (
        f"{share([kind == crop.label for crop, kind in pairs])}, worst {sum(hits)} of {len(hits)}"
    )


def prompts(healthy, blasts, cells, blast_share):
    """How many of 1,000 slides drawn from these cells raise the prompt."""
    rng, raised = np.random.default_rng(0), 0
    for count in rng.binomial(cells, blast_share, 1000):
        kinds = [blasts[n][1] for n in rng.integers(len(blasts), size=count)]
        kinds += [healthy[n][1] for n in rng.integers(len(healthy), size=cells - count)]
        raised += differential((kind, None) for kind in kinds).look_for_blasts
    return raised


def report(title, crops, kinds):
    pairs = list(zip(crops, kinds, strict=True))
    blasts = [pair for pair in pairs if pair[0].label == "blast"]
    normal = [pair for pair in pairs if pair[0].label in NORMAL_KINDS]
    mature, donors = ([p for p in normal if bool(p[0].subject) == ill] for ill in (True, False))
    print(f"{title}\n  blasts flagged: {flagged(blasts, min)}")
    print(f"  patients' mature cells: {flagged(mature, max)}\n  donors' cells: {flagged(donors)}")
    for label in ("variant_lymphocyte", "promyelocyte"):
        print(f"  {label}: {flagged([pair for pair in pairs if pair[0].label == label])}")
    print(f"  normal cells with no score: {share([kind is None for _, kind in normal])}")
    for name, group in (("donors", donors), ("patients", mature), ("both", normal)):
        print(f"  five kinds, {name}: {balanced(group)}")
    print(f"  patients' mature cells rightly named: {worst_named(mature)}")
    for cells in (100, 300):
        raised = [prompts(donors, blasts, cells, blast_share) for blast_share in (0, 0.1)]
        print(f"  prompts on 1,000 slides of {cells} cells, healthy and with 10% blasts: {raised}")


def classified(paths, *options):
    return [
        row["kind"] for row in json.loads(measured("classify-cells", *paths, "--json", *options)[0])
    ]


def scanned(scorer, crops, phase_rad):
    copies = through_microscope(crops, 1, [phase_rad])
    views = np.stack([learning.plain_view(copy) for copy in copies])
    return copies, [verdict.kind for verdict in scorer.judge_views(views)]


def held_out_patients(data, cache):
    crops = load_crops([data / f"{name}.zip" for name in SETS], 0.125)
    unseen = list(compress(crops, held_out(crops)))
    for name in SETS:
        zipfile.ZipFile(data / f"{name}.zip").extractall(cache / "cells")
    paths = [cache / "cells" / crop.name for crop in unseen]
    report("Photographs", unseen, classified(paths))
    report("With --pixel-um", unseen, classified(paths, "--pixel-um", 0.125))
    for phase_rad in (1.0, 3.5):
        report(f"Microscope, {phase_rad} rad", *scanned(BlastScorer(), unseen, phase_rad))


def other_laboratories(data, cache):
    """BCCD and Raabin-WBC, which no network here trains on."""
    notes = json.loads((data / "txl-pbc/annotations.json").read_text())
    images, paths = {image["id"]: image for image in notes["images"]}, defaultdict(list)
    (cache / "tight").mkdir(exist_ok=True)
    crops = defaultdict(list)
    for note in notes["annotations"]:
        image, (x, y, width, height) = images[note["image_id"]], note["bbox"]
        white, source = note["category_id"] == 2, image["source"]
        room = min(x, y, image["width"] - x - width, image["height"] - y - height)
        if (
            source == "pbc"
            or room <= 2
            or not (white or (note["category_id"], note["id"] % 10) == (1, 0))
        ):
            continue
        whole, path = data / "txl-pbc" / image["file_name"], cache / f"tight/{note['id']}.png"
        picture, margin = Image.open(whole), min(0.2 * width, room)
        picture.crop((x - margin, y - margin, x + width + margin, y + height + margin)).save(path)
        paths[source, "white cells, cropped" if white else "red cells, cropped"].append(path)
        if white:
            paths[source, "white cells, whole photograph"].append(whole)
            place = Place(x + (width - picture.width) / 2, y + (height - picture.height) / 2, 0.125)
            crops[source].append(centred(np.asarray(picture), place, "normal"))
    found = {name: classified(files) for name, files in paths.items()}
    for source, own in crops.items():
        found[source, "white cells, microscope"] = scanned(BlastScorer(), own, 1.0)[1]
    for name, kinds in sorted(found.items()):
        print(*name, "flagged:", share([kind == "blast" for kind in kinds]), end="; ")
        print(f"no score: {np.mean([kind is None for kind in kinds]):.1%}")


def speed(cache):
    for name, pattern, times in (("JPEG photographs", "*/*/*.jpg", 1), ("PNG crops", "tight/*", 4)):
        paths = list(cache.glob(pattern)) * times
        _, seconds, cpu_seconds, _ = measured("classify-cells", *paths, "--json", cores="0,1")
        print(
            f"{len(paths)} {name}, start-up included: {len(paths) / seconds:.0f} a second, "
            f"{len(paths) / cpu_seconds:.0f} a CPU-second"
        )


if __name__ == "__main__":
    options = arguments(__doc__, data=True)
    held_out_patients(options.data, options.cache)
    other_laboratories(options.data, options.cache)
    speed(options.cache)

"""`classify-cells` on ordinary cells: how often it flags a normal one, and how fast it is."""

import json
from collections import defaultdict

import numpy as np
from PIL import Image

from benchmarks.common import arguments, measured


def main():
    options = arguments(__doc__, data=True)
    notes = json.loads((options.data / "txl-pbc/annotations.json").read_text())
    folder = options.cache / "crops"
    images, kinds = {image["id"]: image for image in notes["images"]}, {1: "red", 2: "white"}
    folder.mkdir(exist_ok=True)
    for note in notes["annotations"]:
        image, (x, y, width, height) = images[note["image_id"]], note["bbox"]
        margin, kind = 0.2 * width * (note["category_id"] - 1), kinds.get(note["category_id"])
        whole = (
            min(x, y) > 2 and x + width < image["width"] - 2 and y + height < image["height"] - 2
        )
        path = folder / f"{kind}-{image['source']}-{note['id']}.png"
        if whole and kind and not path.exists():
            box = (
                max(x - margin, 0),
                max(y - margin, 0),
                min(x + width + margin, image["width"]),
                min(y + height + margin, image["height"]),
            )
            Image.open(options.data / "txl-pbc" / image["file_name"]).crop(box).save(path)
    printed, seconds, _, gigabytes = measured("classify-cells", folder, "--json")
    groups = defaultdict(list)
    for row in json.loads(printed):
        groups[row["file"].rpartition("/")[2].rpartition("-")[0]].append(row["blast_score"])
    for name, found in groups.items():
        scores = np.array(found, float)
        print(
            f"{name}: {len(scores)} crops, {np.isnan(scores).mean():.0%} with no white "
            f"cell, {(scores >= 0.5).mean():.0%} flagged"
        )
    print(f"All: {sum(map(len, groups.values())) / seconds:.0f} crops a second, {gigabytes:.2f} GB")
    white = [path for _ in range(4) for path in folder.glob("white-*")]
    print(
        f"White cells alone: {len(white) / measured('classify-cells', *white)[1]:.0f} "
        "crops a second, start-up included"
    )


if __name__ == "__main__":
    main()

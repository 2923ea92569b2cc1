"""The commands that the other benchmarks leave out, on the small sensor and the real one."""

import tempfile
from pathlib import Path

from benchmarks.common import arguments, measured


def main():
    options = arguments(__doc__)
    print(f"--help: {min(measured('--help')[1] for _ in range(3)):.2f} s")
    for sensor in ("1024x768", "4104x3006"):
        with tempfile.TemporaryDirectory(dir=options.cache) as scratch:
            folder = Path(scratch)
            devices = ("--simulate", "--sensor", sensor, "--data-dir", folder / "data")
            for command in (
                ("synthesize", "-o", folder / "slide", "--fields", 1, "--sensor", sensor),
                ("reconstruct", folder / "slide/field_000.tif", "-o", folder / "out.ome.tif"),
                ("doctor", *devices),
                ("calibrate", *devices),
                ("capture", "-o", folder / "one", *devices),
            ):
                _, seconds, _, gigabytes = measured(*command)
                print(f"{command[0]} at {sensor}: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main()

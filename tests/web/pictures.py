"""Make the manual's pictures again, from the drawn slide: `python -m tests.web.pictures`."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image

DOCS = Path(__file__).parents[2] / "docs"
NAMES = ("worklist", "scanning", "review", "field", "sign", "report")

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SCREENSHOTS"] = folder
        if failure := pytest.main([str(Path(__file__).with_name("test_pages.py")), "-k", "slide"]):
            sys.exit(failure)
        for name in NAMES:
            Image.open(f"{folder}/{name}-laptop.png").save(DOCS / f"{name}.webp", quality=80)

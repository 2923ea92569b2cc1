"""Squares round single cells, laid in a row so that the detector can judge them anew."""

from typing import NamedTuple

import numpy as np

from scope_daemon.arrays import Array, Complexes, Floats
from scope_daemon.cells import Cells, boxes
from scope_daemon.detection.planes import View

SIDE = 80


class Squares(NamedTuple):
    waves: Complexes
    """(N, SIDE, SIDE)"""
    tints: Floats
    """(2, N, SIDE / 2, SIDE / 2), which are 0 without colour."""
    pixel_um: float

    @classmethod
    def round(cls, view: View, cells: Cells) -> "Squares":
        """Beyond the field, its edge is repeated."""
        corners = np.round(boxes(cells)[:, :2] / view.pixel_um / 2).astype(int) - SIDE // 4

        def cut(image: Array, scale: int) -> Array:
            x, y = (scale * corners[..., None] + np.arange(scale * SIDE // 2)).swapaxes(0, 1)
            rows, columns = image.shape[-2:]
            return image[..., y.clip(0, rows - 1)[:, :, None], x.clip(0, columns - 1)[:, None]]

        tint = np.zeros((2, 1, 1), np.float32) if view.tint is None else view.tint
        return cls(cut(view.field, 2), cut(tint, 1), view.pixel_um)

    def turned(self) -> "Squares":
        """All of them mirrored in a diagonal, then all turned round, and then all both."""

        def three(images: Array, shift: int) -> Array:
            # A tint's pixel lies on an even pixel of the wave, and has to stay there.
            back = np.roll(images[..., ::-1, ::-1], shift, (-2, -1))
            return np.concatenate([images.mT, back, back.mT], axis=-3)

        return Squares(three(self.waves, -1), three(self.tints, 0), self.pixel_um)

    def row(self) -> View:
        tint = np.concatenate(self.tints.swapaxes(0, 1), axis=2)
        return View(np.concatenate(self.waves, axis=1), self.pixel_um, tint)

    def scores(self, found: Cells) -> Floats:
        """(N,): of the cell in each square's middle, from those `found` in the row, or else NaN."""
        x, y = boxes(found)[:, :2].T / self.pixel_um
        middle = np.maximum(np.abs(x % SIDE - SIDE / 2), np.abs(y - SIDE / 2)) < SIDE / 8
        scores = np.full(len(self.waves), np.nan, np.float32)
        np.fmax.at(scores, (x[middle] // SIDE).astype(int), found["score"][middle])
        return scores

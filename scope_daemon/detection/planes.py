"""The detector's input."""

from dataclasses import dataclass

import cv2
import numpy as np

from scope_daemon.arrays import Complexes, Floats

NORMALISATION = "empty glass is 1; planes are real - 1, 4 * (modulus - 1), imaginary"
"""That of the green planes, which is the same in every format."""
REAL, RED, IMAGINARY, BLUE = 0, 1, 4, 5
MODULI = {2: (0, 0), 3: (1, 0), 6: (0, 1), 7: (1, 1)}
"""The planes that hold the modulus, each with its row and column in a block of 2 x 2 pixels."""
PLANES = 8
GAIN = 4
"""Stain changes the modulus and the tint by a few per cent, where thickness turns the phase by
radians."""


def resized(tint: Floats, rows: int, columns: int) -> Floats:
    tint = tint.astype(np.float32, copy=False)
    if tint.shape[1:] == (rows, columns):
        return tint
    return np.stack([cv2.resize(plane, (columns, rows)) for plane in tint])


@dataclass(frozen=True)
class View:
    """A field, and its tint at half its resolution."""

    field: Complexes
    pixel_um: float
    tint: Floats | None

    @classmethod
    def of(cls, field: Complexes, pixel_um: float, tint: Floats | None) -> "View":
        """`tint` covers the same area at any resolution."""
        rows, columns = (-(-side // 2) for side in field.shape)
        field = np.ascontiguousarray(field, np.complex64)
        return cls(field, pixel_um, None if tint is None else resized(tint, rows, columns))

    def part(self, top: int, bottom: int, left: int, right: int) -> "View":
        """`top` and `left` are even."""
        halves = np.s_[:, top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2]
        tint = None if self.tint is None else self.tint[halves]
        return View(self.field[top:bottom, left:right], self.pixel_um, tint)

    def planes(self) -> Floats:
        """(8, H / 2, W / 2) float32, all 0 on empty glass, which pads the sides to a multiple of 8.

        They are four complex channels, real parts first: the wave, its tint as red + i blue, and
        two that hold the modulus of every pixel. A field without colour is taken to be grey.
        """
        rows, columns = (side // 2 for side in self.field.shape)
        padded = np.zeros((PLANES, rows + -rows % 8, columns + -columns % 8), "f4")
        out, field = padded[:, :rows, :columns], self.field[: 2 * rows, : 2 * columns]
        if not field.size:
            return padded
        blocks = field.view(np.float32).reshape(rows, 2, columns, 4)
        parts = [cv2.split(blocks[:, row]) for row in (0, 1)]
        out[REAL], out[IMAGINARY] = parts[0][0] - 1, parts[0][1]
        for plane, (row, column) in MODULI.items():
            modulus = cv2.magnitude(*parts[row][2 * column : 2 * column + 2])
            cv2.addWeighted(modulus, GAIN, modulus, 0, -GAIN, out[plane])
        if self.tint is not None:
            np.multiply(self.tint[:, :rows, :columns], GAIN, out=out[RED :: BLUE - RED])
        return padded

    def green_planes(self) -> Floats:
        """(3, H, W), padded to a multiple of 16: what a model of format 1 takes."""
        field, (rows, columns) = self.field, self.field.shape
        planes = np.array([field.real - 1, GAIN * (np.abs(field) - 1), field.imag], "f4")
        return np.pad(planes, [(0, 0), (0, -rows % 16), (0, -columns % 16)])

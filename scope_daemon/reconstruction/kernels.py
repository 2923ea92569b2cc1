"""The pointwise steps of ePIE, fused. Each handles one frame of every tile in a batch.

A tile's spectrum is centred on its zero frequency. A frame sees the K x K block of it that starts
at `corner`. The block is transformed from the origin of an N x N array, which tilts the wave but
leaves its modulus as it is.

On the CPU one thread does a whole tile. `gpu` compiles the same functions with other meanings for
the names of loops, `wait` and `summed`, so that many threads share each tile.
"""

import math
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from numba import njit

from scope_daemon.arrays import Array, Complexes, Floats, Mask

Kernel = TypeVar("Kernel")
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
TINY = np.float32(1e-8)
GUARD_BINS = np.float32(1.3)
FLATTENING = np.float32(1.2)
"""The modulus is taken a little past its smoothed value."""
each_tile = each_row = each_column = each = range


def fused(kernel: Kernel) -> Kernel:
    compiled = njit(nogil=True, fastmath=True, error_model="numpy")(kernel)
    with suppress(RuntimeError):  # With nowhere to write, it is compiled at each start.
        compiled.enable_caching()
    return compiled


class Views(NamedTuple):
    """How each of T tiles is seen under each of L LEDs. Pairs are (row, column)."""

    order: Array
    """(T, steps): the LED of each step."""
    corner: Array
    """(T, L, 2): the block's first bin, from zero frequency."""
    centre: Floats
    """(T, L, 2): the pupil's centre in the block, with its fraction of a bin."""
    radius: np.float32
    direct: Complexes
    """(T, L, 2, N): the spectra of the direct wave's profiles down and across the tile."""
    glow: Floats
    """(T, L, 2, N): profiles of the direct light that does not interfere."""
    bright: Floats
    """(T, L): the direct wave's strength, from 0 to 1."""
    window: Floats
    """(T, 2, N): how far each row and column is trusted."""


class Pupils(NamedTuple):
    """A frame's pupil in a tile is the product of these two."""

    of_tiles: Complexes
    """(T, K, K): the aberrations, and the tile's defocus."""
    of_frames: Complexes
    """(L, K, K): the frame's own displacement and defocus."""


class Share(NamedTuple):
    """Along one axis, the pixels that a tile gives to the field: where they start, and weights."""

    in_tile: int
    in_field: int
    weight: Floats


@fused
def wait() -> None:
    """Until every thread of this tile has come here."""


@fused
def summed(part: np.float32) -> np.float32:
    """Over the threads of this tile."""
    return part


@fused
def _clip(value: np.float32) -> np.float32:
    return min(max(value, ZERO), ONE)


@fused
def _across(moduli: Floats, x: int) -> np.float32:
    """Three pixels, weighted 1, 2, 1. None counts as brighter than glass."""
    return min(moduli[x], ONE) + np.float32(2) * min(moduli[x + 1], ONE) + min(moduli[x + 2], ONE)


@fused
def through_pupil(
    spectra: Complexes, pupils: Pupils, views: Views, step: int, waves: Complexes
) -> None:
    """Write the spectrum of the wave that the present estimate would send to the sensor."""
    size, block, middle = waves.shape[1], pupils.of_tiles.shape[1], spectra.shape[1] // 2
    square, per_bin = views.radius * views.radius, HALF / views.radius
    for tile in each_tile(len(waves)):
        led, wave = views.order[tile, step], waves[tile]
        top, left = views.corner[tile, led]
        centre_y, centre_x = views.centre[tile, led]
        for y in each_row(size):
            unseen = wave[y, block if y < block else 0 :]
            for x in each_column(len(unseen)):
                unseen[x] = 0
        for y in each_row(block):
            source = spectra[tile, middle + top + y, middle + left :]
            pupil, own, target = pupils.of_tiles[tile, y], pupils.of_frames[led, y], wave[y]
            room = square - (np.float32(y) - centre_y) ** 2
            for x in each_column(block):
                across = np.float32(np.int32(x)) - centre_x
                share = _clip((room - across * across) * per_bin + HALF)
                value = source[x] * (pupil[x] * own[x])
                target[x] = complex(value.real * share, value.imag * share)
        wait()
        if 0 <= -top < block and 0 <= -left < block:
            mean = spectra[tile, middle, middle] * pupils.of_tiles[tile, -top, -left]
            mean *= pupils.of_frames[led, -top, -left]
            for n in each(size):
                down, across_ = views.direct[tile, led, 0, n], views.direct[tile, led, 1, n]
                if n == 0:
                    wave[-top, -left] = mean * (down + across_)
                else:
                    wave[(n - top) % size, -left] += mean * down
                    wave[-top, (n - left) % size] += mean * across_


@fused
def compare(
    parts: Floats,
    counts: Floats,
    ceiling: np.float32,
    spectra: Complexes,
    views: Views,
    step: int,
    fit_above: float,
    gains: Floats,
    misfit: Floats,
) -> None:
    """Replace each wave by the change that would give it the measured modulus, over N squared.

    `parts` are the waves' real and imaginary parts in turn. `gains` (T, L) turn the root of a count
    into amplitude, and are fitted for frames brighter than `fit_above`, except the first. `misfit`
    gets the mean squared change.
    """
    size, middle = parts.shape[1], spectra.shape[1] // 2
    for tile in each_tile(len(parts)):
        led = views.order[tile, step]
        mean_power = np.float32(abs(spectra[tile, middle, middle]) ** 2)
        down, across = views.window[tile, 0], views.window[tile, 1]
        glow_down, glow_across = views.glow[tile, led, 0], views.glow[tile, led, 1]
        gain = gains[tile, led]
        if step > 0 and views.bright[tile, led] > fit_above:
            model, shared = ZERO, ZERO
            for row in each_row((size + 4) // 5):
                y = 5 * row
                wave, seen = parts[tile, y], counts[tile, led, y]
                for x in each_column(size):
                    glow = max(glow_down[y] + glow_across[x], ZERO) * mean_power
                    power = wave[2 * x] ** 2 + wave[2 * x + 1] ** 2 + glow
                    weight = down[y] * across[x] * np.float32(seen[x] < ceiling)
                    model += weight * power
                    shared += weight * math.sqrt(power * max(seen[x], ZERO))
            model, shared = summed(model), summed(shared)
            gain = model / shared if shared > 0 else gain
        total, height, width = ZERO, ZERO, ZERO
        for y in each_row(size):
            wave, seen = parts[tile, y], counts[tile, led, y]
            trust, glow_row = down[y] / np.float32(size * size), glow_down[y]
            for x in each_column(size):
                real, imag = wave[2 * x], wave[2 * x + 1]
                glow = max(glow_row + glow_across[x], ZERO) * mean_power
                power = real * real + imag * imag + glow + TINY
                change = gain * math.sqrt(max(seen[x], ZERO) / power) - ONE
                # A saturated pixel says only that the wave is at least this strong.
                change = max(change, ZERO) if seen[x] >= ceiling else change
                weighted = change * trust * across[x]
                total += weighted * change * power
                wave[2 * x], wave[2 * x + 1] = real * weighted, imag * weighted
        for n in each(size):
            height, width = height + down[n], width + across[n]
        misfit[tile, led] = summed(total) * size * size / (summed(height) * summed(width))
        gains[tile, led] = gain


@fused
def update(
    changes: Complexes,
    pupils: Pupils,
    views: Views,
    step: int,
    rates: Floats,
    boosted: np.float32,
    spectra: Complexes,
) -> None:
    """Add each change, back through the pupil, to the tile's spectrum at `rates` (T, L).

    A bright frame mixes frequencies f and -f. Where only one of them passes the pupil, half of the
    change falls outside it, so a fully `boosted` step is doubled. Bins near either edge are left to
    other LEDs, because a tile is too small to tell on which side they lie.
    """
    block, middle = pupils.of_tiles.shape[1], spectra.shape[1] // 2
    square, per_bin = views.radius * views.radius, HALF / views.radius
    for tile in each_tile(len(changes)):
        led = views.order[tile, step]
        top, left = views.corner[tile, led]
        centre_y, centre_x = views.centre[tile, led]
        mirror_y, mirror_x = np.float32(-2 * top) - centre_y, np.float32(-2 * left) - centre_x
        rate, bright = rates[tile, led], boosted * views.bright[tile, led]
        mean = spectra[tile, middle, middle]
        wait()
        for y in each_row(block):
            target = spectra[tile, middle + top + y, middle + left :]
            pupil, own = pupils.of_tiles[tile, y], pupils.of_frames[led, y]
            change = changes[tile, y]
            room = square - (np.float32(y) - centre_y) ** 2
            mirror_room = square - (np.float32(y) - mirror_y) ** 2
            for x in each_column(block):
                column = np.float32(np.int32(x))
                depth = (room - (column - centre_x) ** 2) * per_bin
                mirror = (mirror_room - (column - mirror_x) ** 2) * per_bin
                boost = _clip(abs(mirror) / GUARD_BINS) * (ONE + _clip(HALF - mirror))
                weight = rate * _clip(depth / GUARD_BINS) * (ONE + bright * (boost - ONE))
                value = change[x] * (pupil[x] * own[x]).conjugate()
                target[x] += np.complex64(complex(value.real * weight, value.imag * weight))
        wait()
        if led != views.order[tile, 0]:
            spectra[tile, middle, middle] = mean


@fused
def flatten(parts: Floats, chosen: Mask, moduli: Floats) -> None:
    """Smooth the modulus of the chosen images over 3 x 3 pixels, and keep their phase.

    `moduli` is room for the work, with a column of ones on either side.
    """
    side = parts.shape[1]
    for tile in each_tile(len(parts)):
        if not chosen[tile]:
            continue
        for y in each_row(side):
            image, modulus = parts[tile, y], moduli[tile, y, 1:]
            for x in each_column(side):
                modulus[x] = math.sqrt(image[2 * x] ** 2 + image[2 * x + 1] ** 2) + TINY
        wait()
        for y in each_row(side):
            image, own = parts[tile, y], moduli[tile, y]
            above, below = moduli[tile, (y - 1) % side], moduli[tile, (y + 1) % side]
            for x in each_column(side):
                smooth = _across(above, x) + np.float32(2) * _across(own, x) + _across(below, x)
                factor = ONE + FLATTENING * (smooth / (np.float32(16) * own[x + 1]) - ONE)
                image[2 * x], image[2 * x + 1] = factor * image[2 * x], factor * image[2 * x + 1]


@fused
def blend(tile: Complexes, level: Complexes, down: Share, across: Share, field: Complexes) -> None:
    """Add a tile's share to the field, times `level`, whose few rows span the tile's height."""
    scale, width = len(level) / len(tile), len(across.weight)
    for n in range(len(down.weight)):
        y = down.in_tile + n
        place = min(max((y + 0.5) * scale - 0.5, 0), len(level) - 1.001)
        lower = np.float32(place % 1) * down.weight[n]
        upper = down.weight[n] - lower
        above, below = level[int(place), across.in_tile :], level[int(place) + 1, across.in_tile :]
        source, target = tile[y, across.in_tile :], field[down.in_field + n, across.in_field :]
        for x in range(width):
            real = (upper * above[x].real + lower * below[x].real) * across.weight[x]
            imag = (upper * above[x].imag + lower * below[x].imag) * across.weight[x]
            target[x] += source[x] * np.complex64(complex(real, imag))

"""Name what is wrong with a field's frames."""

from math import comb

import cv2
import numpy as np

from scope_daemon.arrays import Array, Floats
from scope_daemon.findings import Finding
from scope_daemon.optics.illumination import edge_distance
from scope_daemon.optics.pupil import depth_of_field_um
from scope_daemon.reconstruction.epie import Batch
from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.lighting import listed, wrong_order
from scope_daemon.reconstruction.stitching import Tiles
from scope_daemon.rig import Rig

MAX_SHIFT_PX, MAX_DRIFT, MAX_DEFOCUS = 10, 5, 4.5
"""The last two in depths of field. Further than these, a frame's image leaves its tile's margin."""
MAX_NOISE = 0.035
"""As a share of the light on glass. A good exposure has 0.014, and at 0.06 half is missed."""
MOSAIC = 0.1
POOR_FIT = 0.9
"""A tile with more of its contrast unexplained is not reconstructed at all."""
POOR_THICK_FIT = 0.48
"""A dry film that is solved leaves 0.2 to 0.4. Beyond this, its phase still hides its stain."""


def exposure(frames: Frames) -> list[Finding]:
    glass = float(frames.glass(np.zeros(2)))
    depth, whole = frames.bit_depth, frames.counts.dtype.kind in "ui"
    if glass <= (max(10, 0.02 * min(2 ** (depth or 0), 4096)) if whole else 1e-11):
        remedy = "Check that the LEDs light and the light path is open, or expose for longer."
        return [Finding(code="dark", message=f"The frames are dark. {remedy}", unfit=True)]
    clipped = (frames.sample >= frames.ceiling).mean(axis=(1, 2))
    if clipped.max() > 0.02:
        message = f"{clipped.max():.0%} of page {clipped.argmax()} is saturated. Expose for less."
        return [Finding(code="saturated", message=message, unfit=bool(clipped.max() > 0.25))]
    return []


def noise(frames: Frames) -> list[Finding]:
    """From the middle of the axial frame: the image has nothing that alternates both down and
    across, and noise has. Differences of a high order keep out a dry film's fine fringes."""
    top, left = np.maximum(np.subtract(frames.shape, 256) // 2, 0)
    part = frames.counts[frames.axial, top : top + 256, left : left + 256].astype(np.float32)
    alternating = np.diff(np.diff(part, 8, axis=0), 8, axis=1) / comb(16, 8)
    if 1.48 * np.median(np.abs(alternating)) < MAX_NOISE * frames.glass(np.zeros(2)):
        return []
    message = (
        "The frames have too little light to show parasites above their noise. Expose for longer."
    )
    return [Finding(code="noisy", message=message, unfit=True)]


def dead_pages(frames: Frames) -> tuple[int, ...]:
    """The pages that should be bright somewhere, but vary no more than darkness does."""
    lit = edge_distance(frames.rig, frames.block_points_um((4, 4))).max(axis=(0, 1)) > 1
    if not lit.any():
        return ()
    low, high = np.percentile(frames.sample[lit], [5, 95], axis=(1, 2))
    spread = (high - low) / np.array(frames.rig.camera.exposures_ms or np.ones(len(lit)))[lit]
    return tuple(np.flatnonzero(lit)[spread < 0.03 * np.percentile(spread, 75)].tolist())


def dead_leds(frames: Frames, pages: tuple[int, ...]) -> list[Finding]:
    if not pages:
        return []
    unfit = frames.axial in pages or len(pages) > len(frames.counts) // 6
    message = f"No light reached {listed(pages)}, left out. Check the LEDs and their wiring."
    return [Finding(code="dead_led", message=message, unfit=unfit)]


def mosaic(frames: Frames) -> list[Finding]:
    """A colour sensor's four kinds of pixel differ several times over, and a grey one's not."""
    rows, columns = (side // 2 * 2 for side in frames.shape)
    pixels = frames.counts[frames.axial, :rows, :columns].reshape(rows // 2, 2, columns // 2, 2)
    levels = pixels[:: max(1, rows // 200)].mean(axis=(0, 2))
    if np.ptp(levels) < MOSAIC * abs(levels.mean()) or levels.max() < 10 * (
        frames.counts.dtype.kind == "u"
    ):
        return []
    message = (
        "The frames have a colour sensor's Bayer mosaic. Use a grey camera, or save only the "
        "LEDs' own colour."
    )
    return [Finding(code="mosaic", message=message, unfit=True)]


def motion(moves: Floats, torn: bool, rig: Rig) -> list[Finding]:
    """`moves` (L, 3) are each frame's pixels down and across, and its own defocus."""
    # A frame or two in the wrong place say nothing of drift, so the typical step counts.
    far_px = np.abs(moves[:, :2]).max()
    drift_um = abs(np.median(np.diff(moves[:, 2]))) * (len(moves) - 1)
    if drift_um > MAX_DRIFT * depth_of_field_um(rig.optics):
        message = (
            f"The focus drifted by {drift_um:.0f} um between frames, too far to undo. Let the "
            "microscope warm up, and check that its focus is held."
        )
        return [Finding(code="drift", message=message, unfit=True)]
    if torn or far_px > MAX_SHIFT_PX:
        by = "" if torn else f" by {far_px * rig.pixel_um:.0f} um"
        message = (
            f"The slide moved{by} between frames, too far to undo. Keep the bench still while a "
            "field is taken, and clamp the slide."
        )
        return [Finding(code="moved", message=message, unfit=True)]
    return []


def focus(found: bool, worst_um: float, rig: Rig) -> list[Finding]:
    if not found:
        message = "No focus can be found: there is no slide, it is bare, or it is far out of focus."
        return [Finding(code="no_focus", message=message, unfit=True)]
    if worst_um > MAX_DEFOCUS * depth_of_field_um(rig.optics):
        message = "The slide is too far out of focus to be refocused."
        return [Finding(code="out_of_focus", message=message, unfit=True)]
    return []


def _misplaced_pages(batch: Batch) -> Array:
    """The bright pages that look more like the estimate under another LED than under their own."""
    tile = int((batch.views.bright > 0.9).sum(axis=1).argmax())
    pages = np.array(
        [page for page in batch.views.order[tile] if batch.views.bright[tile, page] > 0.9]
    )
    if len(pages) < 3:
        return pages[:0]
    inner = np.s_[:, 8:-8, 8:-8]
    seen = np.sqrt(np.maximum(batch.counts[tile, pages], 0))[inner].reshape(len(pages), -1)
    expected = batch.predicted(pages)[:, tile][inner].reshape(len(pages), -1)
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = np.corrcoef(seen, expected)[: len(pages), len(pages) :]
    misplaced = likeness.max(axis=1) > likeness.diagonal() + 0.04
    # In focus, a thick object's axial frame is so flat that it may look like any other.
    return np.sort(pages[misplaced & (misplaced & batch.ill_explained[pages])[1:].any()])


def _stain_against_thickness(batch: Batch) -> float:
    """How the slopes of absorption and of phase correlate. Slopes do not wrap."""
    image = batch.image(batch.size)[:, 8:-8, 8 : batch.size - 8]
    slopes = [-np.diff(np.abs(image)), (image[..., 1:] * image[..., :-1].conj()).imag]
    darker, thicker = (cv2.blur(np.concatenate(slope), (5, 5)).ravel() for slope in slopes)
    return float(darker @ thicker / (np.linalg.norm(darker) * np.linalg.norm(thicker) + 1e-20))


def tiles(figures: Tiles, thick: bool) -> list[Finding]:
    """Tiles of bare glass hold only noise, which nothing explains, so they are not judged."""
    detailed = figures.contrast > 0.5 * np.percentile(figures.contrast, 75)
    if not (unexplained := figures.unexplained[detailed]).size:
        return []
    share = float(np.mean(unexplained > POOR_FIT))
    if thick and share <= 0.4 and np.median(unexplained) > POOR_THICK_FIT:
        message = (
            "The cells here are too thick and crowded to be reconstructed dry. Put oil and a cover "
            "slip on the film."
        )
        return [Finding(code="poor_tiles", message=message, unfit=True)]
    if share < 0.1:
        return []
    message = f"The result does not explain the frames in {share:.0%} of the tiles."
    return [Finding(code="poor_tiles", message=message, unfit=share > 0.4)]


def fit(batch: Batch) -> list[Finding]:
    """Find the mix-ups that show only once a few tiles have been solved."""
    if batch.size < 64:
        return []
    if np.percentile(batch.unexplained, 25) > POOR_FIT:
        message = (
            "No object explains these frames. Check the LED order and the values in rig.toml, and "
            "that nothing moved."
        )
        return [Finding(code="poor_fit", message=message, unfit=True)]
    if not batch.mostly_clear:
        return []
    if (pages := _misplaced_pages(batch)).size:
        return wrong_order(f"The LED order is wrong: other LEDs seem to have lit {listed(pages)}.")
    if _stain_against_thickness(batch) < -0.3:
        return wrong_order(
            "Stained matter comes out thinner than glass, so the LEDs are half a turn from where "
            "the rig has them. Add 180 to rotation_deg."
        )
    return []

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scope_daemon.reconstruction.frames import Frames, SensorMaps
from scope_daemon.rig import PAPER_RIG

RIG = PAPER_RIG.but(camera=PAPER_RIG.camera.but(bit_depth=12, black_level=20))
RNG, SHAPE, SIDE = np.random.default_rng(0), (40, 50), 24
COUNTS = RNG.integers(0, 4400, (15, *SHAPE)).clip(0, 4095).astype(np.uint16)
MAPS = RNG.uniform(0.8, 1.2, (4, *SHAPE)).astype(np.float32)


@given(st.integers(-20, 36), st.integers(-20, 46), st.booleans())
def test_a_tile_is_evened_out_by_its_own_pages_maps_and_repeats_the_edge(top, left, colour):
    frames = Frames(COUNTS[:13], RIG, SensorMaps.of(MAPS))
    frames, gains = (frames.beside(COUNTS[13:]), MAPS[2:]) if colour else (frames, MAPS[1])
    whole = np.where(frames.counts == 4095, 4075, (frames.counts - 20.0 - MAPS[0]) * gains)
    rows, columns = (
        np.arange(start, start + SIDE).clip(0, length - 1)
        for start, length in zip((top, left), SHAPE, strict=True)
    )
    frames.cut(top, left, np.empty((2, 0), int), tile := np.empty((len(whole), SIDE, SIDE), "f4"))
    np.testing.assert_allclose(tile, whole[:, rows[:, None], columns], atol=0.01)

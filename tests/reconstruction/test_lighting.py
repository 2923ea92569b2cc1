import numpy as np

from scope_daemon.reconstruction.frames import Frames
from scope_daemon.reconstruction.lighting import Lighting
from scope_daemon.reconstruction.sampling import Sample
from tests.support.fields import simulate


def test_each_led_s_place_shows_though_its_frame_is_dark_at_one_end_of_the_field():
    frames, rig, _, built = simulate(shape=(128, 4104))
    ends = frames[1, :, :200].mean(), frames[1, :, -200:].mean()
    assert min(ends) < 0.3 * max(ends)
    pages, seen, expected = Lighting(Sample.of(Frames(frames, rig))).against(built.rig)
    assert len(pages) == 12
    assert np.abs(np.angle(seen / expected, deg=True) / 2).max() < 6

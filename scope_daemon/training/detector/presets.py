"""The two sizes of the malaria detector."""

from dataclasses import dataclass
from itertools import product

from scope_daemon.training.detector.backbone import Layout


@dataclass(frozen=True)
class Preset:
    stages: Layout
    """Of the complex variant."""
    strided: bool
    """Whether strided convolutions halve the resolution. If not, the planes are enlarged to the
    field's own pixels, and pooled."""
    rpn_width: int
    rpn_dilation: int
    anchors: tuple[tuple[float, float], ...]
    proposals: int
    """The most for one tile."""
    least_objectness: float
    grid: int
    head_convs: tuple[int, ...]
    head_dense: tuple[int, ...]
    dropout: float
    refinement: Layout
    """The stages of a second head, which looks again at any doubtful cell."""


PRESETS = {
    "compact": Preset(
        stages=((32,), (48, 32, 32)),
        strided=True,
        rpn_width=32,
        rpn_dilation=2,
        anchors=((15, 15), (42, 42), (78, 78)),
        proposals=1500,
        least_objectness=0.2,
        grid=7,
        head_convs=(48,),
        head_dense=(96,),
        dropout=0.1,
        refinement=((32, 32), (96, 96), (128, 128, 128)),
    ),
    "paper": Preset(
        stages=((64, 64), (128, 128), (256,) * 3, (512,) * 3, (512,) * 3),
        strided=False,
        rpn_width=512,
        rpn_dilation=1,
        anchors=tuple((s * r, s / r) for s, r in product((16, 44, 80), (0.85, 1, 1.18))),
        proposals=1500,
        least_objectness=0,
        grid=7,
        head_convs=(),
        head_dense=(4096, 4096),
        dropout=0.5,
        refinement=(),
    ),
}

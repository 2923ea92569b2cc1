"""The array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Mask = NDArray[np.bool_]


def as_pairs(values: Complexes) -> Floats:
    """(..., 2): a view of the real and imaginary parts, which is how OpenCV takes them."""
    return values[..., None].view(np.float32)

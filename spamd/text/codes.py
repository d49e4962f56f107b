"""Text as arrays, for the compiled loops."""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint32]
Indices = NDArray[np.int32]


def code_points(text: str) -> Codes:
    return np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), np.uint32)

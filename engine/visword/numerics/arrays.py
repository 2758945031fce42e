"""Array types by element type. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.integer[Any]]
FloatArray = NDArray[np.floating[Any]]
PixelArray = NDArray[np.uint8]
NumericArray = NDArray[Any]  # any Boolean, integer or floating-point type

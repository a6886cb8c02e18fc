"""Names for the types that every layer passes around."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Encoded = Mapping[str, Floats]  # columns by name: numbers, days, or the codes of levels

# What the model file holds: JSON's own types, and arrays. A key is never the user's text.
Record = dict[str, Any]
Slots = NDArray[np.uint32]  # unsigned, so that a kernel's index needs no test for a negative
Cubics = tuple[Floats, Floats, Floats, Ints, Floats]  # a spline's knots, and then its `Pieces`

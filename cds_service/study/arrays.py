"""Names for the arrays that a study passes around. Each has one entry, or line, per row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
# Positions of rows.
Rows = NDArray[np.intp]
# Each row's patient, by id or by number.
Patients = NDArray[Any]

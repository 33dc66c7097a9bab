"""Type aliases."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import scipy.sparse

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = "Floats | scipy.sparse.csr_array"

# Anything array-like. NumPy's own alias leaves out frames, sparse matrices and `None` entries.
Data: TypeAlias = Any
# Anything that `numpy.random.default_rng` takes.
Seed: TypeAlias = Any
NanPolicy: TypeAlias = Literal["raise", "omit"]
WeightType: TypeAlias = Literal["sampling", "frequency", "precision"]

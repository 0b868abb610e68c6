"""Products with many columns, in pieces too small for BLAS to share among threads.

Woken threads spin for about a tenth of a second, which is more than a whole easy run takes.
"""

import numpy as np

from odecomp.arrays import Floats

_MULTIPLICATIONS = 200_000  # OpenBLAS turns to threads at 262,144
_SMALL = 110  # with more dimensions, pieces would be too thin to be fast


def _pieces(dim: int, count: int) -> list[slice]:
    width = _MULTIPLICATIONS // dim**2 if dim <= _SMALL else count + 1
    return [slice(first, first + width) for first in range(0, max(count, 1), width)]


def transform(matrices: Floats, columns: Floats) -> Floats:
    """`matrices @ columns` for (..., dim, dim) and (..., dim, n)."""
    parts = [matrices @ columns[..., piece] for piece in _pieces(*columns.shape[-2:])]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def scatter(columns: Floats, weights: Floats | float) -> Floats:
    """The weighted sum of the outer products of (..., dim, n) columns with themselves."""
    return scatter_between(columns * weights, columns)


def scatter_between(left: Floats, right: Floats) -> Floats:
    """`left @ right.mT` for two (..., dim, n) arrays."""
    pieces = _pieces(*left.shape[-2:])
    return sum((left[..., piece] @ right[..., piece].mT for piece in pieces), np.zeros(1))

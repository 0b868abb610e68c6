"""Symmetric banded matrices on lanes.

Element (i, j), for first[i] <= j <= i, is band[i * width + width - 1 - i + j]. `first` never
decreases, so the factor has the same outline as the matrix.
"""

from typing import Any

from odecomp.numerics import lanes
from odecomp.numerics.jit import inner


@inner
def band_row(band: Any, width: int, i: int) -> Any:
    """Row i, to be indexed by column."""
    return band + (i * width + width - 1 - i)


@inner
def cholesky(band: Any, width: int, first: Any, start: int, stop: int, pivots: Any) -> None:
    """Factorise rows and columns start:stop in place. The diagonal holds its reciprocal.

    `pivots[i]` receives the squared diagonal. A pivot that rounding has wiped out is floored, which
    stiffens a direction that the matrix barely constrains and keeps the factor finite.
    """
    for i in range(start, stop):
        row, low = band_row(band, width, i), max(first[i], start)
        pivot = row[i]
        least = 1e-15 * pivot
        for j in range(low, i):
            other, value = band_row(band, width, j), row[j]
            for k in range(low, j):
                value -= row[k] * other[k]
            value *= other[j]
            row[j] = value
            pivot -= value * value
        pivots[i] = lanes.maximum(pivot, least)
        row[i] = 1.0 / lanes.sqrt(pivots[i])


@inner
def solve_lower(band: Any, width: int, first: Any, start: int, stop: int, vector: Any) -> Any:
    """Replace `vector` by L^-1 vector, and return its squared length."""
    total = lanes.full(0.0)
    for i in range(start, stop):
        row, value = band_row(band, width, i), vector[i]
        for k in range(max(first[i], start), i):
            value -= row[k] * vector[k]
        vector[i] = value * row[i]
        total += vector[i] * vector[i]
    return total


@inner
def solve_upper(band: Any, width: int, first: Any, start: int, stop: int, vector: Any) -> None:
    """Replace `vector` by L'^-1 vector."""
    for i in range(stop - 1, start - 1, -1):
        row = band_row(band, width, i)
        value = vector[i] * row[i]
        vector[i] = value
        for k in range(max(first[i], start), i):
            vector[k] -= row[k] * value

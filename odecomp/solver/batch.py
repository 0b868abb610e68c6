"""Named values for many parameter sets, and their layout in lanes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.numerics.lanes import WIDTH
from odecomp.solver.event_loop import History

#: Each name's values, broadcastable to (subject, batch). An unknown function has its B-spline
#: coefficients, as (coefficient, batch).
Values = Mapping[str, Any]


def columns(values: Values, which: slice | Ints) -> dict[str, Floats]:
    """Some of a batch's parameter sets."""
    return {
        name: value[..., which] if getattr(value, "ndim", 0) and value.shape[-1] > 1 else value
        for name, value in values.items()
    }


@dataclass(frozen=True)
class Batch:
    """Parameter sets in groups of lanes. Sets whose events differ have a group each."""

    size: int
    repeats: int
    #: (subject or 1, group, slot, lane).
    slots: Floats
    history: History

    @property
    def groups(self) -> int:
        return self.slots.shape[1]

    def to_lanes(self, columns: Floats) -> Floats:
        """(..., batch) as (..., group, lane)."""
        return to_lanes(columns, self.size, self.repeats)

    def from_lanes(self, array: Floats) -> Floats:
        """(..., group, lane) as (..., batch)."""
        flat = array.reshape(*array.shape[:-2], self.groups * WIDTH)
        return flat[..., : self.size * self.repeats : self.repeats]


def to_lanes(columns: Floats, size: int, repeats: int) -> Floats:
    if repeats > 1 or size % WIDTH or columns.shape[-1] != size:
        padded = np.arange(-(-size * repeats // WIDTH) * WIDTH) // repeats
        columns = columns.take(padded, axis=-1, mode="clip")
    return columns.reshape(*columns.shape[:-1], columns.shape[-1] // WIDTH, WIDTH)


def aligned_cells(count: int) -> Floats:
    """Scratch memory in which no cell straddles two cache lines."""
    memory = np.empty((count + 1) * WIDTH)
    skip = -memory.__array_interface__["data"][0] // 8 % WIDTH
    return memory[skip : skip + count * WIDTH].reshape(count, WIDTH)

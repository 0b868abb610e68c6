"""How the compiled loops reach the density of one measurement."""

from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.compiler import densities as at
from odecomp.numerics import lanes
from odecomp.numerics.jit import inner


class Measurements(NamedTuple):
    """A row stands for `weight` measurements with mean `value` and `spread` about it."""

    observation: Ints
    censored: Ints
    #: In the units of the family's location.
    value: Floats
    weight: Floats
    #: What the log of the scale is multiplied by: `weight`, less the share that a fit used up.
    freedom: Floats
    #: A sum of squares.
    spread: Floats
    #: Terms of the log density that no parameter changes.
    constant: Floats


@inner
def forget_scales(program: Any, blocks: Any) -> None:
    """`blocks` has `densities.CELLS` for each observation, which remember its last scale."""
    for i in range(len(program.densities)):
        blocks[i * at.CELLS + at.SCALE] = np.nan


@inner
def terms(program: Any, rows: Any, i: int, out: Any, blocks: Any, whole: bool) -> Any:
    """Cells with row i's log density and, if `whole`, the other `families.family.Terms`.

    `out` holds the location and the scale.
    """
    cells, side = blocks + rows.observation[i] * at.CELLS, rows.censored[i]
    # A logarithm costs more than all the rest, and most scales stay the same.
    if lanes.largest(1.0 - (out[1] == cells[at.SCALE])) > 0.0:
        cells[at.LOG_SCALE], cells[at.INVERSE_SCALE] = lanes.log(out[1]), 1.0 / out[1]
        cells[at.SCALE] = out[1]
    cells[at.LOCATION], cells[at.VALUE], cells[at.SIDE] = out[0], rows.value[i], side
    cells[at.WEIGHT], cells[at.FREEDOM] = rows.weight[i], rows.freedom[i]
    cells[at.SPREAD] = rows.spread[i]
    task = at.TAIL_TERMS if side != 0 else at.ALL_TERMS if whole else at.LOG_DENSITY_ONLY
    lanes.call(program.densities[rows.observation[i]], task, cells)
    if side == 0:
        cells[at.TERMS] += rows.constant[i]
    return cells + at.TERMS

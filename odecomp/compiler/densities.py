"""Each family's density as a compiled function, `kernel(task, cells)`, that any model can link."""

from collections.abc import Callable
from typing import Any, NamedTuple

from odecomp.distributions.families import FAMILIES, Family
from odecomp.numerics import lanes
from odecomp.numerics.generated import compiled
from odecomp.numerics.jit import inner

#: The tasks: the log density alone, all five terms, and those of a censored row.
LOG_DENSITY_ONLY, ALL_TERMS, TAIL_TERMS = range(3)
#: The cells: a `Row`, the location and the scale, and then the terms that come out.
VALUE, SIDE, WEIGHT, FREEDOM, SPREAD, LOG_SCALE, INVERSE_SCALE, LOCATION, SCALE, TERMS = range(10)
CELLS = TERMS + 5

_SOURCE = '''"""The density of one family."""

from odecomp.compiler.densities import linked

run = linked({!r})


def kernel(task, cells):
    run(task, cells)
'''


class Row(NamedTuple):
    """A row of `likelihood.observations.Measurements`, and two costly functions of its scale."""

    value: Any
    #: Where censored: 1 if the truth is below `value`, and -1 if above.
    side: Any
    weight: Any
    freedom: Any
    spread: Any
    log_scale: Any
    inverse_scale: Any


def density_address(family: Family) -> int:
    """Families that inherit their densities share the code."""
    code = type(family).density, type(family).tail, getattr(type(family), "chance", None)
    first = next(
        name
        for name, other in FAMILIES.items()
        if (type(other).density, type(other).tail, getattr(type(other), "chance", None)) == code
    )
    return compiled(_SOURCE.format(first)).address


def linked(name: str) -> Callable[..., None]:
    family = FAMILIES[name]
    density, tail = inner(family.density(lanes, inner)), inner(family.tail(lanes, inner))

    @inner
    def run(task: int, c: Any) -> None:
        row = Row(
            c[VALUE], c[SIDE], c[WEIGHT], c[FREEDOM], c[SPREAD], c[LOG_SCALE], c[INVERSE_SCALE]
        )
        if task == LOG_DENSITY_ONLY:
            c[TERMS] = density(row, c[LOCATION], c[SCALE])[0]
            return
        if task == ALL_TERMS:
            terms = density(row, c[LOCATION], c[SCALE])
        else:
            terms = tail(row, c[LOCATION], c[SCALE])
        for i in range(5):
            c[TERMS + i] = terms[i]

    return run

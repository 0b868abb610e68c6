"""A model's right-hand sides in the form that the solver calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Bools, Floats
from odecomp.compiler.printer import clip_powers, numpy_function
from odecomp.data import names_in
from odecomp.language.model import TIME, Model

_PROBES = 2049


@dataclass(frozen=True)
class System:
    #: f(t, *states, *functions, *inputs, *parameters, *infusion rates) -> the slopes.
    slopes: Callable[..., tuple[Any, ...]]
    #: f(t, *functions, *inputs, *parameters) -> every part of the slopes that holds `t` or an
    #: unknown function and no state. None if there is no such part.
    forcings: Callable[..., tuple[Any, ...]] | None
    #: The states that some right-hand side reads. The others only accumulate.
    read: Bools
    #: The states that the observations read: all, if there is no observation.
    watched: Bools
    #: The states whose rates of growth change. One may come back from far below its tolerance.
    regrows: Bools
    #: How far below its size, at the least, a state that is watched or regrows is followed.
    depth: Floats
    #: Whether a fractional power of a state is taken as 0 below 0.
    clipped: bool


@lru_cache(maxsize=64)
def system(model: Model) -> System:
    rates = tuple(f"rate into {state}" for state in model.states)
    rest = (*model.functions, *model.inputs, *model.parameters)
    clipped = tuple(clip_powers(slope, model.states) for slope in model.rhs)
    slopes = tuple(slope + sympy.Symbol(rate) for slope, rate in zip(clipped, rates, strict=True))
    forcings = _forcings(model)
    read = names_in(model.rhs)
    watched = names_in(observation.location for observation in model.observations)
    logged = names_in(o.location for o in model.observations if o.distribution.logarithmic)
    changing = {TIME.name, *model.states, *model.functions, *model.inputs}
    regrows = np.array([bool(names_in(row) & changing) for row in model.A.tolist()])
    return System(
        slopes=numpy_function((TIME.name, *model.states, *rest, *rates), slopes),
        forcings=numpy_function((TIME.name, *rest), forcings) if forcings else None,
        read=np.array([state in read for state in model.states]),
        watched=np.array([state in watched or not model.observations for state in model.states]),
        regrows=regrows,
        depth=np.where(regrows | np.isin(model.states, list(logged)), 1e-80, 1e-30),
        clipped=clipped != model.rhs,
    )


def _forcings(model: Model) -> tuple[sympy.Expr, ...]:
    clocks, states = {TIME.name, *model.functions}, set(model.states)
    nodes = {node for slope in model.rhs for node in sympy.preorder_traversal(slope)}
    names = {node: names_in([node]) for node in nodes}
    chosen = [node for node in nodes if names[node] & clocks and not names[node] & states]
    return tuple(sorted(chosen, key=sympy.default_sort_key))


def landmarks(forcings: Callable[[Floats], tuple[Any, ...]], length: float) -> Floats:
    """The times in (0, length) at which a part of the forcing turns or crosses 0.

    A solver that is made to land on these cannot step over a pulse: however narrow
    exp(-((t - 50)/w)^2) is, t - 50 crosses 0 at its top.
    """
    grid, step = np.linspace(0.0, length, _PROBES, retstep=True)
    found = [np.empty(0)]
    for part in forcings(grid):
        values = np.broadcast_to(part, grid.shape)
        rise = np.diff(values)
        crossing = np.flatnonzero((values[:-1] > 0) != (values[1:] > 0))
        found.append(grid[crossing] - step * values[crossing] / rise[crossing])
        moving = np.flatnonzero(rise)  # a flat top counts as one turn
        before, after = moving[:-1], moving[1:]
        turns = (rise[before] > 0) != (rise[after] > 0)
        before, after = before[turns], after[turns]
        share = rise[before] / (rise[before] - rise[after])
        found.append(step * (before + 0.5 + share * (after - before)))
    times = np.unique(np.concatenate(found))
    return times[(times > 0) & (times < length)]

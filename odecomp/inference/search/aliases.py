"""Evenly spaced rows cannot tell an oscillation from those whose frequencies differ from its own,
or from minus its own, by a multiple of the rate of the rows."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.compiler.kernel import kernel_of
from odecomp.engines.optimise.optima import LEVEL
from odecomp.engines.optimise.tasks import Starts, race
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.checks.findings import RIVAL, aliased
from odecomp.inference.search.continuation import Horizons
from odecomp.inference.solution import Solution
from odecomp.inference.targets.base import ModelTarget
from odecomp.language.model import Model
from odecomp.numerics.elimination import coupled_groups
from odecomp.solver.program import OutputTimes

log = logging.getLogger(__name__)

#: Faster aliases are tried up to this many times the slowest. Whoever took eight rows a period
#: or more chose them to resolve it.
_FASTEST = 6.5
#: Curves are read so many times between two rows, which resolves the fastest start of the search.
_READINGS = 16
_MOST_GAPS = 512


@dataclass(frozen=True)
class Clock:
    """The evenly spaced rows of one segment."""

    segment: int
    start: float
    gap: float
    count: int

    @property
    def resolution(self) -> float:
        """In cycles a gap: frequencies closer than this stay in step over the whole record."""
        return 0.5 / self.count


def clock_of(target: ModelTarget) -> Clock | None:
    """None if the model cannot oscillate, or its rows lie on no even grid with most places used."""
    if not _may_oscillate(target.model):
        return None
    rows = target.dataset.observed
    segment = int(np.bincount(rows.segment).argmax())
    times = np.unique(rows.time[rows.segment == segment])
    if len(times) < 6:
        return None
    steps = np.rint(np.diff(times) / np.diff(times).min()).sum()
    gap = (times[-1] - times[0]) / steps
    places = (rows.time - rows.time[np.searchsorted(rows.segment, rows.segment)]) / gap
    if steps > 2 * len(times) or np.abs(places - np.rint(places)).max() > 0.02:
        return None
    return Clock(segment, times[0], gap, min(int(steps), _MOST_GAPS))


@lru_cache(maxsize=128)
def _may_oscillate(model: Model) -> bool:
    """It takes a loop of states, or a periodic input."""
    pattern = np.zeros((len(model.states),) * 2, bool)
    for entry in kernel_of(model).entries:
        pattern[entry] = True
    forced = any(rhs.has(sympy.sin, sympy.cos) for rhs in model.rhs)
    return forced or any(len(group) > 1 for group in coupled_groups(pattern))


def frequencies(target: ModelTarget, clock: Clock, points: Floats) -> Floats:
    """In cycles a gap, by the median over the states with two peaks or more; else 0."""
    likelihood, count = target.likelihood, clock.count * _READINGS
    solver, time = likelihood.solver, clock.start + clock.gap / _READINGS * np.arange(count)
    first = np.where(np.arange(len(solver.segments) + 1) > clock.segment, count, 0)
    inputs = np.ascontiguousarray(target.dataset.pieces.at(np.full(count, clock.segment), time))
    times = OutputTimes(first, time, np.zeros(count, np.int64), inputs)
    batch = solver.batch(target.space.values(points), len(points))
    curves = solver.solve(batch, times, likelihood.resolution, np.array([clock.segment])).curves
    return np.array([_frequency(own) for own in batch.from_lanes(np.moveaxis(curves, 0, 2)).T])


def _frequency(states: Floats) -> float:
    periods = []
    for state in np.nan_to_num(states):
        rise = np.diff(state)
        clear = np.flatnonzero(np.abs(rise) > 1e-3 * np.abs(rise).max())
        tops = clear[1:][(rise[clear[:-1]] > 0) & (rise[clear[1:]] < 0)]
        if len(tops) >= 2:
            periods.append((tops[-1] - tops[0]) / (len(tops) - 1))
    return _READINGS / float(np.median(periods)) if periods else 0.0


def descended(horizons: Horizons, clock: Clock, point: Floats) -> Minima:
    """The optima reached from a point whose rates are sped up, or slowed, to each near alias."""
    target, space = horizons.target, horizons.target.space
    (own,) = frequencies(target, clock, point[None])
    slowest = _folded(own)
    wanted = np.array([slowest, 1 - slowest, 1 + slowest])
    wanted = wanted[(np.abs(wanted - own) > clock.resolution) & (wanted <= _FASTEST * slowest)]
    if not (own and len(wanted)):
        return Minima.none(space.size)
    log.debug("trying the aliases %s of %.3g cycles a row", wanted, own)
    tempo = horizons.scatter.tempo[: len(space.names), None]
    values = space.slopes(point)[0][:, None] * (wanted / own) ** tempo
    points = space.locate(
        dict(zip(space.names, values, strict=True)), np.tile(point, (len(wanted), 1))
    )
    # An alias may need another phase, which a short record lets it find without losing its rate.
    grown = [horizons.grown(Starts(start[None]), np.inf).points for start in points]
    return Minima.joined(
        [race(target, start[None], free=space.free)[0] for start in np.vstack([points, *grown])]
    )


def slowest(solution: Solution, clock: Clock, start: Mapping[str, float]) -> Solution:
    """Of the best optimum's aliases that fit, only the slowest, or the one nearest a start."""
    rivals = solution.keeping(solution.optima.value < solution.optima.value[0] + RIVAL)
    if len(rivals.optima) < 2:
        return solution
    cycles = frequencies(solution.target, clock, solution.optima.point)
    alike = (np.abs(_folded(cycles) - _folded(cycles[0])) < clock.resolution) & (cycles > 0)
    fitting = np.flatnonzero(alike[: len(rivals.optima)])
    if not len(fitting):
        return solution
    chosen = fitting[np.lexsort((cycles[fitting].round(2), rivals.distances(start)[fitting]))[0]]
    others = alike & (np.abs(cycles - cycles[chosen]) > clock.resolution)
    values = solution.optima.value
    plausible = (cycles <= _FASTEST * cycles[chosen]) | (values < values[chosen] - LEVEL)
    kept = [chosen, *(i for i in np.flatnonzero(~others) if i != chosen)]
    shown = [chosen, *fitting[(others & plausible)[fitting]]]
    if len(shown) == 1:
        return solution.keeping(kept) if others.any() else solution
    finding = aliased(solution.keeping(shown), clock.gap / cycles[shown], clock.gap)
    return solution.keeping(kept).noting([finding])


def _folded(cycles: Floats) -> Floats:
    """The slowest alias of each frequency."""
    return np.abs(cycles - np.rint(cycles))

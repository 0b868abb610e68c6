"""One trust-region iteration for many starts: judge each one's trial, and choose its next.

The model is Gauss-Newton's, or that plus a secant correction, whichever foresaw the last trial
better. This is NL2SOL (Dennis, Gay and Welsch, 1981). The correction stands in for what Fisher's
information leaves out, which matters along directions that the data barely determine.

A step along a curved valley ends up its side. Where a short step from there promises the floor
again, it is tried before the radius is cut: Fletcher's second-order correction.
"""

from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.optimise.subproblem import bounded_step
from odecomp.numerics.jit import entry, inner

#: A start's status. Those up to RUNNING have a trial that awaits its evaluation.
FRESH, RUNNING, CONVERGED, STALLED, IDLE = range(5)

#: Convergence is judged by what a step of this length promises, however small the radius.
_REACH = 2.0
#: A start that can get no further is judged by a step of this length, as its valley may be curved.
_SHORT_REACH = 0.1
#: So many steps that together gain under a twentieth of what is tolerable have got no further.
_IDLE_STEPS = 20


class Settings(NamedTuple):
    #: A start has converged when no step promises a greater fall than this.
    tolerance: float
    #: The same for a start whose steps keep failing, as they do at a kink or in rounding error.
    tolerable: float
    #: The size of the values' own errors. A smaller fall is read from the gradients.
    noise: float
    #: The greatest radius.
    longest: float
    #: Measure steps in each coordinate's largest curvature so far, as Moré does, and not in 1s.
    scaled: bool


class State(NamedTuple):
    """Each array begins with the start."""

    status: Ints
    point: Floats
    value: Floats
    gradient: Floats
    curvature: Floats
    correction: Floats
    corrected: Bools
    unit: Floats
    radius: Floats
    trial: Floats
    #: The fall that the trial was to bring, and whether it has had a second-order correction.
    hoped: Floats
    bent: Bools
    #: The last value that was a clear gain, and the steps since.
    record: Floats
    idle: Ints
    lower: Floats
    upper: Floats


@entry
def iterate(
    state: Any, settings: Any, which: Any, values: Any, gradients: Any, curvatures: Any, s: Any
) -> None:
    """Take in the function about the trials of the starts `which`."""
    size = state.point.shape[1]
    for at in range(len(which)):
        p, total = which[at], values[at]
        for i in range(size):
            total += gradients[at, i] + curvatures[at, i, i]
        defined, fresh, agreement = abs(total) < np.inf, state.status[p] == FRESH, 1.0
        if not fresh:
            value = values[at] if defined else np.inf
            agreement = _judge(state, settings, p, value, gradients[at], curvatures[at], s)
            retry = defined and agreement < 0.25 and not state.bent[p]
            state.bent[p] = retry and _bend(
                state, settings, p, value, gradients[at], curvatures[at], s
            )
            if state.bent[p]:
                continue
            _resize(state, settings, p, value, agreement)
        if defined and agreement > 0.0:
            state.value[p] = values[at]
            for i in range(size):
                state.point[p, i], state.gradient[p, i] = state.trial[p, i], gradients[at, i]
                for j in range(size):
                    state.curvature[p, i, j] = curvatures[at, i, j]
                if settings.scaled:
                    unit = np.sqrt(curvatures[at, i, i])
                    state.unit[p, i] = (unit or 1.0) if fresh else max(state.unit[p, i], unit)
        state.idle[p] += 1
        if fresh or state.value[p] < state.record[p] - settings.tolerable / 20:
            state.record[p], state.idle[p], state.bent[p] = state.value[p], 0, False
        if fresh and not defined:
            state.status[p] = STALLED
        else:
            state.status[p] = _propose(state, settings, p, agreement < 0.25, s)


@inner
def _judge(
    state: Any, settings: Any, p: int, value: float, gradient: Any, curvature: Any, s: Any
) -> float:
    """Update the correction. Returns the fall as a share of that foreseen."""
    size, correction = len(gradient), state.correction[p]
    step, change, lacking = s.step, s.pull, s.goal
    for i in range(size):
        step[i] = state.trial[p, i] - state.point[p, i]
        change[i] = gradient[i] - state.gradient[p, i]
    slope = plain = extra = bend = missed = 0.0
    for i in range(size):
        lacking[i], s.spare[i] = change[i], 0.0
        for j in range(size):
            plain += 0.5 * step[i] * state.curvature[p, i, j] * step[j]
            lacking[i] -= 0.5 * (state.curvature[p, i, j] + curvature[i, j]) * step[j]
            s.spare[i] += correction[i, j] * step[j]
        slope += step[i] * state.gradient[p, i]
        extra += 0.5 * step[i] * s.spare[i]
        bend += step[i] * change[i]
        missed += step[i] * lacking[i]
    fall, hoped = state.value[p] - value, state.hoped[p]
    by_gradients = -slope - 0.5 * bend
    if hoped < settings.noise and abs(fall) < settings.noise and by_gradients > 0.25 * hoped:
        fall = by_gradients
    agreement = fall / hoped if hoped > 0.0 else -1.0
    if state.bent[p]:
        return agreement

    state.corrected[p] = 1.5 * abs(fall + slope + plain + extra) < abs(fall + slope + plain)
    if agreement > -2.0 and bend > 0.0:
        kept = min(abs(0.5 * missed / extra), 1.0) if extra != 0.0 else 1.0
        for i in range(size):
            lacking[i] -= kept * s.spare[i]
        missed -= 2.0 * kept * extra
        for i in range(size):
            for j in range(size):
                both = lacking[i] * change[j] + change[i] * lacking[j]
                correction[i, j] *= kept
                correction[i, j] += (both - missed * change[i] * change[j] / bend) / bend
    return agreement


@inner
def _resize(state: Any, settings: Any, p: int, value: float, agreement: float) -> None:
    length, slope = _length(state, p), 0.0
    for i in range(state.point.shape[1]):
        slope += (state.trial[p, i] - state.point[p, i]) * state.gradient[p, i]
    if agreement > 0.75:
        state.radius[p] = min(max(state.radius[p], 2.5 * length), settings.longest)
    elif not agreement > 0.25:
        # Where a parabola through the two values has its least, within limits.
        share = 0.5 * slope / (slope + state.value[p] - value)
        state.radius[p] = min(length, state.radius[p]) * (min(share, 0.5) if share > 0.25 else 0.25)


@inner
def _length(state: Any, p: int) -> float:
    squares = 0.0
    for i in range(state.point.shape[1]):
        squares += ((state.trial[p, i] - state.point[p, i]) * state.unit[p, i]) ** 2
    return np.sqrt(squares)


@inner
def _bend(
    state: Any, settings: Any, p: int, value: float, gradient: Any, curvature: Any, s: Any
) -> bool:
    """Move the trial by a short step of its own, if that promises half of the fall hoped for."""
    _load(state, p, state.trial[p], gradient, curvature, np.bool_(False), s)
    promise = bounded_step(s, 0.3 * _length(state, p), _least_multiplier(settings))
    worthwhile = value - promise < state.value[p] - 0.5 * state.hoped[p]
    if worthwhile:
        _step_from(state, p, state.trial[p], s)
    return worthwhile


@inner
def _propose(state: Any, settings: Any, p: int, failing: bool, s: Any) -> int:
    """Set the next trial, and return the status."""
    _load(state, p, state.point[p], state.gradient[p], state.curvature[p], state.corrected[p], s)
    radius, stuck = state.radius[p], state.idle[p] > _IDLE_STEPS
    for judging in range(2):
        promise = bounded_step(s, radius, _least_multiplier(settings))
        if not judging:
            state.hoped[p] = promise
            _step_from(state, p, state.point[p], s)
            if promise >= settings.tolerance and not stuck:
                return RUNNING
            stuck = stuck or failing or not promise < np.inf
            radius = _SHORT_REACH if stuck else max(radius, _REACH)
    if stuck:
        return CONVERGED if promise < max(settings.tolerable, settings.tolerance) else STALLED
    return CONVERGED if promise < settings.tolerance else RUNNING


@inner
def _least_multiplier(settings: Any) -> float:
    """It keeps a start from roaming over flat ground for less than the tolerance."""
    return 0.02 * settings.tolerance


@inner
def _load(
    state: Any, p: int, point: Any, gradient: Any, curvature: Any, corrected: bool, s: Any
) -> None:
    unit = state.unit[p]
    for i in range(len(point)):
        s.gradient[i] = gradient[i] / unit[i]
        s.below[i] = (state.lower[p, i] - point[i]) * unit[i]
        s.above[i] = (state.upper[p, i] - point[i]) * unit[i]
        for j in range(len(point)):
            extra = state.correction[p, i, j] if corrected else 0.0
            s.hessian[i, j] = (curvature[i, j] + extra) / (unit[i] * unit[j])


@inner
def _step_from(state: Any, p: int, point: Any, s: Any) -> None:
    """A step to a bound lands on it exactly."""
    for i in range(len(point)):
        trial = (
            state.lower[p, i]
            if s.step[i] <= s.below[i]
            else point[i] + s.step[i] / state.unit[p, i]
        )
        state.trial[p, i] = state.upper[p, i] if s.step[i] >= s.above[i] else trial

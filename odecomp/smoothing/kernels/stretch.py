"""The exact curve from one event to the next, with knots placed as it goes."""

from typing import Any, NamedTuple

import numpy as np

from odecomp.compiler.kernel import DYNAMICS
from odecomp.numerics import lanes
from odecomp.numerics.jit import inner
from odecomp.smoothing.kernels.interval import HOPELESS, enter, solve_interval

_SHORTEST = 1e-13


class Pace(NamedTuple):
    """What one stretch hands to the next."""

    width: float
    #: The first width that worked after the last dose.
    opening: float
    #: Intervals tried in this segment, and knots recorded in this call.
    tried: int
    recorded: int


class Reading(NamedTuple):
    """The moments next:stop fall in this stretch, and their states go to `curves`."""

    time: Any
    next: int
    stop: int
    curves: Any
    #: Receives (segment, knot) while there is room.
    knots: Any
    segment: int
    span: float


@inner
def advance(
    program: Any, scheme: Any, accuracy: Any, work: Any, stretch: Any, reading: Any, pace: Any
) -> Any:
    """Move `work.x` to the end of the stretch. A lane that cannot get there becomes NaN."""
    d, degree = program.states, len(scheme.nodes)
    out = work.r + program.outputs_at
    width, opening, tried, recorded = pace
    moment, elapsed, length = reading.next, 0.0, stretch.length
    fresh, last_ideal = width == 0.0, 0.0
    while elapsed < length:
        enter(program, work, stretch, elapsed)
        for k in range(d):
            work.r[1 + k] = work.x[k]
        lanes.call(program.address, DYNAMICS, work.r)
        total = lanes.full(0.0)
        for k in range(d):
            work.slope[k] = work.infusion[k] if accuracy.frozen else work.infusion[k] + out[k]
            total += lanes.abs(work.slope[k]) + lanes.abs(work.x[k])
            work.peak[k] = lanes.maximum(work.peak[k], lanes.abs(work.x[k]))
            work.size[k] = lanes.maximum(work.size[k], work.peak[k])
        lost = 1.0 - (total < 1e150)
        if elapsed == 0.0:
            _foresee_sizes(accuracy.feeds, d, out + d, work.peak, work.size, 1.0 / reading.span)
        if width == 0.0:
            width = opening if opening > 0.0 else _first_width(program.entries, out + d, length)
        if accuracy.tolerance == np.inf and elapsed == 0.0:
            width = length
        width = max(min(width, accuracy.longest * reading.span), _SHORTEST * length)
        left = length - elapsed
        h = left if left < 1.05 * width else min(width, 0.5 * left)

        if lanes.largest(lost * (work.x[0] == work.x[0])) > 0.0:
            for k in range(d):
                work.x[k] = lanes.where(lost, np.nan, work.x[k])
        error = solve_interval(program, scheme, accuracy, work, stretch, elapsed, h)
        worst = lanes.largest(error)
        tried += 1
        factor = min(0.85 * (worst + 1e-30) ** (-1.0 / (degree + 1)), 6.0)
        cornered = h <= 2.0 * _SHORTEST * length
        if tried > accuracy.budget or (cornered and worst == HOPELESS):
            for k in range(d):
                work.x[k] = lanes.where(error >= 0.5 * worst, np.nan, work.x[k])
            tried, width = accuracy.budget - accuracy.budget // 4, 6.0 * h
            continue
        if worst > 1.0 and not cornered:
            width = h * (0.3 if worst == HOPELESS else max(factor, 0.05))
            continue

        if fresh:
            opening, fresh = max(width, h) * min(factor, 1.5) if h == left else h * factor, False
        begin = stretch.start + elapsed
        elapsed = length if h == left else elapsed + h
        stop = moment
        while stop < reading.stop and reading.time[stop] - stretch.start < elapsed:
            stop += 1
        for k in range(d):
            rise = work.rise + k * degree
            if stop > moment:
                for m in range(degree):
                    coefficient = lanes.full(0.0)
                    for j in range(degree):
                        coefficient += scheme.monomials[m, j] * rise[j]
                    work.spare[m] = coefficient
            for i in range(moment, stop):
                s = max(reading.time[i] - begin, 0.0) / h
                value = lanes.full(0.0)
                for m in range(degree - 1, -1, -1):
                    value = (value + work.spare[m]) * s
                reading.curves[i * d + k] = work.x[k] + value
            work.x[k] += rise[degree - 1]
        moment = stop
        # If the ideal width is shrinking, as on the way into a spike, expect it to go on.
        trend = min(h * factor / last_ideal, 1.0) if last_ideal > 0.0 else 1.0
        last_ideal, factor = h * factor, factor * max(trend, 0.4)
        width = max(h * factor, width * min(factor, 1.0))
        if recorded < len(reading.knots) and stretch.running > 0.0:
            reading.knots[recorded, 0] = reading.segment
            reading.knots[recorded, 1] = stretch.start + elapsed
        recorded += stretch.running > 0.0

    for i in range(moment, reading.stop):
        for k in range(d):
            reading.curves[i * d + k] = work.x[k]
    return Pace(width, opening, tried, recorded)


@inner
def _first_width(entries: Any, A: Any, length: float) -> float:
    fastest = 1.0 / length
    for e in range(len(entries)):
        if entries[e, 0] == entries[e, 1]:
            rate = lanes.largest(lanes.abs(A[e]))
            if rate < 1e12 / length:
                fastest = max(fastest, 0.6 * rate)
    return 1.0 / fastest


@inner
def _foresee_sizes(feeds: Any, d: int, A: Any, peak: Any, size: Any, slowest: float) -> None:
    """A state that is still near 0 is judged by the size to which its sources will bring it."""
    for k in range(d):
        size[k] = peak[k]
    for i in range(len(feeds)):
        rate = lanes.full(slowest)
        for column in range(3, 5):
            if feeds[i, column] >= 0:
                rate = lanes.maximum(rate, lanes.abs(A[feeds[i, column]]))
        fed = size[feeds[i, 2]] * lanes.abs(A[feeds[i, 0]]) / rate
        size[feeds[i, 1]] = lanes.maximum(size[feeds[i, 1]], fed)

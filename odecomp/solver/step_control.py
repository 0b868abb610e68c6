"""Step control: the curve from one event to the next, with knots placed as it goes."""

from typing import Any, NamedTuple

import numpy as np

from odecomp.compiler.kernel import DYNAMICS
from odecomp.numerics import lanes
from odecomp.numerics.jit import inner
from odecomp.solver.radau import HOPELESS, enter, radau_step

_SHORTEST = 1e-13


class Pace(NamedTuple):
    """What one span hands to the next."""

    width: float
    #: The first width that worked after the last dose.
    opening: float
    #: Intervals tried in this segment, and how many may be before its slowest lanes are given up.
    tried: int
    budget: int
    #: Knots recorded in this call.
    recorded: int


class Reading(NamedTuple):
    """The output times next:stop fall in this span, and their states go to `curves`."""

    time: Any
    next: int
    stop: int
    curves: Any
    #: Receives (segment, knot) while there is room.
    knots: Any
    segment: int
    #: That of the whole segment.
    duration: float


@inner
def advance(
    program: Any, scheme: Any, accuracy: Any, work: Any, span: Any, reading: Any, pace: Any
) -> Any:
    """Move `work.x` to the end of the span. A lane that cannot get there becomes NaN."""
    d, degree = program.states, len(scheme.nodes)
    out = work.r + program.outputs_at
    width, opening, tried, budget, recorded = pace
    output, elapsed, length = reading.next, 0.0, span.length
    fresh, last_ideal = width == 0.0, 0.0
    instant = length == 0.0 and lanes.largest(lanes.abs(span.excess)) > 0.0
    while elapsed < length or instant:
        enter(program, work, span, elapsed)
        for k in range(d):
            work.r[1 + k] = work.x[k]
        lanes.call(program.address, DYNAMICS, work.r)
        total = lanes.full(0.0)
        for k in range(d):
            work.slope[k] = work.infusion[k] if accuracy.doses_only else work.infusion[k] + out[k]
            total += lanes.abs(work.slope[k]) + lanes.abs(work.x[k])
            work.peak[k] = lanes.maximum(work.peak[k], lanes.abs(work.x[k]))
            work.size[k] = lanes.maximum(work.size[k], work.peak[k])
        if instant:  # events that coincide in the first lane are a hair apart in another
            for k in range(d):
                work.x[k] += work.slope[k] * span.excess
            break
        lost = 1.0 - (total < 1e150)
        if elapsed == 0.0:
            _foresee_sizes(accuracy.feeds, d, out + d, work.peak, work.size, 1.0 / reading.duration)
        if width == 0.0:
            width = opening if opening > 0.0 else _first_width(program.entries, out + d, length)
        if accuracy.tolerance == np.inf and elapsed == 0.0:
            width = length
        width = max(min(width, accuracy.longest * reading.duration), _SHORTEST * length)
        left = length - elapsed
        h = left if left < 1.05 * width else min(width, 0.5 * left)

        if lanes.largest(lost * (work.x[0] == work.x[0])) > 0.0:
            for k in range(d):
                work.x[k] = lanes.where(lost, np.nan, work.x[k])
        error = radau_step(program, scheme, accuracy, work, span, elapsed, h)
        worst = lanes.largest(error)
        tried += 1
        factor = min(0.85 * (worst + 1e-30) ** (-1.0 / (degree + 1)), 6.0)
        cornered = h <= 2.0 * _SHORTEST * length
        if tried > budget or (cornered and worst == HOPELESS):
            for k in range(d):
                work.x[k] = lanes.where(error >= 0.5 * worst, np.nan, work.x[k])
            budget, width = max(budget, tried + accuracy.budget // 4), 6.0 * h
            continue
        if worst > 1.0 and not cornered:
            width = h * (0.3 if worst == HOPELESS else max(factor, 0.05))
            continue

        if fresh:
            opening, fresh = max(width, h) * min(factor, 1.5) if h == left else h * factor, False
        begin, late = span.start + elapsed, span.delay + elapsed / length * span.excess
        per_time = 1.0 / (h + h / length * span.excess)
        elapsed = length if h == left else elapsed + h
        stop = output
        while stop < reading.stop and reading.time[stop] - span.start < elapsed:
            stop += 1
        for k in range(d):
            rise = work.rise + k * degree
            if stop > output:
                for m in range(degree):
                    coefficient = lanes.full(0.0)
                    for j in range(degree):
                        coefficient += scheme.monomials[m, j] * rise[j]
                    work.spare[m] = coefficient
            for i in range(output, stop):
                s = (max(reading.time[i] - begin, 0.0) - late) * per_time
                value = lanes.full(0.0)
                for m in range(degree - 1, -1, -1):
                    value = (value + work.spare[m]) * s
                reading.curves[i * d + k] = work.x[k] + value
            work.x[k] += rise[degree - 1]
        output = stop
        # If the ideal width is shrinking, as on the way into a spike, expect it to go on.
        trend = min(h * factor / last_ideal, 1.0) if last_ideal > 0.0 else 1.0
        last_ideal, factor = h * factor, factor * max(trend, 0.4)
        width = max(h * factor, width * min(factor, 1.0))
        if recorded < len(reading.knots) and span.running > 0.0:
            reading.knots[recorded, 0] = reading.segment
            reading.knots[recorded, 1] = span.start + elapsed
        recorded += span.running > 0.0

    for i in range(output, reading.stop):
        for k in range(d):
            reading.curves[i * d + k] = work.x[k]
    return Pace(width, opening, tried, budget, recorded)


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
        if feeds[i, 5] >= 0:
            rate = lanes.maximum(rate, lanes.sqrt(lanes.abs(A[feeds[i, 0]] * A[feeds[i, 5]])))
        fed = size[feeds[i, 2]] * lanes.abs(A[feeds[i, 0]]) / rate
        size[feeds[i, 1]] = lanes.maximum(size[feeds[i, 1]], fed)

"""The exact curves of every subject and parameter set, following the events."""

from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.compiler.kernel import START as INITIAL_VALUES
from odecomp.data.events.kinds import BOLUS, CYCLE, INFUSE, INPUT, REPEAT, START
from odecomp.numerics import lanes
from odecomp.numerics.jit import entry, inner
from odecomp.smoothing.kernels.interval import Stretch, Work
from odecomp.smoothing.kernels.program import load_slots, set_time
from odecomp.smoothing.kernels.stretch import Pace, Reading, advance

_STEADY_ROUNDS = 30


class History(NamedTuple):
    """`Events` with `value` as (event, group or 1, lane), and the pieces of the inputs."""

    subject: Ints
    first: Ints
    kind: Ints
    time: Floats
    order: Ints
    target: Ints
    value: Floats
    piece_time: Floats
    piece_value: Floats
    piece_slope: Floats


def work_cells(program: Any, scheme: Any, slots: int) -> int:
    d, degree = program.states, len(scheme.nodes)
    shared = program.slots_at + slots + scheme.size + 2 * program.inputs + degree
    return int(shared + d * (degree + d + 11))


@entry
def trace(
    program: Any,
    scheme: Any,
    accuracy: Any,
    history: Any,
    moments: Any,
    segments: Any,
    slots: Any,
    memory: Any,
    curves: Any,
    knots: Any,
) -> tuple[int, int]:
    """Fill `curves`, as (group, moment, state, lane), for the listed segments.

    Returns the number of knots, and the most intervals that any segment tried.
    """
    d, degree = program.states, len(scheme.nodes)
    r = lanes.cells(memory)
    x = r + (program.slots_at + slots.shape[2] + scheme.size)
    inputs = x + d * (6 + degree)
    work = Work(
        r, x + -scheme.size, x, x + d, x + 2 * d, x + 3 * d, x + 4 * d, x + 5 * d, x + 6 * d,
        inputs, inputs + program.inputs, inputs + 2 * program.inputs,
    )  # fmt: skip
    aside = work.spare + degree
    for i in range(len(scheme.constants)):
        work.memory[i] = scheme.constants[i]
    values = lanes.cells(history.value)
    recorded, most_tried = 0, 0

    for task in range(len(segments) * slots.shape[1]):
        segment, group = segments[task // slots.shape[1]], task % slots.shape[1]
        column = group if history.time.shape[1] > 1 else 0
        value_column = group if history.value.shape[1] > 1 else 0
        load_slots(program, slots, history.subject[segment], group, r)
        target_curves = lanes.cells(curves) + group * curves.shape[1] * d
        e, last = history.first[segment], history.first[segment + 1] - 1
        moment, clock = moments.first[segment], history.time[e, column]
        span = history.time[last, column] - clock + 1e-300
        pace = Pace(0.0, 0.0, 0, recorded)
        input_time, sloped, cycle, runs = clock, False, -1, 0
        while e <= last:
            kind, time = history.kind[e, column], history.time[e, column]
            target = history.target[e, column]
            value = values[e * history.value.shape[1] + value_column]
            stop = moment
            while cycle < 0 and kind != START and stop < moments.first[segment + 1]:
                tied = moments.time[stop] == time and moments.order[stop] < history.order[e, column]
                if not (moments.time[stop] < time or tied or e == last):
                    break
                stop += 1
            if time > clock or stop > moment:
                held = cycle >= 0
                start = history.time[cycle, column] if held else clock
                stretch = Stretch(start, time - clock, 1.0 - held, input_time, sloped)
                reach = max(span, time - start)
                reading = Reading(moments.time, moment, stop, target_curves, knots, segment, reach)
                pace = advance(program, scheme, accuracy, work, stretch, reading, pace)
            moment, clock = stop, time

            if kind == START:
                target = np.int64(_first_piece(history, e, last, column))
            if kind == INPUT or (kind == START and target >= 0):
                input_time, sloped = history.piece_time[target], False
                for m in range(program.inputs):
                    work.input_value[m] = r[1 + d + m] = history.piece_value[target, m]
                    work.input_slope[m] = history.piece_slope[target, m]
                    sloped |= history.piece_slope[target, m] != 0.0
            if kind in (START, CYCLE):
                set_time(program, r, time)
                lanes.call(program.address, INITIAL_VALUES, r)
                for k in range(d):
                    aside[k], aside[d + k] = x[k], work.infusion[k]
                    x[k] = aside[2 * d + k] = r[program.outputs_at + k]
                    work.infusion[k] = 0.0
                    if kind == START:
                        work.peak[k] = work.size[k] = 0.0
                cycle, runs = e if kind == CYCLE else -1, 0
            elif kind == BOLUS:
                x[target] += value
            elif kind == INFUSE:
                # Rates that cancel leave rounding error, which must not go on feeding the state.
                rate = work.infusion[target] + value
                work.infusion[target] = rate * (lanes.abs(rate) > 1e-12 * lanes.abs(value))
            elif kind == REPEAT:
                clock = history.time[cycle, column]
                runs = _seek_steady(
                    d, work, accuracy, aside + 2 * d, np.int64(runs), program.linear
                )
                for k in range(d):
                    work.infusion[k] = 0.0
                    if runs < 0 and target == 2:
                        x[k] += aside[k]
                        work.infusion[k] = aside[d + k]
                e, cycle = (e, -1) if runs < 0 else (cycle, cycle)
            x[0] += 0.0 * value  # a dose that cannot be given is NaN, and spoils its lane
            if kind in (BOLUS, INFUSE, REPEAT):
                pace = Pace(0.0, pace.opening, pace.tried, pace.recorded)
            e += 1
        recorded, most_tried = pace.recorded, max(most_tried, pace.tried)
    return recorded, most_tried


@inner
def _first_piece(history: Any, start: int, last: int, column: int) -> int:
    for e in range(start, last):
        if history.kind[e, column] == INPUT:
            return history.target[e, column]
    return -1


@inner
def _seek_steady(d: int, work: Any, accuracy: Any, cells: Any, runs: int, linear: bool) -> int:
    """One period has run. Set the next run's start and count it, or return -1 when steady.

    This is Newton's method on the period's map P. A round is one run from the guess and one with
    each state nudged, which gives I - P'. A linear model needs one round.
    """
    guess, image, nudge, matrix = cells, cells + d, cells + 2 * d, cells + 3 * d
    x, turn = work.x, runs % (d + 1)
    for k in range(d):
        if turn == 0:
            image[k] = x[k]
            size = lanes.maximum(lanes.maximum(lanes.abs(x[k]), work.size[k]), 1e-100)
            nudge[k] = size * (1.0 if linear else 1e-3)
        else:
            # In units of the nudges, so that a pivot is a pure number.
            matrix[k * d + turn - 1] = (k == turn - 1) - (x[k] - image[k]) / nudge[k]
    if turn < d:
        for k in range(d):
            x[k] = guess[k]
        x[turn] += nudge[turn]
        return runs + 1

    for k in range(d):
        x[k] = (image[k] - guess[k]) / nudge[k]
    for k in range(d):
        # A state that only accumulates has no steady level, and keeps its initial value.
        pivot = matrix[k * d + k]
        matrix[k * d + k] = lanes.where(lanes.abs(pivot) < 1e-8, 0.0, 1.0 / pivot)
        for i in range(k + 1, d):
            multiple = matrix[i * d + k] * matrix[k * d + k]
            x[i] -= multiple * x[k]
            for j in range(k + 1, d):
                matrix[i * d + j] -= multiple * matrix[k * d + j]
    change = lanes.full(0.0)
    for k in range(d - 1, -1, -1):
        for j in range(k + 1, d):
            x[k] -= matrix[k * d + j] * x[j]
        x[k] *= matrix[k * d + k]
        change = lanes.maximum(change, lanes.abs(x[k]))
    unsettled = 1e-3 * change > (1e300 if linear else min(accuracy.tolerance, 1e-4))
    given_up = runs >= _STEADY_ROUNDS * (d + 1)
    for k in range(d):
        x[k] = guess[k] = lanes.where(unsettled * given_up, np.nan, guess[k] + x[k] * nudge[k])
    return -1 if given_up or lanes.largest(unsettled) == 0.0 else runs + 1

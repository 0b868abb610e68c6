"""The event loop: the curves of every subject and parameter set, following the events."""

from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.compiler.kernel import START as INITIAL_VALUES
from odecomp.data.events.kinds import BOLUS, CYCLE, INFUSE, INPUT, REPEAT, START
from odecomp.numerics import lanes
from odecomp.numerics.jit import entry, inner
from odecomp.solver.program import load_slots, set_time
from odecomp.solver.radau import Span, Work
from odecomp.solver.steady_state import seek_steady_state, steady_cells
from odecomp.solver.step_control import Pace, Reading, advance


class History(NamedTuple):
    """`Events` with `value` and `delay` as (event, group or 1, lane), and the inputs' pieces."""

    subject: Ints
    first: Ints
    kind: Ints
    time: Floats
    order: Ints
    target: Ints
    value: Floats
    delay: Floats
    piece_time: Floats
    piece_value: Floats
    piece_slope: Floats


def work_cells(program: Any, scheme: Any, slots: int) -> int:
    d, degree = program.states, len(scheme.nodes)
    shared = program.slots_at + slots + scheme.size + 2 * program.inputs + degree
    return int(shared + d * (degree + 8) + steady_cells(d))


@entry
def follow_events(
    program: Any,
    scheme: Any,
    accuracy: Any,
    history: Any,
    times: Any,
    segments: Any,
    slots: Any,
    memory: Any,
    curves: Any,
    knots: Any,
) -> tuple[int, int, int]:
    """Fill `curves`, as (group, output, state, lane), for the listed segments.

    Returns the number of knots, and the intervals tried: by any one segment, and in all.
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
    values, delays = lanes.cells(history.value), lanes.cells(history.delay)
    recorded, most_tried, all_tried, delayed = 0, 0, 0, len(history.delay) > 0

    for task in range(len(segments) * slots.shape[1]):
        segment, group = segments[task // slots.shape[1]], task % slots.shape[1]
        column = group if history.time.shape[1] > 1 else 0
        value_column = group if history.value.shape[1] > 1 else 0
        target_curves = lanes.cells(curves) + group * curves.shape[1] * d
        if group > 0 and _repeats_last(program, slots, history.subject[segment], group):
            for i in range(times.first[segment] * d, times.first[segment + 1] * d):
                target_curves[i] = lanes.first(target_curves[i - curves.shape[1] * d])
            continue
        load_slots(program, slots, history.subject[segment], group, r)
        e, last = history.first[segment], history.first[segment + 1] - 1
        output, clock = times.first[segment], history.time[e, column]
        duration = history.time[last, column] - clock + 1e-300
        budget = accuracy.budget + min(accuracy.budget, 100) * (last + 1 - e)
        pace = Pace(0.0, 0.0, 0, budget, recorded)
        input_time, sloped, cycle, runs = clock, False, -1, 0
        late = cycle_late = lanes.full(0.0)
        while e <= last:
            kind, time = history.kind[e, column], history.time[e, column]
            target = history.target[e, column]
            value = values[e * history.value.shape[1] + value_column]
            delay = delays[e * history.delay.shape[1] + column] if delayed else late
            stop = output
            while cycle < 0 and kind != START and stop < times.first[segment + 1]:
                tied = times.time[stop] == time and times.order[stop] < history.order[e, column]
                if not (times.time[stop] < time or tied or e == last):
                    break
                stop += 1
            if time > clock or stop > output or (delayed and kind != START):
                held = cycle >= 0
                start = history.time[cycle, column] if held else clock
                span = Span(
                    start, time - clock, 1.0 - held, cycle_late if held else late, delay - late,
                    input_time, sloped,
                )  # fmt: skip
                reach = max(duration, time - start)
                reading = Reading(times.time, output, stop, target_curves, knots, segment, reach)
                pace = advance(program, scheme, accuracy, work, span, reading, pace)
            output, clock, late = stop, time, delay

            if kind == START:
                target = np.int64(_first_piece(history, e, last, column))
            if kind == INPUT or (kind == START and target >= 0):
                input_time, sloped = history.piece_time[target], False
                for m in range(program.inputs):
                    work.input_value[m] = r[1 + d + m] = history.piece_value[target, m]
                    work.input_slope[m] = history.piece_slope[target, m]
                    sloped |= history.piece_slope[target, m] != 0.0
            if kind in (START, CYCLE):
                set_time(program, r, time, late)
                lanes.call(program.address, INITIAL_VALUES, r)
                for k in range(d):
                    aside[k], aside[d + k] = x[k], work.infusion[k]
                    x[k] = aside[2 * d + k] = r[program.outputs_at + k]
                    work.infusion[k] = 0.0
                    if kind == START:
                        work.peak[k] = work.size[k] = 0.0
                cycle, runs, cycle_late = e if kind == CYCLE else -1, 0, late
            elif kind == BOLUS:
                x[target] += value
            elif kind == INFUSE:
                # Rates that cancel leave rounding error, which must not go on feeding the state.
                rate = work.infusion[target] + value
                work.infusion[target] = rate * (lanes.abs(rate) > 1e-12 * lanes.abs(value))
            elif kind == REPEAT:
                clock, late = history.time[cycle, column], cycle_late
                runs = seek_steady_state(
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
                pace = Pace(0.0, pace.opening, pace.tried, pace.budget, pace.recorded)
            e += 1
        recorded, most_tried = pace.recorded, max(most_tried, pace.tried)
        all_tried += pace.tried
    return recorded, most_tried, all_tried


@inner
def _repeats_last(program: Any, slots: Any, subject: int, group: int) -> bool:
    """Whether every lane has the curves of the first lane of the group before."""
    count = slots.shape[2]
    own = (
        lanes.cells(slots)
        + ((subject if slots.shape[0] > 1 else 0) * slots.shape[1] + group) * count
    )
    for i in program.driving:
        if lanes.largest(1.0 - (own[i] == lanes.first(own[i - count]))) > 0.0:
            return False
    return True


@inner
def _first_piece(history: Any, start: int, last: int, column: int) -> int:
    for e in range(start, last):
        if history.kind[e, column] == INPUT:
            return history.target[e, column]
    return -1

"""The likelihood of the measurements, given curves."""

from typing import Any

from odecomp.compiler.densities import CELLS
from odecomp.compiler.kernel import OBSERVE
from odecomp.likelihood.density import forget_scales, terms
from odecomp.numerics import lanes
from odecomp.numerics.jit import entry
from odecomp.solver.program import load_slots, set_output_time

#: What `details` holds for each row.
DETAILS = LOG_DENSITY, LOCATION, SCALE, BY_LOCATION, BY_SCALE, ON_LOCATION, ON_SCALE = range(7)


def work_cells(program: Any, slots: int) -> int:
    return int(program.slots_at + slots + CELLS * len(program.densities))


@entry
def observe(
    program: Any,
    times: Any,
    rows: Any,
    subject_of: Any,
    segments: Any,
    slots: Any,
    curves: Any,
    memory: Any,
    totals: Any,
    details: Any,
) -> None:
    """Add to `totals`, as (subject, group, lane).

    `details` is empty, or (detail, row, group, lane).
    """
    d, groups, count = program.states, slots.shape[1], len(rows.value)
    r = lanes.cells(memory)
    out, blocks = r + program.outputs_at, r + (program.slots_at + slots.shape[2])
    forget_scales(program, blocks)
    for task in range(len(segments) * groups):
        segment, group = segments[task // groups], task % groups
        load_slots(program, slots, subject_of[segment], group, r)
        x = lanes.cells(curves) + group * curves.shape[1] * d
        total = lanes.full(0.0)
        for i in range(times.first[segment], times.first[segment + 1]):
            if program.inputs > 0 or len(program.functions) > 0:
                set_output_time(program, r, times, i)
            r[0] = times.time[i]
            for k in range(d):
                r[1 + k] = x[i * d + k]
            lanes.call(program.address, OBSERVE + 2 * rows.observation[i], r)
            row = terms(program, rows, i, out, blocks, details.size > 0)
            total += row[0]
            if details.size > 0:
                at, stride = lanes.cells(details) + (i * groups + group), count * groups
                at[LOG_DENSITY * stride] = row[0]
                at[LOCATION * stride], at[SCALE * stride] = out[0], out[1]
                for term in range(4):
                    at[(BY_LOCATION + term) * stride] = row[1 + term]
        lanes.cells(totals)[subject_of[segment] * groups + group] += total

"""The likelihood of the measurements, given curves."""

from typing import Any

import numpy as np

from odecomp.compiler.kernel import OBSERVE
from odecomp.numerics import lanes
from odecomp.numerics.jit import entry
from odecomp.smoothing.kernels.density import terms
from odecomp.smoothing.kernels.program import load_slots, set_moment

#: What `details` holds for each row.
DETAILS = LOG_DENSITY, LOCATION, SCALE, BY_LOCATION, BY_SCALE, ON_LOCATION, ON_SCALE = range(7)


def work_cells(program: Any, slots: int, observations: int) -> int:
    return int(program.slots_at + slots + 2 * observations)


@entry
def observe(
    program: Any,
    moments: Any,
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
    out, seen = r + program.outputs_at, r + (program.slots_at + slots.shape[2])
    for i in range(len(memory) - program.slots_at - slots.shape[2]):
        seen[i] = np.nan
    for task in range(len(segments) * groups):
        segment, group = segments[task // groups], task % groups
        load_slots(program, slots, subject_of[segment], group, r)
        x = lanes.cells(curves) + group * curves.shape[1] * d
        total = lanes.full(0.0)
        for i in range(moments.first[segment], moments.first[segment + 1]):
            if program.inputs > 0 or len(program.functions) > 0:
                set_moment(program, r, moments, i)
            r[0] = moments.time[i]
            for k in range(d):
                r[1 + k] = x[i * d + k]
            lanes.call(program.address, OBSERVE + 2 * rows.observation[i], r)
            location, scale = out[0], out[1]

            # A logarithm costs more than all the rest, and most scales stay the same.
            last = seen + 2 * rows.observation[i]
            if lanes.largest(1.0 - (scale == last[0])) > 0.0:
                last[0], last[1] = scale, lanes.log(scale)
            row = terms(rows, i, location, scale, last[1])
            total += row.log_density
            if details.size > 0:
                at, stride = lanes.cells(details) + (i * groups + group), count * groups
                at[LOG_DENSITY * stride] = row.log_density
                at[LOCATION * stride], at[SCALE * stride] = location, scale
                at[BY_LOCATION * stride], at[BY_SCALE * stride] = row.by_location, row.by_scale
                at[ON_LOCATION * stride], at[ON_SCALE * stride] = row.on_location, row.on_scale
        lanes.cells(totals)[subject_of[segment] * groups + group] += total

"""How the generic loops reach a model's own kernel."""

from typing import Any, NamedTuple

from odecomp.arrays import Floats, Ints
from odecomp.numerics import lanes
from odecomp.numerics.jit import inner


class Program(NamedTuple):
    """The kernel's address and the layout of its cells (see `odecomp.compiler.kernel`)."""

    address: int
    states: int
    inputs: int
    outputs_at: int
    slots_at: int
    linear: bool
    timed: bool
    #: (equation, state) of each nonzero entry of A.
    entries: Ints
    #: Each unknown function as a piecewise polynomial: its start, its pieces' width, their number,
    #: their order, and the cell of its first coefficient.
    functions: Floats
    #: The slots on which the curves depend.
    driving: Ints
    #: For each observation, the address of its family's density (see `compiler.densities`).
    densities: Ints


class OutputTimes(NamedTuple):
    """Where curves are read. Segment i has the times first[i]:first[i + 1]."""

    first: Ints
    time: Floats
    order: Ints
    inputs: Floats


@inner
def load_slots(program: Any, slots: Any, subject: int, group: int, r: Any) -> None:
    """Copy in a subject's parameters from `slots`, as (subject or 1, group, slot, lane)."""
    count = slots.shape[2]
    row = subject if slots.shape[0] > 1 else 0
    source = lanes.cells(slots) + (row * slots.shape[1] + group) * count
    for i in range(count):
        r[program.slots_at + i] = source[i]


@inner
def set_time(program: Any, r: Any, time: float, delay: Any) -> None:
    """Set `t` to a hair's `delay` after `time`, and each unknown function to its value there.

    A function keeps its end values beyond its range.
    """
    r[0] = time + delay
    table = program.functions
    for f in range(table.shape[0]):
        position = min(max((time - table[f, 0]) / table[f, 1], 0.0), table[f, 2])
        piece, order = int(min(position, table[f, 2] - 1.0)), int(table[f, 3])
        coefficients = r + (int(table[f, 4]) + piece * order)
        within, value = position - piece + delay / table[f, 1], lanes.full(0.0)
        for power in range(order - 1, -1, -1):
            value = value * within + coefficients[power]
        r[1 + program.states + program.inputs + f] = value


@inner
def set_output_time(program: Any, r: Any, times: Any, i: int) -> None:
    set_time(program, r, times.time[i], lanes.full(0.0))
    for m in range(program.inputs):
        r[1 + program.states + m] = times.inputs[i, m]

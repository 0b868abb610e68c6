"""One step of Radau IIA: the spline that obeys the ODE on one knot interval.

As the adhesion grows, the penalty becomes a constraint: the ODE's residual is zero at every
quadrature node. With as many nodes as coefficients the banded system is block bidiagonal, and is
solved from left to right. So rounding is never amplified by growth, and each knot can be placed
where the last interval's error says.
"""

from typing import Any, NamedTuple

from odecomp.arrays import Floats, Ints
from odecomp.compiler.kernel import DYNAMICS, HOLD
from odecomp.numerics import lanes
from odecomp.numerics.elimination import run_plan
from odecomp.numerics.jit import inner
from odecomp.solver.program import set_time

HOPELESS = 1e30
_NEWTON_STEPS = 9


class Accuracy(NamedTuple):
    """A state may err by `tolerance` times (its value + its floor times its size)."""

    tolerance: float
    #: The same for the Newton iteration of a nonlinear model.
    newton_tolerance: float
    floors: Floats
    #: Rows of (entry, its equation, its state, their two diagonal entries, the reverse entry), with
    #: -1 for none and upstream first, for the couplings from which a state's size is foreseen.
    feeds: Ints
    #: The longest interval, as a fraction of the segment.
    longest: float
    #: Intervals that one segment may try, and up to 100 more for each event.
    budget: int
    #: Treat every right-hand side as zero, which leaves initial values and doses.
    doses_only: bool


class Work(NamedTuple):
    """Cells: the kernel's, the scheme's, and then some for each state or input."""

    r: Any
    memory: Any
    x: Any
    infusion: Any
    peak: Any
    size: Any
    slope: Any
    allowance: Any
    rise: Any
    input_value: Any
    input_slope: Any
    spare: Any


class Span(NamedTuple):
    """Time between two events. Within a steady state's period the clock does not run."""

    start: float
    length: float
    running: float
    #: In each lane, how much later it starts and how much longer it lasts. The lanes then put their
    #: knots at the same fractions of it, even though their events are a hair apart.
    delay: Any
    excess: Any
    #: When the inputs had the values `input_value`, and whether any has a slope.
    input_time: float
    sloped: bool


@inner
def enter(program: Any, work: Any, span: Any, elapsed: float) -> None:
    """Set time, inputs and functions, a hair inside the span so as to miss jumps at its ends."""
    hair = min(1e-13 * span.length + 1e-15 * abs(span.start), 0.5 * span.length)
    inside = min(max(elapsed, hair), span.length - hair)
    share = inside / span.length if span.length > 0.0 else 0.5
    time = span.start + span.running * inside
    set_time(program, work.r, time, span.delay + span.running * share * span.excess)
    if span.sloped or elapsed == 0.0:
        for m in range(program.inputs):
            change = work.input_slope[m] * (work.r[0] - span.input_time)
            work.r[1 + program.states + m] = work.input_value[m] + change
        lanes.call(program.address, HOLD, work.r)


@inner
def radau_step(
    program: Any, scheme: Any, accuracy: Any, work: Any, span: Any, elapsed: float, width: float
) -> Any:
    """Fill `work.rise`, and return each lane's error as a multiple of what is allowed.

    The kernel's outputs must be those at the interval's left end.
    """
    d, degree, count = program.states, len(scheme.nodes), len(program.entries)
    out, vector = work.r + program.outputs_at, work.memory + scheme.vector
    changing = program.timed or span.sloped
    h = width + (width / span.length) * span.excess
    strength = 0.0 * h if accuracy.doses_only else h
    for i in range(d * degree):
        work.rise[i] = 0.0
    unsettled, last_change, refactor = lanes.full(0.0), lanes.full(0.0), True

    for iteration in range(_NEWTON_STEPS):
        for node in range(degree):
            if changing:
                enter(program, work, span, elapsed + width * scheme.nodes[node])
            if changing or iteration > 0:
                for k in range(d):
                    work.r[1 + k] = work.x[k] + work.rise[k * degree + node]
                lanes.call(program.address, DYNAMICS, work.r)
            for k in range(d):
                value = h * work.infusion[k]
                if not accuracy.doses_only:
                    value += h * out[k]
                if iteration > 0:
                    for j in range(degree):
                        value -= scheme.derivative[node, j] * work.rise[k * degree + j]
                vector[k * degree + node] = value
            if refactor:
                for e in range(count):
                    # An infinite slope, as of a square root at 0, only costs Newton some steps.
                    a = lanes.where(lanes.abs(out[d + e]) < 1e100, out[d + e], 0.0)
                    work.memory[scheme.jacobian + node * count + e] = -strength * a
        if scheme.address:
            for task in range(0 if refactor else 1, 2):
                lanes.call(scheme.address, task, work.memory)
        else:
            first = 1 if refactor else scheme.solving
            run_plan(scheme.steps, scheme.pairs, first, len(scheme.steps), work.memory)

        change = lanes.full(0.0)
        for k in range(d):
            step, reach = lanes.full(0.0), lanes.abs(work.x[k])
            for i in range(k * degree, (k + 1) * degree):
                work.rise[i] += vector[i]
                step = lanes.maximum(lanes.abs(vector[i]), step)
                reach = lanes.maximum(lanes.abs(work.x[k] + work.rise[i]), reach)
            work.allowance[k] = 1.0 / (reach + accuracy.floors[k] * work.size[k] + 1e-290)
            change = lanes.maximum(change, lanes.minimum(step * work.allowance[k], 1.0))
        if program.linear or accuracy.doses_only:
            break
        ratio = lanes.minimum(change / (last_change + 1e-300), 1.0)
        unsettled = change * ratio > accuracy.newton_tolerance
        if lanes.largest(unsettled) == 0.0:
            break
        if iteration > 2 and lanes.largest(unsettled * ratio) == 1.0:
            break
        refactor = iteration == 0 or lanes.largest(unsettled * ratio) > 0.1
        last_change = change

    error = lanes.full(0.0)
    for k in range(d):
        residual = -h * work.slope[k]
        for j in range(degree):
            residual += scheme.monomials[0, j] * work.rise[k * degree + j]
        error += (residual * work.allowance[k]) ** 2
    error = lanes.sqrt(error) * (scheme.error_constant / accuracy.tolerance)
    error = lanes.where((error < HOPELESS) * (1.0 - unsettled), error, HOPELESS)
    return lanes.where(work.x[0] == work.x[0], error, 0.0)

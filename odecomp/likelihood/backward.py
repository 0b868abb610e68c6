"""The backward pass of the adjoint equation, by Radau collocation."""

from typing import Any

from odecomp.compiler.kernel import DYNAMICS, HOLD, OBSERVE
from odecomp.numerics import lanes
from odecomp.numerics.elimination import run_plan
from odecomp.numerics.jit import entry
from odecomp.solver.program import load_slots, set_output_time


def work_cells(program: Any, scheme: Any, slots: int, groups: int) -> int:
    return int(program.slots_at + slots + scheme.size + groups * program.states)


@entry
def backward(
    program: Any,
    scheme: Any,
    path: Any,
    times: Any,
    observation: Any,
    subject_of: Any,
    slots: Any,
    pulls: Any,
    memory: Any,
    totals: Any,
) -> None:
    """Add the weighted integrals of the squared adjoints to `totals`.

    `path` is an `adjoint.Path`, and `scheme` is for the transposed Jacobian. `pulls` is
    (row, group, lane), and `totals` (subject, state, group, lane).
    """
    d, degree, count = program.states, len(scheme.nodes), len(program.entries)
    groups, r = pulls.shape[1], lanes.cells(memory)
    out, work = r + program.outputs_at, r + (program.slots_at + slots.shape[2])
    stages, adjoint = work + scheme.vector, work + scheme.size
    for i in range(len(scheme.constants)):
        work[i] = scheme.constants[i]
    for segment in range(len(subject_of)):
        load_slots(program, slots, subject_of[segment], 0, r)
        total = lanes.cells(totals) + subject_of[segment] * d * groups
        for i in range(groups * d):
            adjoint[i] = 0.0
        row = times.first[segment + 1] - 1
        for last in range(path.nodes.first[segment + 1] - 1, path.nodes.first[segment], -degree):
            # A row acts at the nearest knot.
            while row >= times.first[segment] and times.time[row] > path.nodes.time[last - 1]:
                set_output_time(program, r, times, row)
                for k in range(d):
                    r[1 + k], out[2 + k] = path.at_rows[row, k], 0.0
                lanes.call(program.address, OBSERVE + 2 * observation[row] + 1, r)
                pull = lanes.cells(pulls) + row * groups
                for k in range(d):
                    if 0.0 < lanes.largest(lanes.abs(out[2 + k])) < 1e100:
                        for group in range(groups):
                            adjoint[group * d + k] += out[2 + k] * pull[group]
                row -= 1

            width = path.widths[last // degree]
            for node in range(degree):
                set_output_time(program, r, path.nodes, last - node)
                for k in range(d):
                    r[1 + k] = path.at_nodes[last - node, k]
                lanes.call(program.address, HOLD, r)
                lanes.call(program.address, DYNAMICS, r)
                for e in range(count):
                    a = lanes.where(lanes.abs(out[d + e]) < 1e50, out[d + e], 0.0)
                    work[scheme.jacobian + node * count + e] = -width * a
            run_plan(scheme.steps, scheme.pairs, 1, scheme.solving, work)

            # D (stages - start) = h A' stages, so the right-hand side is D's row sums * start.
            for group in range(groups):
                for node in range(degree):
                    rate = 0.0
                    for j in range(degree):
                        rate += scheme.derivative[node, j]
                    for k in range(d):
                        stages[k * degree + node] = rate * adjoint[group * d + k]
                run_plan(scheme.steps, scheme.pairs, scheme.solving, len(scheme.steps), work)
                for k in range(d):
                    for node in range(degree):
                        stage = stages[k * degree + node]
                        total[k * groups + group] += path.weights[last - node, k] * stage * stage
                    adjoint[group * d + k] = stages[k * degree + degree - 1]

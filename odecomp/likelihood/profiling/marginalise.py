"""The likelihood with the spline coefficients integrated out.

With M1 = R and M2 = R + B'WB, g1 the penalty's half-gradient and g2 the gradient of
log likelihood - penalty / 2, all at the coefficients c, the marginal log likelihood is
    log likelihood + (g2' M2^-1 g2 - g1' M1^-1 g1) / 2 - (log det M2 - log det M1) / 2.
That is exact at any c for a linear model with Gaussian noise, and loses no digits where both
gradients are small. For other models it is Laplace's approximation, at the c that Gauss-Newton
finds. Initial values and doses belong to the baseline, so each state's first coefficient is 0.
"""

from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.compiler.densities import CELLS
from odecomp.compiler.kernel import OBSERVE
from odecomp.likelihood.density import forget_scales, terms
from odecomp.likelihood.profiling.assemble import Basis, System, assemble
from odecomp.numerics import lanes
from odecomp.numerics.banded import band_row, cholesky, solve_lower, solve_upper
from odecomp.numerics.jit import entry, inner
from odecomp.solver.program import OutputTimes, load_slots, set_output_time

#: What `totals` holds: PROFILE is log likelihood - penalty / 2, and FREEDOM the log dets' gap.
#: When curves are drawn, JOINT is the log density of data and best curve, and DRAWN that of the
#: draw under the approximation, both less the same constant.
TOTALS = MARGINAL, PROFILE, FREEDOM, JOINT, DRAWN = range(5)

#: A step along a curved, tight equation first breaks it, and the next few mend that (Maratos's
#: effect). So many may go downhill before a lane returns: Chamberlain's watchdog technique.
_PATIENCE = 4.0


class Mesh(NamedTuple):
    """Segment i has the coefficients first[i]:first[i + 1]."""

    first: Ints
    #: For each coefficient, the first column of its row of R, counted within its segment.
    outline: Ints
    nodes: OutputTimes
    at_nodes: Basis
    at_rows: Basis


class Curves(NamedTuple):
    """Each is (group, ..., lane). `rows` and `c` come in as starts and go out as the best curve."""

    nodes: Floats
    rows: Floats
    c: Floats
    residuals: Floats
    #: Empty, or standard normal numbers like `c`, which then goes out as a posterior draw.
    noise: Floats


def work_cells(program: Any, slots: int, size: int, order: int) -> int:
    d, blocks = program.states, CELLS * len(program.densities)
    return int(program.slots_at + slots + 3 * d + blocks + size * (2 * order * d + 6))


@entry
def marginalise(
    program: Any,
    blocks: Any,
    mesh: Any,
    times: Any,
    rows: Any,
    subject_of: Any,
    segments: Any,
    slots: Any,
    gamma: Any,
    levels: Any,
    about_solution: bool,
    iterations: int,
    tolerance: float,
    curves: Any,
    memory: Any,
    totals: Any,
) -> int:
    """Add to `totals`, as (total, subject, group, lane). `gamma` is (group, state, lane).

    The steps end when one promises less than `tolerance` / 2 nats. Returns the number of rows
    that it factorised.
    """
    d, groups = program.states, slots.shape[1]
    width = mesh.at_nodes.value.shape[1] * d
    r = lanes.cells(memory)
    densities = r + (program.slots_at + slots.shape[2])
    misfit = densities + CELLS * len(program.densities)
    forget_scales(program, densities)
    factorised, patience = 0, 0.0 if program.linear else _PATIENCE
    for task in range(len(segments) * groups):
        segment, group = segments[task // groups], task % groups
        load_slots(program, slots, subject_of[segment], group, r)
        begin = mesh.first[segment]
        size = mesh.first[segment + 1] - begin
        outline = mesh.outline[begin : begin + size]
        g1 = misfit + 3 * d
        M1 = g1 + size
        g2 = M1 + size * width
        M2 = g2 + size
        best_c = M2 + size * width
        step, pivots1, pivots2 = best_c + size, best_c + 2 * size, best_c + 3 * size
        system = System(r, M1, g1, misfit)
        c = lanes.cells(curves.c) + (group * curves.c.shape[1] + begin)
        at_nodes = lanes.cells(curves.nodes) + group * len(mesh.nodes.time) * d
        residuals = lanes.cells(curves.residuals) + group * len(mesh.nodes.time) * d
        at_rows = lanes.cells(curves.rows) + group * len(times.time) * d
        best, stride = lanes.full(-np.inf), lanes.full(1.0)
        likelihood = profile = gain = room = waited = lanes.full(0.0)
        for i in range(size):  # what a lane keeps if it is undefined from the start
            best_c[i], step[i] = c[i], 0.0

        for iteration in range(iterations):
            factorised += size
            for i in range(size * (width + 1)):
                g1[i] = 0.0
            penalty = assemble(
                program, blocks, mesh.nodes, mesh.at_nodes, segment, at_nodes, about_solution,
                lanes.cells(gamma) + group * d, levels, c, system, residuals,
            )  # fmt: skip
            for i in range(size):
                g2[i] = -g1[i]
            for i in range(size * width):
                M2[i] = M1[i]
            likelihood, room = _add_data(
                program, times, rows, mesh.at_rows, segment, at_rows, c, r, densities, M2, g2
            )
            profile = likelihood - 0.5 * penalty
            cholesky(M2, width, outline, d, size, pivots2)
            gain = solve_lower(M2, width, outline, d, size, g2)
            solve_upper(M2, width, outline, d, size, g2)

            defined = (profile > -np.inf) * (gain < np.inf)
            uphill = (profile >= best - 1e-7 * (1.0 + lanes.abs(best))) * (gain < np.inf)
            waiting = (1.0 - uphill) * defined * (waited < patience) * (stride == 1.0)
            waited = (waited + 1.0) * waiting
            best = lanes.where(uphill, profile, best)
            shorter = lanes.where(waiting, stride, 0.3 * stride)
            stride = lanes.where(uphill, lanes.minimum(2.0 * stride, 1.0), shorter)
            moving = lanes.where(uphill, gain > tolerance, best > -np.inf) * (stride > 1e-4)
            last = iteration == iterations - 1 or (iteration > 0 and lanes.largest(moving) == 0.0)
            for i in range(d, size):
                best_c[i] = lanes.where(uphill, c[i], best_c[i])
                step[i] = lanes.where(uphill, g2[i], step[i])
                c[i] = lanes.where(waiting, c[i] + g2[i], best_c[i] + stride * step[i])
            if last:
                break

        cholesky(M1, width, outline, d, size, pivots1)
        gain -= solve_lower(M1, width, outline, d, size, g1)
        freedom, ratio = lanes.full(0.0), lanes.full(1.0)
        for i in range(d, size):
            ratio *= pivots2[i] / pivots1[i]
            if i % 8 == 7 or i == size - 1:
                freedom, ratio = freedom + lanes.log(ratio), lanes.full(1.0)
        total = lanes.cells(totals) + (subject_of[segment] * groups + group)
        apart = totals.shape[1] * groups
        # Far from the optimum, the gain that a linearisation promises cannot be trusted.
        trusted = gain if iterations <= 2 else lanes.minimum(gain, 1.0)
        # At absurd values the factors lose every digit, and may promise more than a perfect fit.
        absurd = (trusted > (1.0 - 1e-13) * room + 1.0) + (freedom < -1.0)
        total[MARGINAL * apart] += lanes.where(
            absurd, -np.inf, likelihood + 0.5 * (trusted - freedom)
        )
        total[PROFILE * apart] += profile
        total[FREEDOM * apart] += freedom

        if curves.noise.size > 0:
            noise = lanes.cells(curves.noise) + (group * curves.c.shape[1] + begin)
            total[JOINT * apart] += profile
            for i in range(d, size):
                total[JOINT * apart] += 0.5 * lanes.log(pivots1[i])
                total[DRAWN * apart] += 0.5 * (lanes.log(pivots2[i]) - noise[i] * noise[i])
            solve_upper(M2, width, outline, d, size, noise)
            for i in range(d, size):
                c[i] += noise[i]
        for i in range(times.first[segment], times.first[segment + 1]):
            for k in range(d):
                at_rows[i * d + k] += _spline(mesh.at_rows, i, c + k, d)
    return factorised


@inner
def _spline(basis: Any, i: int, c: Any, d: int) -> Any:
    value = lanes.full(0.0)
    for a in range(basis.value.shape[1]):
        value += basis.value[i, a] * c[(basis.lead[i] + a) * d]
    return value


@inner
def _add_data(
    program: Any,
    times: Any,
    rows: Any,
    basis: Any,
    segment: int,
    baseline: Any,
    c: Any,
    r: Any,
    densities: Any,
    band: Any,
    gradient: Any,
) -> Any:
    """Add the measurements' score and Fisher information.

    Returns their log likelihood, and twice what a curve through every row would add to it.
    """
    d, order = program.states, basis.value.shape[1]
    out = r + program.outputs_at
    location, scale = out + 2, out + (2 + d)
    total = room = lanes.full(0.0)
    for i in range(times.first[segment], times.first[segment + 1]):
        set_output_time(program, r, times, i)
        for k in range(d):
            r[1 + k] = baseline[i * d + k] + _spline(basis, i, c + k, d)
            location[k] = scale[k] = 0.0
        for task in range(2):
            lanes.call(program.address, OBSERVE + 2 * rows.observation[i] + task, r)
        row = terms(program, rows, i, out, densities, True)
        by_location, by_scale, on_location, on_scale = row[1], row[2], row[3], row[4]
        total += row[0]
        lead, follows = basis.lead[i] * d, lanes.full(0.0)
        for k in range(d):
            follows += lanes.abs(scale[k])
        room += by_location * by_location / (on_location + 1e-300)
        room += lanes.where(follows, by_scale * by_scale / (on_scale + 1e-300), 0.0)
        for k in range(d):
            if lanes.largest(lanes.abs(location[k]) + lanes.abs(scale[k])) == 0.0:
                continue
            score = by_location * location[k] + by_scale * scale[k]
            for a in range(order):
                gradient[lead + a * d + k] += basis.value[i, a] * score
            for l in range(d):
                weight = on_location * location[k] * location[l]
                weight += on_scale * scale[k] * scale[l]
                if lanes.largest(lanes.abs(weight)) == 0.0:
                    continue
                for a in range(order):
                    target = band_row(band, order * d, lead + a * d + k) + (lead + l)
                    for b in range(a + (l <= k)):
                        target[b * d] += weight * (basis.value[i, a] * basis.value[i, b])
    return total, room

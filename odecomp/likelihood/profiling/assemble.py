"""The banded penalty R, r and l, by quadrature.

The curve is x = g + B c for a known baseline g. About the current coefficients c, the ODE's
residual is linear in them, with A the Jacobian at x. Coefficients are ordered by basis function
first and state second, which makes R banded.
"""

from typing import Any, NamedTuple

from odecomp.arrays import Floats, Ints
from odecomp.compiler.kernel import DYNAMICS, HOLD
from odecomp.numerics import lanes
from odecomp.numerics.banded import band_row
from odecomp.numerics.jit import entry, inner
from odecomp.solver.program import load_slots, set_output_time


class Basis(NamedTuple):
    """At each of some moments, the functions lead, lead + 1, ... of its segment's basis."""

    lead: Ints
    value: Floats
    slope: Floats
    weight: Floats


class Blocks(NamedTuple):
    """The blocks of R that are not structurally zero."""

    #: (state k, state l, the entry a_kl or -1, the entry a_lk or -1, end of its products).
    couples: Ints
    #: (equation j, entry a_jk, entry a_jl).
    products: Ints


class System(NamedTuple):
    """Cells for one segment: the kernel's, then R's band, R c + r, and three values a state."""

    r: Any
    band: Any
    gradient: Any
    misfit: Any


@inner
def assemble(
    program: Any,
    blocks: Any,
    nodes: Any,
    basis: Any,
    segment: int,
    baseline: Any,
    about_solution: bool,
    adhesion: Any,
    levels: Any,
    c: Any,
    system: Any,
    residuals: Any,
) -> Any:
    """Add to the band and gradient, and return the penalty at `c`.

    If `about_solution`, the baseline solves the ODE. If not, it is initial values and doses.
    Where a state's baseline is beyond its level, its slack grows in proportion.
    `residuals` receives the ODE's residuals, weighted so that their squares sum to the penalty.
    """
    d, order = program.states, basis.value.shape[1]
    r, band, gradient, misfit = system
    gamma = misfit + 2 * d
    f, A = r + program.outputs_at, r + (program.outputs_at + d)
    penalty = lanes.full(0.0)
    for q in range(nodes.first[segment], nodes.first[segment + 1]):
        lead, weight = basis.lead[q] * d, basis.weight[q]
        set_output_time(program, r, nodes, q)
        if program.inputs > 0 or q == nodes.first[segment]:
            lanes.call(program.address, HOLD, r)
        for k in range(d):
            r[1 + k], misfit[k] = baseline[q * d + k], 0.0
            gamma[k] = adhesion[k] / lanes.maximum((r[1 + k] / levels[k]) ** 2, 1.0)
        if about_solution:
            lanes.call(program.address, DYNAMICS, r)
            for k in range(d):
                misfit[k] = f[k]
        for k in range(d):
            value = slope = lanes.full(0.0)
            for a in range(order):
                value += basis.value[q, a] * c[lead + a * d + k]
                slope += basis.slope[q, a] * c[lead + a * d + k]
            r[1 + k] += value
            misfit[d + k] = slope
        lanes.call(program.address, DYNAMICS, r)

        for k in range(d):
            residual = (misfit[k] - f[k]) + misfit[d + k]
            residuals[q * d + k] = residual * lanes.sqrt(weight * gamma[k])
            misfit[k], misfit[d + k] = weight * gamma[k] * residual, 0.0
            penalty += misfit[k] * residual
        for e in range(len(program.entries)):
            A[e] = lanes.where(lanes.abs(A[e]) < 1e50, A[e], 0.0)
            misfit[d + program.entries[e, 1]] += A[e] * misfit[program.entries[e, 0]]
        for k in range(d):
            for a in range(order):
                pull = basis.slope[q, a] * misfit[k] - basis.value[q, a] * misfit[d + k]
                gradient[lead + a * d + k] += pull

        product = 0
        for i in range(len(blocks.couples)):
            k, l = blocks.couples[i, 0], blocks.couples[i, 1]
            w11 = w10 = w01 = w00 = lanes.full(0.0)
            if k == l:
                w11 = weight * gamma[k]
            if blocks.couples[i, 2] >= 0:
                w10 = -weight * gamma[k] * A[blocks.couples[i, 2]]
            if blocks.couples[i, 3] >= 0:
                w01 = -weight * gamma[l] * A[blocks.couples[i, 3]]
            while product < blocks.couples[i, 4]:
                both = A[blocks.products[product, 1]] * A[blocks.products[product, 2]]
                w00 += weight * gamma[blocks.products[product, 0]] * both
                product += 1
            for a in range(order):
                on_slope = w11 * basis.slope[q, a] + w01 * basis.value[q, a]
                on_value = w10 * basis.slope[q, a] + w00 * basis.value[q, a]
                row = band_row(band, order * d, lead + a * d + k) + (lead + l)
                for b in range(a + (l <= k)):
                    row[b * d] += on_slope * basis.slope[q, b] + on_value * basis.value[q, b]
    return penalty


@entry
def assemble_alone(
    program: Any,
    blocks: Any,
    nodes: Any,
    basis: Any,
    slots: Any,
    gamma: Any,
    levels: Any,
    c: Any,
    memory: Any,
    band: Any,
    gradient: Any,
    scratch: Any,
) -> float:
    """`assemble` for one segment with no baseline. `scratch` is (2, node, state, lane) zeros."""
    r, zeros = lanes.cells(memory), lanes.cells(scratch)
    load_slots(program, slots, 0, 0, r)
    misfit = r + (program.slots_at + slots.shape[2])
    system = System(r, lanes.cells(band), lanes.cells(gradient), misfit)
    residuals = zeros + len(nodes.time) * program.states
    return lanes.largest(
        assemble(
            program, blocks, nodes, basis, 0, zeros, False,
            lanes.cells(gamma), levels, lanes.cells(c), system, residuals,
        )
    )  # fmt: skip

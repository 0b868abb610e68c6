"""A result's curves at any times, given its numerics."""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import Dataset
from odecomp.language.model import Model
from odecomp.likelihood.loosening import with_slack
from odecomp.likelihood.numerics import Numerics, exact_likelihood
from odecomp.likelihood.profiling.mesh import keys
from odecomp.numerics.batches import length, parts
from odecomp.numerics.lanes import WIDTH
from odecomp.solver.batch import Values, columns
from odecomp.solver.solver import output_times

_MOST_CELLS = 200_000


def states_at(
    model: Model,
    dataset: Dataset,
    numerics: Numerics,
    values: Values,
    size: int,
    rng: np.random.Generator | None = None,
) -> Floats:
    """The states at `dataset.requested`, as (row, state, batch).

    Where an equation has slack, these are the likeliest curves given `dataset.observed`, or with
    an `rng` random draws.
    """
    if numerics.knots is not None:
        numerics = replace(numerics, knots=_extended(numerics.knots, dataset.segments.end.max()))
    likelihood = with_slack(exact_likelihood(model, dataset, numerics), numerics, values)
    solver, slack, rows = likelihood.solver, likelihood.slack, dataset.requested
    times, d = output_times(rows, len(solver.segments)), len(model.states)
    if slack:
        basis = slack.splines.basis(keys(rows.segment, rows.time))
        lead = basis.lead + slack.mesh.first[rows.segment] // d
    states = np.empty((len(rows.time), d, size))
    each = likelihood.cells_a_set * max(len(rows.time) * d / likelihood.cells, 1)
    for part in parts(size, each, _MOST_CELLS, WIDTH):
        some, count = columns(values, part), length(part)
        batch = solver.batch(some, count)
        solved = solver.solve(
            batch, times, likelihood.resolution, None, not numerics.about_solution
        )
        states[..., part] = batch.from_lanes(np.moveaxis(solved.curves, 0, 2))
        if slack:
            c = likelihood.evaluate(some, count, rng=rng).profile.coefficients.reshape(-1, d, count)
            for a, weight in enumerate(basis.value.T):
                states[..., part] += weight[:, None, None] * c[lead + a]
    return states


def _extended(knots: tuple[float, ...], end: float) -> tuple[float, ...]:
    """The user's knots, carried on at their last spacing to reach a later prediction."""
    count = min(int(np.ceil((end - knots[-1]) / (knots[-1] - knots[-2]) - 1e-9)), 100_000)
    return (*knots, *np.linspace(knots[-1], end, count + 1)[1:].tolist()) if count > 0 else knots

"""Giving a likelihood slack: where its splines get their knots."""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import Timeline
from odecomp.data.events.kinds import BOLUS, BREAK, CYCLE, INFUSE, INPUT
from odecomp.likelihood.condensing import condensed
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.numerics import Numerics
from odecomp.likelihood.observations import Observations, observations_of
from odecomp.likelihood.profiling.marginalise import work_cells
from odecomp.likelihood.profiling.mesh import Keys, build_mesh, keys, smooth_splines, tied_splines
from odecomp.likelihood.profiling.slack import Slack
from odecomp.numerics.splines import DEFAULT_ORDER
from odecomp.solver.batch import Values, columns
from odecomp.solver.solver import RadauSolver, Resolution

ROUGH = Resolution(1e-3)
ROUGH_ORDER = 3
#: Rough slack stops within 0.03 standard deviations of its best curve.
_ROUGH_GAIN = 1e-3
_FEWEST_KINKS, _MOST_KINKS = 50, 3000
#: About a gigabyte.
_MOST_CELLS = 16_000_000


def has_closed_form(likelihood: Likelihood) -> bool:
    """Whether the papers' closed form holds: given knots, a linear model and fixed doses."""
    solver = likelihood.solver
    if solver.knots is None or solver.timeline.moves or solver.dataset.doses.steady.any():
        return False
    return solver.kernel.linear and solver.kernel.gaussian


def has_room(likelihood: Likelihood) -> bool:
    """Whether slack fits in memory. Its bands grow with the square of the number of states."""
    program, rows = likelihood.solver.program, np.diff(likelihood.observations.times.first).max()
    size = np.clip(rows, _FEWEST_KINKS, _MOST_KINKS) * (ROUGH_ORDER - 1) * program.states
    return work_cells(program, 0, size, ROUGH_ORDER) < _MOST_CELLS


def with_slack(likelihood: Likelihood, numerics: Numerics, reference: Values) -> Likelihood:
    """Chosen knots are those of the exact curves at `reference`, and the times of the rows."""
    if not numerics.tightest:
        return likelihood.exact()
    solver, model, dataset = likelihood.solver, likelihood.model, likelihood.dataset
    order, tightest = numerics.order or DEFAULT_ORDER, np.array(numerics.tightest)
    if not numerics.about_solution and solver.knots is not None:
        splines = smooth_splines(dataset, solver.knots, order, kinks(solver, reference), True)
        count = order + (4 if solver.kernel.timed else bool(model.inputs))
        mesh = build_mesh(dataset, splines, likelihood.observations.rows, len(model.states), count)
        return likelihood.loosened(Slack(splines, mesh, False, tightest, 2))
    order = numerics.order or (ROUGH_ORDER if numerics.rough else order)
    wanted = chosen_knots(solver, reference, ROUGH)
    # Rows that were condensed for the exact curves say too little about a rougher slack.
    merged = bool((likelihood.observations.measurements.weight != 1).any())
    observations = observations_of(model, dataset) if merged else likelihood.observations
    if solver.knots is None:
        rows = row_times(observations, _MOST_KINKS)
        if numerics.rough:  # a row within an interval stands in for the knot that ends it
            wanted = np.sort(wanted)
            wanted = wanted[np.diff(np.searchsorted(rows, wanted, "right"), prepend=0) == 0]
        wanted = np.concatenate([rows, wanted])
    if merged and len(observations.rows.time) > 8 * numerics.splits * len(wanted):
        cuts = tied_splines(dataset, wanted, order, numerics.splits).points
        observations = condensed(model, dataset, observations, cuts, max(order, 6))
    likelihood = likelihood.using(observations)
    slack = tied_slack(likelihood, wanted, order, tightest, numerics.splits, numerics.levels)
    return likelihood.loosened(replace(slack, tolerance=_ROUGH_GAIN) if numerics.rough else slack)


def tied_slack(
    likelihood: Likelihood,
    wanted: Keys,
    order: int,
    tightest: Floats | None,
    splits: int = 1,
    levels: tuple[float, ...] = (),
) -> Slack:
    """About the solution, on splines that may kink at the `wanted` knots."""
    dataset, kernel = likelihood.dataset, likelihood.solver.kernel
    splines = tied_splines(dataset, wanted, order, splits)
    mesh = build_mesh(dataset, splines, likelihood.observations.rows, len(likelihood.model.states))
    slack = Slack(splines, mesh, True, tightest, levels=levels)
    return replace(slack, steps=1) if kernel.linear and kernel.gaussian else slack


def chosen_knots(solver: RadauSolver, reference: Values, resolution: Resolution) -> Keys:
    return keys(*solver.chosen_knots(solver.batch(columns(reference, slice(1)), 1), resolution))


def row_times(observations: Observations, most: int) -> Keys:
    """The rows' distinct times, thinned evenly to at most so many in each segment."""
    times = keys(observations.rows.segment, observations.rows.time)
    times = times[np.diff(times, prepend=-1) != 0]
    segment = times.real.astype(np.int64)
    return times[np.arange(len(times)) % -(-np.bincount(segment) // most)[segment] == 0]


def kinks(solver: RadauSolver, reference: Values) -> Keys:
    """Where a right-hand side jumps."""
    events = Timeline(solver.model, solver.dataset).events(columns(reference, slice(1)))
    jumpy = any(column.interpolation != "linear" for column in solver.model.inputs.values())
    chosen = np.isin(events.kind[:, 0], [BOLUS, INFUSE, BREAK, CYCLE, *[INPUT] * jumpy])
    segment = np.repeat(solver.segments, np.diff(events.first))
    return np.unique(keys(segment, events.time[:, 0])[chosen])

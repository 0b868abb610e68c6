"""The numerical choices behind a likelihood, and the likelihoods and curves that they give."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import Dataset, Timeline
from odecomp.data.events.kinds import BOLUS, BREAK, CYCLE, INFUSE, INPUT
from odecomp.errors import ModelError
from odecomp.language.model import Model
from odecomp.numerics.splines import DEFAULT_ORDER, Knots, breakpoints, checked_order
from odecomp.smoothing.evidence import Evidence, condensed, evidence_of
from odecomp.smoothing.exact import ExactCurves, Resolution, Values, moments_of
from odecomp.smoothing.functions import FunctionBasis, function_bases
from odecomp.smoothing.marginal import Marginal, Slack, columns
from odecomp.smoothing.mesh import Keys, build_mesh, keys, smooth_splines, subdivided, tied_splines

_ROUGH = Resolution(1e-3)
_MOST_KINKS = 3000


@dataclass(frozen=True)
class Numerics:
    """With these a saved result computes the same curves again."""

    bases: Mapping[str, FunctionBasis] = field(default_factory=dict)
    #: The user's, or None where they are chosen.
    knots: tuple[float, ...] | None = None
    order: int | None = None
    tolerance: float = 1e-4
    #: `Slack.tightest`. Empty if every equation is obeyed exactly.
    tightest: tuple[float, ...] = ()
    #: The parts into which each of the slack's chosen intervals is split.
    splits: int = 1
    #: The splines on the user's knots are the curves themselves, as in the papers.
    papers: bool = False
    #: `Slack.levels`.
    levels: tuple[float, ...] = ()


def numerics_of(model: Model, dataset: Dataset, knots: Knots | None, order: int | None) -> Numerics:
    order = None if order is None else checked_order(order)
    numerics = Numerics(function_bases(model, dataset), None, order)
    if knots is None:
        return numerics
    start, end = dataset.segments.start.min(), dataset.segments.end.max()
    points = breakpoints(knots, start, end)
    hair = 1e-9 * (end - start)
    if points[0] > start + hair or points[-1] < end - hair:
        raise ModelError(
            f"the knots run from {points[0]:g} to {points[-1]:g}, but the curves from {start:g} to "
            f"{end:g}. Extend the knots, or leave them out to have them chosen."
        )
    return replace(numerics, knots=tuple(points.tolist()))


def exact_marginal(model: Model, dataset: Dataset, numerics: Numerics) -> Marginal:
    knots = None if numerics.knots is None else np.array(numerics.knots)
    exact = ExactCurves(model, dataset, numerics.bases, knots, numerics.order)
    return Marginal(exact, evidence_of(model, dataset), Resolution(numerics.tolerance))


def suits_papers(marginal: Marginal) -> bool:
    """Whether the papers' closed form holds: given knots, a linear model and fixed doses."""
    exact = marginal.exact
    if exact.knots is None or exact.timeline.moves or exact.dataset.doses.steady.any():
        return False
    return exact.kernel.linear and exact.kernel.gaussian


def with_slack(marginal: Marginal, numerics: Numerics, reference: Values) -> Marginal:
    """Chosen knots are those of the exact curves at `reference`, and the times of the rows."""
    if not numerics.tightest:
        return replace(marginal, slack=None)
    exact, rows = marginal.exact, marginal.evidence.rows
    order, d = numerics.order or DEFAULT_ORDER, exact.program.states
    if numerics.papers and exact.knots is not None:
        splines = smooth_splines(exact.dataset, exact.knots, order, kinks(exact, reference), True)
        count = order + (4 if exact.kernel.timed else bool(exact.model.inputs))
        mesh = build_mesh(exact.dataset, splines, rows, d, count)
        return replace(marginal, slack=Slack(splines, mesh, False, np.array(numerics.tightest), 2))
    wanted = chosen_knots(exact, reference, _ROUGH)
    # Rows that were condensed for the exact curves say too little about a rougher slack.
    merged = bool((marginal.evidence.measurements.weight != 1).any())
    if merged:
        marginal = replace(marginal, evidence=evidence_of(exact.model, exact.dataset))
    if exact.knots is None:
        wanted = np.concatenate([row_times(marginal.evidence, _MOST_KINKS), wanted])
    if merged and len(marginal.evidence.rows.time) > 8 * numerics.splits * len(wanted):
        cuts = tied_splines(exact.dataset, wanted, order, numerics.splits).points
        fewer = condensed(exact.model, exact.dataset, marginal.evidence, cuts, max(order, 6))
        marginal = replace(marginal, evidence=fewer)
    return tied_slack(
        marginal, wanted, order, np.array(numerics.tightest), numerics.splits, numerics.levels
    )


def tied_slack(
    marginal: Marginal,
    wanted: Keys,
    order: int,
    tightest: Floats | None,
    splits: int = 1,
    levels: tuple[float, ...] = (),
) -> Marginal:
    exact = marginal.exact
    splines = tied_splines(exact.dataset, wanted, order, splits)
    mesh = build_mesh(exact.dataset, splines, marginal.evidence.rows, exact.program.states)
    slack = Slack(splines, mesh, True, tightest, levels=levels)
    linear = exact.kernel.linear and exact.kernel.gaussian
    return replace(marginal, slack=replace(slack, steps=1) if linear else slack)


def chosen_knots(exact: ExactCurves, reference: Values, resolution: Resolution) -> Keys:
    return keys(*exact.chosen_knots(exact.batch(columns(reference, slice(1)), 1), resolution))


def row_times(evidence: Evidence, most: int) -> Keys:
    """The rows' distinct times, thinned evenly to at most so many in each segment."""
    moments = np.unique(keys(evidence.rows.segment, evidence.rows.time))
    segment = moments.real.astype(np.int64)
    return moments[np.arange(len(moments)) % -(-np.bincount(segment) // most)[segment] == 0]


def kinks(exact: ExactCurves, reference: Values) -> Keys:
    """Where a right-hand side jumps."""
    events = Timeline(exact.model, exact.dataset).events(columns(reference, slice(1)))
    jumpy = any(column.interpolation != "linear" for column in exact.model.inputs.values())
    chosen = np.isin(events.kind[:, 0], [BOLUS, INFUSE, BREAK, CYCLE, *[INPUT] * jumpy])
    segment = np.repeat(exact.segments, np.diff(events.first))
    return np.unique(keys(segment, events.time[:, 0])[chosen])


def condense(marginal: Marginal, knots: Keys) -> Marginal:
    """Fewer rows that give the same likelihood, for curves that `knots` resolve."""
    exact = marginal.exact
    if exact.timeline.moves:
        return marginal
    starts = keys(exact.segments, exact.dataset.segments.start)
    cuts = np.unique(np.concatenate([starts, knots]))
    cuts = cuts if exact.knots is not None else subdivided(cuts, 2)
    evidence = condensed(
        exact.model, exact.dataset, marginal.evidence, cuts, max(8, exact.order or 0)
    )
    return replace(marginal, evidence=evidence)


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
    marginal = with_slack(exact_marginal(model, dataset, numerics), numerics, values)
    exact, slack, rows = marginal.exact, marginal.slack, dataset.requested
    moments, d = moments_of(rows, len(exact.segments)), len(model.states)
    if slack:
        basis = slack.splines.basis(keys(rows.segment, rows.time))
        lead = basis.lead + slack.mesh.first[rows.segment] // d
    states = np.empty((len(rows.time), d, size))
    chunk = 8 * max(
        1, 200_000 // max(marginal.cells, states[..., 0].size * (8 if exact.timeline.moves else 1))
    )
    for at in range(0, size, chunk):
        part, count = columns(values, slice(at, at + chunk)), min(chunk, size - at)
        batch = exact.batch(part, count)
        curves = exact.read(batch, moments, marginal.resolution, None, numerics.papers)
        states[..., at : at + chunk] = batch.from_lanes(np.moveaxis(curves, 0, 2))
        if slack and (c := marginal.evaluate(part, count, rng=rng).c) is not None:
            for a, weight in enumerate(basis.value.T):
                states[..., at : at + chunk] += (
                    weight[:, None, None] * c.reshape(-1, d, count)[lead + a]
                )
    return states


def _extended(knots: tuple[float, ...], end: float) -> tuple[float, ...]:
    """The user's knots, carried on at their last spacing to reach a later prediction."""
    count = min(int(np.ceil((end - knots[-1]) / (knots[-1] - knots[-2]) - 1e-9)), 100_000)
    return (*knots, *np.linspace(knots[-1], end, count + 1)[1:].tolist()) if count > 0 else knots

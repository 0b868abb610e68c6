"""Point estimates, and the directions in which they are uncertain."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import Dataset
from odecomp.inference import diagnosis
from odecomp.inference.defaults import describe_priors
from odecomp.inference.located import Located
from odecomp.inference.naming import named_values, own_priors
from odecomp.inference.optimum import Request, find_optima
from odecomp.inference.outcome import FLAT_MOVE, Outcome
from odecomp.inference.population import PopulationObjective
from odecomp.inference.space import Space
from odecomp.language.model import Model
from odecomp.smoothing.exact import Resolution
from odecomp.smoothing.marginal import columns


def estimate(
    model: Model, dataset: Dataset, request: Request, settings: Mapping[str, Any], sandwich: bool
) -> Outcome:
    found, spent = find_optima(model, dataset, request)
    optimum = found.located.preferring(request.start)
    converged = bool(optimum.optima.converged[0])
    log_likelihood, information = _at_optimum(optimum)

    rows, freedom = round(optimum.marginal.evidence.measured), np.inf
    spent.setdefault("df", float(optimum.space.having("parameter").sum()))
    located = replace(optimum, optima=optimum.optima.first())
    noise = located.space.having("noise")
    if noise.any() and not isinstance(located.objective, PopulationObjective):
        freedom = max(rows - spent["df"], 1.0)
        evidence = located.marginal.evidence.spending(max(rows - freedom, 0))
        located = located.with_marginal(replace(located.marginal, evidence=evidence))
        widening = 0 if model.functions else np.log(rows / freedom) / 2
        located = located.polished(located.optima.point + noise * widening, free=noise)

    bounded, (linear, point) = located.space, _linearised(located, information)
    space, objective = linear.space, linear.objective
    information, bend = (part[2][0] for part in objective.expansions(point[None]))
    open_ = diagnosis.unidentified(space, point, information, bend, located.unbounded)
    curvature = (
        objective.curvature(point) if located.marginal.slack else information + np.diag(bend)
    )
    moves, steps = _directions(
        _edge_spreads(space, point, curvature), information if sandwich else None
    )
    values, _ = space.evaluate(point + np.concatenate([np.zeros((1, space.size)), moves]))
    named, functions = named_values(model, space, values, len(moves) + 1)

    findings = [] if converged or open_.any() else [diagnosis.OPTIMUM_NOT_CONVERGED]
    findings += diagnosis.not_identified(space, open_) + diagnosis.multiple_optima(
        optimum, open_, False
    )
    findings += diagnosis.ode_misfit(found.rejected, located.marginal.slack is not None)
    outcome = Outcome(
        model,
        dataset,
        settings,
        located.numerics,
        named,
        functions,
        describe_priors(space) | own_priors(objective),
        tuple(findings),
        {"log_likelihood": log_likelihood, **spent},
        steps=steps,
        bounds=_bounds(bounded, named),
        freedom=float(freedom),
    )
    if isinstance(objective, PopulationObjective):
        if objective.linearised:
            outcome = replace(outcome, statistics={**outcome.statistics, "linearised": 1.0})
        return _with_subjects(outcome, objective, point, values, moves)
    return outcome


def _at_optimum(optimum: Located) -> tuple[float, Floats]:
    """The log likelihood, to more digits than the estimates need, and the information."""
    objective, marginal = optimum.objective, optimum.marginal
    if not isinstance(objective, PopulationObjective):
        finer = Resolution(max(marginal.resolution.tolerance / 100, 1e-13))
        whole = replace(marginal, evidence=marginal.evidence.spending(0), resolution=finer)
        objective = objective.changed(marginal=whole)
    misfit, _, information = objective.misfit(optimum.best[None])
    return -float(misfit[0]), information[0]


def _linearised(located: Located, information: Floats) -> tuple[Located, Floats]:
    """In coordinates that are the values themselves, so that a bound hides no information."""
    space, point, changes = located.space, located.best.copy(), {}
    values, slopes = space.slopes(point)
    for i, c in enumerate(space.coordinates):
        if c.role in ("parameter", "noise", "spread") and not c.linear:
            reach = 1e-3 * min(c.size, c.upper - c.lower)
            # A positive value far below its rough size is at its bound only if the data say so.
            near_bound = c.bounded and slopes[i] < reach and information[i, i] < 1
            scale = reach if near_bound else slopes[i]
            inward = -1 if c.below or c.upper - values[i] < values[i] - c.lower else 1
            changes[c.name] = {"linear": True, "centre": values[i], "scale": inward * scale}
            point[i] = 0
    return replace(
        located, objective=located.objective.changed(space=space.changed(changes))
    ), point


def _edge_spreads(space: Space, point: Floats, curvature: Floats) -> Floats:
    """A standard deviation near 0 has no information, but its square has: use that one's root."""
    values, slopes = space.slopes(point)
    extra = np.zeros(space.size)
    for i in np.flatnonzero(space.having("spread", "noise")):
        distance = abs(values[i]) / slopes[i]
        if 0 < 2 * distance * np.sqrt(curvature[i, i]) < 1:
            extra[i] = np.sqrt(curvature[i, i]) / (2 * distance)
    return curvature + np.diag(extra)


def _directions(curvature: Floats, filling: Floats | None) -> tuple[Floats, Floats]:
    """Small moves along independent directions, and their sizes in standard errors (`Outcome`).

    With a `filling` the covariance is the sandwich curvature^-1 filling curvature^-1.
    """
    size, diagonal = len(curvature), np.diag(curvature)
    seen = diagonal > 1e-12
    scale = 1 / np.sqrt(diagonal[seen])
    strengths, axes = np.linalg.eigh(curvature[np.ix_(seen, seen)] * np.outer(scale, scale))
    firm = strengths > diagnosis.FLAT
    roots = axes * scale[:, None] / np.sqrt(np.where(firm, strengths, 1))
    if filling is not None:
        shares, turn = np.linalg.eigh(
            roots[:, firm].T @ filling[np.ix_(seen, seen)] @ roots[:, firm]
        )
        roots[:, firm] = roots[:, firm] @ turn * np.sqrt(np.maximum(shares, 1e-12))
    moves = np.concatenate([np.zeros((seen.sum(), size)), np.eye(size)[~seen]])
    moves[: seen.sum(), seen] = roots.T
    steps = FLAT_MOVE / np.abs(moves).max(axis=1, initial=0)
    return moves * steps[:, None], steps * np.append(firm, np.zeros((~seen).sum(), bool))


def _bounds(space: Space, named: Mapping[str, Floats]) -> dict[str, Any]:
    """A bound that is another parameter counts as that one's own bound."""
    bounds = {name: (-1.0, 1.0) for name in named if name.startswith("corr(")}
    lows: dict[str, float] = {}
    highs: dict[str, float] = {}
    for c in space.coordinates:
        lows[c.name] = max([c.lower, *(lows[b.name] for b in c.above if b.is_Symbol)])
        highs[c.name] = min([c.upper, *(highs[b.name] for b in c.below if b.is_Symbol)])
        if c.name in named and np.isfinite([lows[c.name], highs[c.name]]).any():
            bounds[c.name] = float(lows[c.name]), float(highs[c.name])
    return bounds


def _with_subjects(
    outcome: Outcome, objective: PopulationObjective, point: Floats, values: Any, moves: Floats
) -> Outcome:
    subjects = objective.subjects_at(point)
    mode, covariance = subjects.mode, subjects.covariance
    own = FLAT_MOVE * np.linalg.cholesky(covariance)
    shifts = np.concatenate([np.zeros((*mode.shape, 1)), subjects.follow @ moves.T, own], axis=2)
    which = np.append(np.arange(len(moves) + 1), np.zeros(mode.shape[1], np.int64))
    vectors = np.moveaxis(mode[:, :, None] + shifts, 1, 0)
    return replace(
        outcome,
        subject_values=objective.effects.own(columns(values, which), vectors),
        subject_columns=which,
        subject_steps=np.append(outcome.steps, np.full(mode.shape[1], FLAT_MOVE)),
    )

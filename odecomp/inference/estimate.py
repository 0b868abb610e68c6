"""Point estimates, and the directions in which they are uncertain."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import Dataset
from odecomp.engines.progress import Progress
from odecomp.inference.adhesions import Adhered, with_adhesions
from odecomp.inference.checks import findings
from odecomp.inference.default_priors import describe_priors
from odecomp.inference.driver import find_optima
from odecomp.inference.freedoms import among_subjects, unbiased
from odecomp.inference.outcome import FLAT_MOVE, LEVEL, Outcome
from odecomp.inference.parameters.naming import named_values, own_priors
from odecomp.inference.parameters.ranges import ANY, bounds_in
from odecomp.inference.parameters.space import Space
from odecomp.inference.problem import Request
from odecomp.inference.profiles.intervals import Intervals, intervals_of
from odecomp.inference.refinement import refined
from odecomp.inference.solution import Solution
from odecomp.inference.targets.base import ModelTarget
from odecomp.language.functions import Comparison
from odecomp.language.model import Model
from odecomp.parameters import kind_of

#: Some steps of the differences, which takes them all to one side of a kink.
_BESIDE = 1e-3
#: In nats, a gain that is worth new profiles; and how often that may happen without a finding.
_BETTER, _RESTARTS = 0.02, 2


class _Fitted(NamedTuple):
    found: Adhered
    optimum: Solution
    #: The optimum alone, with its noise unbiased.
    solution: Solution
    freedom: float
    intervals: Intervals


def estimate(
    model: Model, dataset: Dataset, request: Request, settings: Mapping[str, Any], sandwich: bool
) -> Outcome:
    with Progress(request.progress) as progress, progress.answering_interrupts():
        fitted = _profiled(find_optima(model, dataset, request, progress), request)
        found, optimum, solution, freedom, intervals = fitted
        likelihood = optimum.target.log_likelihood(optimum.best)
        statistics = {"log_likelihood": likelihood, "df": _spent(optimum), **optimum.statistics}

    target, point = _linearised(solution)
    space = target.space
    information, bend = _information(target, point), space.prior(point[None]).curvature[0]
    open_ = findings.unidentified(space, point, information, bend.diagonal(), intervals.unbounded)
    curvature = target.curvature(point) if target.likelihood.slack else information + bend
    curvature, within = _edge_spreads(space, point, curvature), target.within(point)
    freedoms: Floats
    if within is None or not model.blocks:
        moves, steps, _ = _directions(curvature, information if sandwich else None, sandwich)
        freedoms, fitted_means = np.empty(0), 0.0
    else:
        moves, steps, shares = _directions(curvature, within + bend, False)
        parts = moves * (moves @ curvature)
        steps, freedoms, fitted_means = among_subjects(target, steps, shares, parts)
    values = space.values(point + np.pad(moves, [(1, 0), (0, 0)]))
    named, functions = named_values(model, space, values, len(moves) + 1)
    own, own_columns = target.own_values(point, moves, FLAT_MOVE)

    sound = optimum.optima.converged[0] and np.isfinite(statistics["log_likelihood"])
    stopped = progress.interrupted or not sound
    noted = [
        *([findings.optimum_not_converged(progress.interrupted)] if stopped else []),
        *optimum.findings,
        *findings.not_identified(space, open_),
        *findings.multiple_optima(optimum, open_, False),
        *found.findings,
    ]
    return Outcome(
        model, dataset, settings, solution.numerics, named, functions,
        describe_priors(space) | own_priors(model, target.effects), findings.hedged(noted),
        statistics,
        steps=steps,
        bounds=_bounds(solution.space, named),
        ends=intervals.ends,
        freedom=freedom,
        freedoms=freedoms,
        fitted_means=fitted_means,
        subject_values=own,
        subject_columns=own_columns,
        subject_steps=np.append(steps, [FLAT_MOVE] * target.effects.size) if own else np.empty(0),
    )  # fmt: skip


def _spent(optimum: Solution) -> float:
    return optimum.statistics.get("df", float(optimum.space.having("parameter").sum()))


def _profiled(found: Adhered, request: Request, restarts: int = _RESTARTS) -> _Fitted:
    """A profile may pass over a ridge to a better optimum, which then takes the first's place."""
    optimum = found.solution.preferring(request.start)
    solution, freedom = unbiased(optimum.keeping([0]), _spent(optimum))
    # Where a population's optimum is lost in its integral's error, so are its costly profiles.
    doubted = any(finding.code == "uncertain-optimum" for finding in optimum.findings)
    lost = optimum.target.effects.size > 0 and (doubted or not optimum.optima.converged[0])
    intervals = Intervals() if lost else intervals_of(solution, freedom, LEVEL, request.effort)
    if intervals.better is not None and restarts >= 0:
        starts, target = np.vstack([optimum.optima.point, intervals.better]), optimum.target
        again = optimum.polished(starts, tolerance=0 if target.smooth else _BETTER)
        if again.optima.value[0] < optimum.optima.value[0] - max(_BETTER, target.noise):
            again = refined(again, lambda finer: finer.optima.point) if target.smooth else again
            again = again.noting([] if restarts else [findings.ever_better()])
            return _profiled(with_adhesions(again, request.adhesion), request, restarts - 1)
    return _Fitted(found, optimum, solution, freedom, intervals)


def _information(target: ModelTarget, point: Floats) -> Floats:
    """A switch at a row's time is a kink, beside which the likelihood may be far flatter."""
    if target.effects.size or not any(rhs.has(Comparison) for rhs in target.model.rhs):
        return target.misfit(point[None]).curvature[0]
    moves = _BESIDE * np.eye(len(point))[: len(target.space.names)]
    beside = target.box.clip(point + np.vstack([0 * point, moves, -moves]))
    sides = target.misfit(beside).curvature
    sizes = np.nan_to_num(np.linalg.slogdet(sides)[1], nan=np.inf, neginf=-1e300)
    sizes[1:] += np.where(sides[1:].any(axis=(1, 2)), 1, np.inf)  # only a clear difference counts
    return sides[sizes.argmin()]


def _linearised(solution: Solution) -> tuple[ModelTarget, Floats]:
    """In coordinates that are the values themselves, so that a bound hides no information."""
    space, point, changes = solution.space, solution.best.copy(), {}
    (values, slopes), information = space.slopes(point), solution.optima.curvature[0]
    for i, c in enumerate(space.coordinates):
        if c.role in ("parameter", "noise", "spread") and not c.linear:
            reach = 1e-3 * min(c.size, c.upper - c.lower)
            # A positive value far below its rough size is at its bound only if the data say so.
            near_bound = c.bounded and slopes[i] < reach and information[i, i] < 1
            scale = reach if near_bound else slopes[i]
            inward = -1 if c.below or c.upper - values[i] < values[i] - c.lower else 1
            changes[c.name] = {"linear": True, "centre": values[i], "scale": inward * scale}
            point[i] = 0
    return solution.target.recast(space.changed(changes), solution.best, point), point


def _edge_spreads(space: Space, point: Floats, curvature: Floats) -> Floats:
    """A standard deviation near 0 has no information, but its square has: use that one's root."""
    values, slopes = space.slopes(point)
    extra = np.zeros(space.size)
    for i in np.flatnonzero(space.having("spread", "noise")):
        distance = abs(values[i]) / slopes[i]
        if 0 < 2 * distance * np.sqrt(curvature[i, i]) < 1:
            extra[i] = np.sqrt(curvature[i, i]) / (2 * distance) - curvature[i, i]
    return curvature + np.diag(extra)


def _directions(
    curvature: Floats, part: Floats | None, sandwich: bool
) -> tuple[Floats, Floats, Floats]:
    """Small moves along independent directions, and their sizes in standard errors (`Outcome`).

    The directions are also independent in a `part` of the curvature, whose share of each comes
    third. With `sandwich` the covariance is curvature^-1 part curvature^-1.
    """
    size, diagonal = len(curvature), np.diag(curvature)
    seen = diagonal > 1e-12
    scale = 1 / np.sqrt(diagonal[seen])
    strengths, axes = np.linalg.eigh(curvature[np.ix_(seen, seen)] * np.outer(scale, scale))
    firm, shares = strengths > findings.FLAT, np.ones(size)
    roots = axes * scale[:, None] / np.sqrt(np.where(firm, strengths, 1))
    if part is not None:
        own, turn = np.linalg.eigh(roots[:, firm].T @ part[np.ix_(seen, seen)] @ roots[:, firm])
        roots[:, firm] = (
            roots[:, firm] @ turn * (np.sqrt(np.maximum(own, 1e-12)) if sandwich else 1)
        )
        shares[np.flatnonzero(firm)] = own.clip(0, 1)
    moves = np.concatenate([np.zeros((seen.sum(), size)), np.eye(size)[~seen]])
    moves[: seen.sum(), seen] = roots.T
    steps = FLAT_MOVE / np.abs(moves).max(axis=1, initial=0)
    return moves * steps[:, None], steps * np.append(firm, np.zeros((~seen).sum(), bool)), shares


def _bounds(space: Space, named: Mapping[str, Floats]) -> dict[str, Any]:
    bounds = {name: (-1.0, 1.0) for name in named if kind_of(name) == "corr"}
    return bounds | {n: b for n, b in bounds_in(space).items() if n in named and b != ANY}

"""Choosing each unknown function's roughness, by REML or GCV on the linearised problem."""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.inference.coordinates import Belief, Coordinate
from odecomp.inference.located import Located, inverse
from odecomp.inference.population import PopulationObjective
from odecomp.inference.residuals import row_squares
from odecomp.inference.ridge import Ridge
from odecomp.inference.search import is_regression
from odecomp.inference.space import roughness_name
from odecomp.inference.standardised import standardised
from odecomp.smoothing.kernels.density import NORMAL

_ROUNDS = 40


def _ridge(located: Located) -> tuple[Ridge, Bools]:
    objective, space, point = located.objective, located.space, located.best
    (_, (gradient,), (information,)), (_, (pull,), (bend,)) = objective.expansions(point[None])
    wiggles = space.wiggles
    others, mean = ~wiggles.any(axis=0), space.having("parameter")
    gradient, information = gradient + pull * others, information + np.diag(bend * others)

    rows, squares = located.marginal.evidence.measurements, None
    noise = [c for c in space.coordinates if c.role == "noise"]
    simple = not (located.marginal.slack or isinstance(objective, PopulationObjective))
    if simple and noise and not any(c.prior for c in noise) and (rows.family == NORMAL).all():
        details = located.marginal.details(objective.values_at(point))
        each = row_squares(located.marginal.evidence, details)
        squares = None if rows.censored.any() else float(each.sum())
    within = information[np.ix_(mean, mean)]
    return Ridge(
        point[mean], gradient[mean], within, wiggles[:, mean], rows.weight.sum(), squares
    ), mean


def smoothed(located: Located, method: str) -> tuple[Located, dict[str, float]]:
    """The best optimum with its roughnesses chosen, and the degrees of freedom that it spends."""
    names = [roughness_name(shape.name) for shape in located.space.functions]
    located = replace(located, optima=located.optima.first())
    noise, penalties, before = located.space.having("noise"), None, np.array(np.inf)
    for _ in range(_ROUNDS):
        ridge, mean = _ridge(located)
        penalties = ridge.best_penalties(method, penalties)
        step, change, freedom = ridge.solve(penalties)
        moved = np.abs(freedom - before).sum()
        if moved < 0.01:
            break
        # The noise scale that goes with these penalties, relative to the present one.
        left = max(ridge.rows - freedom.sum(), 0.9)
        scale = 1 if ridge.squares is None else np.sqrt(max(ridge.squares + change, 1e-8) / left)

        start = located.best.copy()
        if is_regression(located.marginal.exact):
            start[mean] += step
        located = _with_roughness(located, names, np.exp(-penalties / 2))
        located = located.polished(start[None], free=~noise)
        converged, before = located.optima.converged, freedom
        if not isinstance(located.objective, PopulationObjective):
            spent = located.marginal.evidence.spending(
                min(ridge.rows - left, located.marginal.evidence.measured - 0.9)
            )
            located = located.with_marginal(replace(located.marginal, evidence=spent))
        located = located.polished((located.best + noise * np.log(scale))[None], free=noise)
        located = _with_roughness(located, names, scale * np.exp(-penalties / 2))
        penalties = penalties - 2 * np.log(scale)
    located = located.polished(free=~noise)
    located = replace(located, optima=replace(located.optima, converged=converged & (moved < 0.3)))
    spent_on = {
        f"df({shape.name})": float(2 + freedom[row].sum())
        for shape, row in zip(located.space.functions, ridge.wiggles, strict=True)
    }
    return located, {"df": float(freedom.sum()), **spent_on}


def _with_roughness(located: Located, names: list[str], values: Floats) -> Located:
    fixed = {**located.space.fixed, **dict(zip(names, values.tolist(), strict=True))}
    space = replace(located.space, fixed=fixed, noise_held=True)
    return replace(located, objective=located.objective.changed(space=space))


def with_free_roughness(located: Located) -> Located:
    """For sampling: each roughness becomes an unknown, with the rest standardised given them."""
    space, (ridge, _) = located.space, _ridge(located)
    fixed, added = dict(space.fixed), []
    penalties = np.array([fixed[roughness_name(shape.name)] ** -2 for shape in space.functions])
    covariance = inverse(ridge.information + np.diag(penalties @ ridge.wiggles))
    for shape, own, penalty in zip(space.functions, ridge.wiggles, penalties, strict=True):
        least = np.linalg.eigvalsh(covariance[np.ix_(own, own)]).min(initial=np.inf)
        sharpest = 1 / max(least, 1e-300) - penalty
        # Where REML finds no wiggle at all, the posterior lies at wiggles that the data barely see.
        name = roughness_name(shape.name)
        size = max(fixed.pop(name), 0.5 / np.sqrt(max(sharpest, 0.25)))
        prior = Belief("halfnormal", (max(3.0, 5 * size),))
        added.append(Coordinate(name, "roughness", size, size, lower=0.0, prior=prior))

    free = replace(space, coordinates=(*space.coordinates, *added), fixed=fixed)
    points = np.insert(located.optima.point, [len(space.names)] * len(added), 0.0, axis=1)
    marginal = replace(located.marginal, evidence=located.marginal.evidence.spending(0))
    objective = located.objective.changed(space=free, marginal=marginal)
    rest = ~free.having("roughness")
    curvature = objective(points)[2] * np.outer(rest, rest) + np.diag(3.0 * ~rest)
    optima = replace(located.optima, point=points, curvature=curvature)
    return standardised(replace(located, objective=objective, optima=optima))

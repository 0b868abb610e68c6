"""Choosing each unknown function's roughness, by REML or GCV on the linearised problem."""

from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.inference.coordinates import Belief, Coordinate
from odecomp.inference.located import Located, inverse
from odecomp.inference.population import PopulationObjective
from odecomp.inference.space import roughness_name
from odecomp.inference.standardised import standardised
from odecomp.smoothing.kernels.density import NORMAL
from odecomp.smoothing.kernels.observe import BY_SCALE, SCALE

_ROUNDS = 40


@dataclass(frozen=True)
class _Ridge:
    """The misfit as a quadratic in the mean's coordinates, which `wiggles` marks by function."""

    point: Floats
    gradient: Floats
    information: Floats
    wiggles: Bools
    rows: float
    #: The sum of squared residuals over the noise, or None if the noise has no free scale.
    squares: float | None

    def solve(self, log_penalties: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """For (trial, function) penalties: the change in twice the misfit, the penalty, the log
        determinant, and each coordinate's degrees of freedom."""
        penalty = np.exp(log_penalties) @ self.wiggles
        matrix = self.information + penalty[:, None] * np.eye(len(self.point))
        covariance = inverse(matrix)
        step = -(covariance @ (self.gradient + penalty * self.point)[..., None])[..., 0]
        change = (step * (2 * self.gradient + step @ self.information)).sum(axis=1)
        roughness = (penalty * (self.point + step) ** 2).sum(axis=1)
        freedom = (covariance * self.information).sum(axis=2)
        return change, roughness, -np.linalg.slogdet(covariance)[1], freedom

    def score(self, log_penalties: Floats, method: str) -> Floats:
        change, roughness, log_det, freedom = self.solve(log_penalties)
        left = self.rows - freedom.sum(axis=1)
        occam = log_det - log_penalties @ self.wiggles.sum(axis=1)
        if self.squares is None:  # with the noise known, GCV's place is taken by Mallows' Cp
            score = change - 2 * left if method == "gcv" else change + roughness + occam
        elif method == "gcv":
            score = (self.squares + change) / left**2
        else:
            free = self.rows - (len(self.point) - self.wiggles.sum())
            score = free * np.log(np.maximum(self.squares + change + roughness, 1e-300)) + occam
        return np.where((left > 0.9) & np.isfinite(score), score, np.inf)

    def best_penalties(self, method: str, near: Floats | None) -> Floats:
        """By ever finer grids, one function at a time, the smoothest first among equals."""
        top = np.log((np.diag(self.information) * self.wiggles).max(axis=1) + 1e-300) + 8
        best = top.copy() if near is None else np.minimum(near, top)
        # GCV often has two minima of nearly the same depth, so it needs a finer look every time.
        wide = np.linspace(18, -18, 91 if method == "gcv" else 19)
        grids = [wide] * (len(top) if near is None else method == "gcv")
        grids += [np.linspace(width, -width, 7) for width in (2, 0.5, 0.1)]
        for grid in grids:
            for f in range(len(top)):
                trials = np.repeat(best[None], len(grid), axis=0)
                middle = top[f] - 18 if len(grid) > 7 else best[f]
                trials[:, f] = np.minimum(middle + grid, top[f])
                best = trials[self.score(trials, method).argmin()]
        return best


def _ridge(located: Located) -> tuple[_Ridge, Bools]:
    objective, space, point = located.objective, located.space, located.best
    _, gradient, information = (part[0] for part in objective.misfit(point[None]))
    _, pull, bend = (part[0] for part in objective.prior(point[None]))
    wiggles = space.wiggles
    others, mean = ~wiggles.any(axis=0), space.having("parameter")
    gradient, information = gradient + pull * others, information + np.diag(bend * others)

    rows, squares = located.marginal.evidence.measurements, None
    noise = [c for c in space.coordinates if c.role == "noise"]
    simple = not (located.marginal.slack or isinstance(objective, PopulationObjective))
    if simple and noise and not any(c.prior for c in noise) and (rows.family == NORMAL).all():
        details = located.marginal.evaluate(objective.values_at(point), 1, details=True).details
        assert details is not None
        each = details[BY_SCALE, :, 0] * details[SCALE, :, 0] + rows.freedom
        squares = None if rows.censored.any() else float(each.sum())
    within = information[np.ix_(mean, mean)]
    return _Ridge(
        point[mean], gradient[mean], within, wiggles[:, mean], rows.weight.sum(), squares
    ), mean


def smoothed(located: Located, method: str) -> tuple[Located, dict[str, float]]:
    """The best optimum with its roughnesses chosen, and the degrees of freedom that it spends."""
    names = [roughness_name(shape.name) for shape in located.space.functions]
    located = replace(located, optima=located.optima.first())
    noise, penalties, before = located.space.having("noise"), None, np.inf
    for _ in range(_ROUNDS):
        ridge, _ = _ridge(located)
        penalties = ridge.best_penalties(method, penalties)
        change, _, _, (freedom,) = ridge.solve(penalties[None])
        # The noise scale that goes with these penalties, relative to the present one.
        left = max(ridge.rows - freedom.sum(), 0.9)
        scale = 1 if ridge.squares is None else np.sqrt(max(ridge.squares + change[0], 1e-8) / left)

        located = _with_roughness(located, names, np.exp(-penalties / 2)).polished(free=~noise)
        converged = located.optima.converged
        if not isinstance(located.objective, PopulationObjective):
            spent = located.marginal.evidence.spending(
                min(ridge.rows - left, located.marginal.evidence.measured - 0.9)
            )
            located = located.with_marginal(replace(located.marginal, evidence=spent))
        old = located.best
        located = located.polished(free=noise)
        located = _with_roughness(located, names, scale * np.exp(-penalties / 2))
        penalties = penalties - 2 * np.log(scale)
        moved = np.abs(located.best - old).max() + np.abs(freedom - before).sum()
        before = freedom
        if moved < 0.01:
            break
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
        sharpest = 1 / max(np.linalg.eigvalsh(covariance[np.ix_(own, own)])[0], 1e-300) - penalty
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

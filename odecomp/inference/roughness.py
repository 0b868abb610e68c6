"""Choosing each unknown function's roughness, by REML or GCV on the linearised problem."""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.inference.function_knots import grown
from odecomp.inference.parameters.coordinates import Coordinate, NumericPrior
from odecomp.inference.refinement import resolved
from odecomp.inference.sampling.standardised import standardised
from odecomp.inference.search.doubt import is_regression
from odecomp.inference.smoothing_penalties import ridge_of
from odecomp.inference.solution import Solution
from odecomp.numerics.covariance import inverse
from odecomp.parameters import roughness_name

_ROUNDS = 40
#: Changes in the degrees of freedom: what ends the choice of penalties, and what is tolerable.
_STILL, _STEADY = 0.01, 0.3


def with_roughness(solution: Solution, method: str) -> Solution:
    """The best optimum with its functions' knots and roughnesses chosen."""
    if not solution.space.functions:
        return solution
    smooths = solution.target.model.functions
    free = np.ones(len(smooths), bool)
    solution = _smoothed(solution.keeping([0]), method, np.full(len(free), np.inf), free)
    growing = [name for name, smooth in smooths.items() if smooth.grows]
    while growing and not solution.progress.interrupted:
        better, mattered = grown(solution, name := growing.pop(0))
        if better:
            # REML would take back what an adapted penalty allows for its own uncertainty.
            free[list(smooths).index(name)] = method != "reml"
            solution = _smoothed(better, method, better.space.log_penalties, free)
        growing += [name] * mattered
    return resolved(solution).solution


def _smoothed(solution: Solution, method: str, penalties: Floats, free: Bools) -> Solution:
    """With the `free` functions' log penalties chosen, and the degrees of freedom spent."""
    names = [roughness_name(shape.name) for shape in solution.space.functions]
    noise, before = solution.space.having("noise"), np.array(np.inf)
    enough = _STILL if free.any() else _STEADY
    for _ in range(_ROUNDS):
        ridge, mean = ridge_of(solution)
        penalties = ridge.best_penalties(method, penalties, free)
        step, change, freedom = ridge.solve(penalties)
        moved = np.abs(freedom - before).sum()
        if moved < enough or (moved < np.inf and solution.progress.interrupted):
            break
        # The noise scale that goes with these penalties, relative to the present one.
        left = max(ridge.rows - freedom.sum(), 0.9)
        scale = 1 if ridge.squares is None else np.sqrt(max(ridge.squares + change, 1e-8) / left)
        scale = max(scale, np.exp(solution.space.box.lower - solution.best)[noise].max(initial=0))

        start = solution.best.copy()
        if is_regression(solution.target):
            start[mean] += step
        solution = _at_roughness(solution, names, np.exp(-penalties / 2))
        solution = solution.polished(start[None], free=~noise)
        converged, before = solution.optima.converged, freedom
        spent = min(ridge.rows - left, solution.likelihood.observations.measured - 0.9)
        solution = solution.of(solution.target.spending(spent))
        solution = solution.polished((solution.best + noise * np.log(scale))[None], free=noise)
        solution = _at_roughness(solution, names, scale * np.exp(-penalties / 2))
        penalties = penalties - 2 * np.log(scale)
    solution = solution.polished(free=~noise)
    solution = replace(
        solution, optima=replace(solution.optima, converged=converged & (moved < _STEADY))
    )
    spent_on = {
        f"df({shape.name})": float(2 + freedom[row].sum())
        for shape, row in zip(solution.space.functions, ridge.wiggles, strict=True)
    }
    return replace(solution, statistics={"df": float(freedom.sum()), **spent_on})


def _at_roughness(solution: Solution, names: list[str], values: Floats) -> Solution:
    space = solution.space.fixing(dict(zip(names, values.tolist(), strict=True)))
    return solution.of(solution.target.over(replace(space, noise_held=True)))


def with_free_roughness(solution: Solution) -> Solution:
    """For sampling: each roughness becomes an unknown, with the rest standardised given them."""
    space, (ridge, _) = solution.space, ridge_of(solution)
    fixed, added = dict(space.fixed), []
    penalties = np.exp(space.log_penalties)
    covariance = inverse(ridge.information + np.diag(penalties @ ridge.wiggles))
    for shape, own, penalty in zip(space.functions, ridge.wiggles, penalties, strict=True):
        least = np.linalg.eigvalsh(covariance[np.ix_(own, own)]).min(initial=np.inf)
        sharpest = 1 / max(least, 1e-300) - penalty
        # Where REML finds no wiggle at all, the posterior lies at wiggles that the data barely see.
        name = roughness_name(shape.name)
        size = max(fixed.pop(name), 0.5 / np.sqrt(max(sharpest, 0.25)))
        prior = NumericPrior("halfnormal", (max(3.0, 5 * size),))
        added.append(Coordinate(name, "roughness", size, size, lower=0.0, prior=prior))

    free = replace(space, coordinates=(*space.coordinates, *added), fixed=fixed)
    points = np.insert(solution.optima.point, [len(space.names)] * len(added), 0.0, axis=1)
    target = solution.target.over(free).spending(0)
    rest = ~free.having("roughness")
    curvature = target.quadratic(points).curvature * np.outer(rest, rest) + np.diag(3.0 * ~rest)
    optima = replace(solution.optima, point=points, curvature=curvature)
    return standardised(replace(solution, target=target, optima=optima))

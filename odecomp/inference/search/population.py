"""A population's optimum, starting from those of its subjects pooled."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.optimise.optima import distinct
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.checks.findings import RIVAL, multiple_optima
from odecomp.inference.checks.undefined import undefined
from odecomp.inference.parameters.effects import effects_of, wide_start
from odecomp.inference.parameters.unknowns import effect_units, population_space
from odecomp.inference.problem import Problem
from odecomp.inference.refinement import resolved
from odecomp.inference.solution import Solution
from odecomp.inference.targets.population import PopulationTarget
from odecomp.language.model import Prior
from odecomp.likelihood.numerics import Numerics
from odecomp.parameters import kind_of
from odecomp.solver.solver import Resolution

log = logging.getLogger(__name__)

_BRANCHES = 3
#: A rough pooled search leaves mirror images this many nats apart.
_POOLED_TIE = 0.5
_STEPS = 60


def with_effects(problem: Problem, pooled: Solution) -> Solution:
    """With what each subject has to itself integrated out."""
    if not problem.has_effects:
        return pooled
    start = problem.request.start
    pooled = pooled.preferring(problem.start, _POOLED_TIE)
    target, numerics = _population_target(pooled, problem.own_starts)
    solution, space = replace(pooled, target=target, numerics=numerics), target.space
    spreads = {name: value for name, value in start.items() if kind_of(name) == "sd"}
    points = space.locate(spreads, space.carried(pooled.space, pooled.optima.point[:_BRANCHES]))
    solution = _best_branch(solution, target, points)
    if not np.isfinite(solution.optima.value[0]):
        raise undefined(solution.likelihood, pooled.values() | space.values(solution.best[None]))

    finer = resolved(solution).solution
    refined = finer.numerics.tolerance < solution.numerics.tolerance
    finer = finer if refined else solution
    solver = finer.likelihood.solver
    tries = int(not space.density) if solver.kernel.linear and not solver.timeline.moves else 4
    if (tries and finer.target.reconsider(finer.best, tries)) or refined:
        finer = finer.polished()
    return finer


def _population_target(
    pooled: Solution, own: Mapping[str, Prior | None]
) -> tuple[PopulationTarget, Numerics]:
    model, dataset = pooled.target.model, pooled.target.dataset
    values = dict(zip(pooled.space.names, pooled.space.slopes(pooled.best)[0], strict=True))
    sizes = {c.name: c.size for c in pooled.space.coordinates}
    starts = {
        name: prior or wide_start(values[name], 10 * max(abs(values[name]), sizes[name]))
        for name, prior in own.items()
    }
    space = population_space(model, pooled.space, pooled.best, set(own))
    units = effect_units(space)
    tolerance = min(pooled.numerics.tolerance, 1e-3 if space.density else 1e-5)
    likelihood = pooled.likelihood.at(Resolution(tolerance))
    target = PopulationTarget(likelihood, space, effects_of(model, dataset, units, starts))
    return target, replace(pooled.numerics, tolerance=tolerance)


def _optimum(solution: Solution, target: PopulationTarget, point: Floats) -> Solution:
    """With the subjects' modes found afresh, and not from those of another branch."""
    return solution.of(target.over(target.space)).polished(point[None], iterations=_STEPS)


def _best_branch(solution: Solution, target: PopulationTarget, points: Floats) -> Solution:
    """The first start's optimum, unless another is clearly better.

    Mirror images of one curve, such as flip-flop kinetics, differ in a population only by how well
    they suit its `vary` statements. A nat or two is no reason to leave the expected one.
    """
    branches = [_optimum(solution, target, point) for point in points]
    values = np.array([branch.optima.value[0] for branch in branches])
    chosen = branches[0 if values[0] < values.min() + RIVAL else values.argmin()]
    others = [branch.optima for branch in branches if branch is not chosen]
    if not (others and np.isfinite(chosen.optima.value[0])):
        return chosen
    everything = replace(
        chosen, optima=Minima.joined([chosen.optima, distinct(Minima.joined(others))])
    )
    return chosen.noting(multiple_optima(everything, np.zeros(target.space.size, bool), False))

"""The search for the optima of all subjects pooled, with no starting values."""

import logging
from functools import partial

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import select
from odecomp.engines.optimise.multistart import Found, Rule, Search, multistart
from odecomp.engines.optimise.optima import distinct
from odecomp.engines.optimise.parallel import Runner
from odecomp.engines.optimise.tasks import StartGenerator, Starts
from odecomp.engines.optimise.trust_region import Minima
from odecomp.engines.progress import Progress
from odecomp.inference.checks.findings import uncertain_optimum
from odecomp.inference.checks.undefined import (
    check_proper,
    check_start,
    check_zero_predictions,
    undefined,
)
from odecomp.inference.problem import Problem
from odecomp.inference.refinement import refined
from odecomp.inference.search import aliases
from odecomp.inference.search.continuation import Adhesions, Horizons
from odecomp.inference.search.doubt import is_regression, judge
from odecomp.inference.search.mirrors import beyond_ridges
from odecomp.inference.search.scatter import Bounds, Dimensional, Given, Hopping, Opening, Scatter
from odecomp.inference.solution import BEHIND, Solution
from odecomp.inference.targets.series import SeriesTarget
from odecomp.likelihood.condensing import condense
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.loosening import chosen_knots, has_room
from odecomp.likelihood.numerics import exact_likelihood
from odecomp.solver.solver import Resolution

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3
#: Enough of a population to find the basin of its pool.
_SUBJECTS, _ROWS = 16, 200
#: For each unknown, and for five more: the budget of work, about a second's worth, and the starts
#: that must fail to improve on a doubtful optimum.
_WORK, _PATIENCE = 1.5e9, 10
#: Starts that descend together, which is enough to outweigh Python's share of a step.
_TOGETHER = 6
_MOST_OPTIMA = 8


def search(problem: Problem, progress: Progress) -> Solution:
    """Polished, unless they are only the starts of a population's optima."""
    pooled, rough = problem.pooled, _rough_target(problem)
    scatter = Scatter(rough.space, problem.scales)
    rough = _with_step_limit(rough, scatter, problem)
    horizons = Horizons(rough, scatter)
    found = _found(problem, rough, scatter, horizons, progress)
    if not len(found.optima):
        guess = pooled.space.locate(problem.start, scatter.guess[None])
        raise undefined(pooled.likelihood, pooled.values_at(guess[0]))

    check_proper(pooled.model, pooled.space, found.optima.point[0])
    optima, clock = found.optima, aliases.clock_of(rough)
    if clock and not progress.interrupted:
        optima = Minima.joined([optima, aliases.descended(horizons, clock, optima.point[0])])
    if pooled.model.blocks and len(pooled.model.states) > 1 and not progress.interrupted:
        # The subjects' effects may favour one of the pool's lesser optima.
        optima = Minima.joined([optima, beyond_ridges(rough, optima)])
    optima = distinct(optima, BEHIND, _MOST_OPTIMA)
    solution = Solution(_whole(pooled, optima), problem.numerics, optima, progress)
    solution = solution.noting([] if found.confirmed else [uncertain_optimum(found.starts)])
    progress.stage("polishing", "steps")
    if not pooled.model.blocks:
        solution = refined(solution, partial(_regrown, problem))
        if not np.isfinite(solution.optima.value[0]):
            raise undefined(pooled.likelihood, solution.values())
    return aliases.slowest(solution, clock, problem.start) if clock else solution


def _found(
    problem: Problem, rough: SeriesTarget, scatter: Scatter, horizons: Horizons, progress: Progress
) -> Found:
    request, space, kernel = problem.request, rough.space, rough.likelihood.solver.kernel
    # A small model can afford the starts that it takes to meet each of its mirror images.
    opening = int(np.clip(4000 // (len(kernel.entries) * (space.size + 7) + 1), 4, 16))
    openers: list[StartGenerator] = [Opening(rough, scatter, opening)]
    if problem.start or is_regression(rough):
        # A user vouches for a start, but a linear model's mirror images are cheap to find.
        weight = 1 if kernel.linear else 2
        openers.insert(0, Given(rough, scatter, 1, problem.start, weight))
    others: list[StartGenerator] = [
        Dimensional(rough, scatter, _TOGETHER),
        Hopping(rough, scatter, _TOGETHER),
        horizons,
        *[Adhesions(rough, scatter, horizons)] * has_room(rough.likelihood),
        Bounds(rough, scatter, _TOGETHER),
    ]
    plan = Search(rough, [*openers, *others], space.free)

    size = len(space.coordinates) + 2 * len(space.functions) + 5
    rule = Rule(
        partial(judge, rough, problem.has_effects and rough.dataset.subjects > 1),
        patience=round(request.effort * _PATIENCE * size),
        least_patience=round((request.effort - 1) * _PATIENCE * size),
        budget=request.effort * _WORK * size,
    )
    return multistart(
        plan, rule, Runner(plan, request.workers, request.executor, progress), progress
    )


def _regrown(problem: Problem, solution: Solution) -> Floats:
    target = SeriesTarget.of(solution.likelihood, solution.space)
    horizons = Horizons(target, Scatter(solution.space, problem.scales))
    return horizons.grown(Starts(solution.best[None]), _WORK).points


def _rough_target(problem: Problem) -> SeriesTarget:
    """On a part of the data that is enough to search in."""
    likelihood = problem.pooled.likelihood
    model, dataset = likelihood.model, likelihood.dataset
    wanted = max(_SUBJECTS, int(_ROWS / np.diff(likelihood.first_row).mean()))
    # Subjects that are all alike are an experiment's conditions, each of which may be needed.
    if (problem.has_effects and dataset.subjects > 2 * wanted) or dataset.subjects > 10 * wanted:
        chosen = np.sort(np.random.default_rng(0).choice(dataset.subjects, wanted, replace=False))
        part = exact_likelihood(model, select(dataset, chosen), problem.numerics)
        if len(set(part.observations.measurements.observation)) == len(model.observations):
            log.debug("searching in %d of the %d subjects", wanted, dataset.subjects)
            likelihood = part
    if likelihood.observations.crowded:
        log.debug("searching in some of the rows")
        likelihood = likelihood.using(likelihood.observations.thinned())
    return problem.pooled.given(likelihood)


def _with_step_limit(rough: SeriesTarget, scatter: Scatter, problem: Problem) -> SeriesTarget:
    """A curve is given up if it needs far more steps than the rows can show, or the guess took."""
    likelihood = rough.likelihood.at(Resolution(_TOLERANCE))
    guess = rough.space.locate(problem.start, scatter.guess[None])
    steps = likelihood.evaluate(rough.space.values(guess), 1).solved.most_steps
    rows = int(np.diff(likelihood.observations.times.first).max())
    return rough.given(likelihood.at(Resolution(_TOLERANCE, 600 + 5 * max(rows, steps))))


def _whole(pooled: SeriesTarget, optima: Minima) -> SeriesTarget:
    """With all the data, whose crowded rows are condensed for curves like the best one."""
    likelihood: Likelihood = pooled.likelihood
    values = pooled.values_at(optima.point[0])
    check_start(likelihood, values)
    check_zero_predictions(likelihood, values)
    if not likelihood.observations.crowded:
        return pooled
    return pooled.given(
        condense(likelihood, chosen_knots(likelihood.solver, values, Resolution(1e-6)))
    )

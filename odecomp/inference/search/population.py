"""A population's optimum, starting from those of its subjects pooled."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.optimise.optima import distinct
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.checks.findings import RIVAL, rivals_of, several_optima
from odecomp.inference.checks.undefined import undefined
from odecomp.inference.parameters.effects import effects_of, wide_start
from odecomp.inference.parameters.unknowns import effect_units, population_space
from odecomp.inference.problem import Problem
from odecomp.inference.refinement import resolved
from odecomp.inference.search.marginal import FIRST_BARRIER, maximised
from odecomp.inference.solution import BEHIND, Solution
from odecomp.inference.targets.population import PopulationTarget
from odecomp.language.model import Prior
from odecomp.likelihood.numerics import Numerics
from odecomp.numerics.lanes import WIDTH
from odecomp.parameters import kind_of
from odecomp.solver.solver import Resolution

log = logging.getLogger(__name__)

_BRANCHES = 3
#: A rough pooled search leaves mirror images this many nats apart.
_POOLED_TIE = 0.5
_STEPS = 60
#: The nats left to gain at which a FOCE optimum is near enough to go on from.
_NEAR = 0.003
_MOST_ROUNDS = 6
#: Behind the barrier, a descent comes within so many nats of its optimum.
_WITHIN = 0.1
#: A coordinate has run off if it is so far from its rough size, and has less information than this.
_FAR, _IDLE = 2.0, 0.25


def with_effects(problem: Problem, pooled: Solution) -> Solution:
    """With what each subject has to itself integrated out."""
    if not problem.has_effects:
        return pooled
    pooled.progress.stage("subjects", "steps")
    request, pooled = problem.request, pooled.preferring(problem.start, _POOLED_TIE)
    target, numerics = _population_target(pooled, problem.own_starts, request.estimator == "foce")
    solution, space = replace(pooled, target=target, numerics=numerics), target.space
    spreads = {name: value for name, value in request.start.items() if kind_of(name) == "sd"}
    hills = [0, *rivals_of(pooled, within=BEHIND)][:_BRANCHES]
    starts = np.array([_drawn_in(pooled, point) for point in pooled.optima.point[hills]])
    points = space.locate(spreads, space.carried(pooled.space, starts))
    solution, mirrors = _best_branch(solution, target, points)
    if not np.isfinite(solution.optima.value[0]):
        raise undefined(solution.likelihood, pooled.values() | space.values(solution.best[None]))
    behind, finer = mirrors.value - solution.optima.value[0], resolved(solution).solution
    if finer.numerics.tolerance < numerics.tolerance:
        solution = _polished(finer)
    if not (request.sampling or target.final):
        solution = maximised(solution)
    mirrors = replace(mirrors, value=solution.optima.value[0] + behind)
    shown = replace(solution, optima=Minima.joined([solution.optima, mirrors]))
    return solution.noting(several_optima(shown, mixed=False)) if len(mirrors) else solution


def _drawn_in(pooled: Solution, point: Floats) -> Floats:
    """With each parameter as near its rough size as the pool allows. One that has run off, as a
    rate may to 0 or infinity, would have no gradient to bring it back."""
    for i in np.flatnonzero(pooled.space.having("parameter") & (np.abs(point) > _FAR)):
        line = np.repeat(point[None], WIDTH, axis=0)
        line[:, i] *= np.append(np.geomspace(1, 0.2, WIDTH - 1), 0)
        density = pooled.target.log_density(line)
        point = line[np.flatnonzero(density >= density[0] - _POOLED_TIE)[-1]]
    return point


def _population_target(
    pooled: Solution, own: Mapping[str, Prior | None], final: bool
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
    target = PopulationTarget(likelihood, space, effects_of(model, dataset, units, starts), final)
    return target, replace(pooled.numerics, tolerance=tolerance)


def _polished(solution: Solution, starts: Floats | None = None, tolerance: float = 0) -> Solution:
    assert isinstance(solution.target, PopulationTarget)
    rough = not (solution.space.density or solution.target.final)
    return solution.polished(starts, iterations=_STEPS, tolerance=max(_NEAR * rough, tolerance))


def _optimum(
    solution: Solution, target: PopulationTarget, point: Floats, tolerance: float = 0
) -> Solution:
    """The optimum from a point, at which no subject has a likelier mode than the one it is in."""
    target = target.over(target.space)
    guarded = solution.of(replace(target, barrier=FIRST_BARRIER))
    inside = _polished(guarded, point[None], max(_WITHIN, tolerance))
    found = _polished(inside.of(target), None, tolerance)
    for _ in range(_MOST_ROUNDS):
        if solution.progress.interrupted or found.optima.value[0] == np.inf:
            break
        if not found.target.reconsider(found.best):
            break
        log.debug("a subject has a likelier mode")
        found = _polished(found, None, tolerance)
    return found


def _revived(found: Solution, target: PopulationTarget) -> Solution:
    """The better of an optimum, and the one from the rough sizes of its idle coordinates."""
    idle = (found.optima.curvature[0].diagonal() < _IDLE) & (np.abs(found.best) > _FAR)
    idle &= target.space.having("parameter", "spread")
    if not idle.any() or found.progress.interrupted:
        return found
    log.debug("trying %d idle coordinates again", idle.sum())
    again = _optimum(found, target, np.where(idle, 0, found.best))
    return again if again.optima.value[0] < found.optima.value[0] - _NEAR else found


def _branch(solution: Solution, target: PopulationTarget, point: Floats, lead: float) -> Solution:
    """One that stays out of reach of the `lead` is left rough."""
    if lead < np.inf:
        rough = _optimum(solution, target, point, RIVAL / 4)
        if rough.optima.value[0] > lead + 1.5 * RIVAL:
            return rough
        point = rough.best
    return _revived(_optimum(solution, target, point), target)


def _best_branch(
    solution: Solution, target: PopulationTarget, points: Floats
) -> tuple[Solution, Minima]:
    """The first start's optimum, unless another is clearly better; and its rivals.

    Mirror images of one curve, such as flip-flop kinetics, differ in a population only by how well
    they suit its `vary` statements. A nat or two is no reason to leave the expected one.
    """
    branches: list[Solution] = []
    for point in points:
        lead = min((branch.optima.value[0] for branch in branches), default=np.inf)
        branches.append(_branch(solution, target, point, lead))
    values = np.array([branch.optima.value[0] for branch in branches])
    chosen = branches[0 if values[0] < values.min() + RIVAL else values.argmin()]
    if chosen.optima.value[0] == np.inf:
        return chosen, chosen.optima.take([])
    rivals = [_mirror(chosen, *pair, target, points) for pair in zip(branches, points, strict=True)]
    everything = distinct(Minima.joined(rivals))
    return chosen, everything.take(everything.value < chosen.optima.value[0] + RIVAL)


def _mirror(
    chosen: Solution, branch: Solution, start: Floats, target: PopulationTarget, starts: Floats
) -> Minima:
    """The best of a branch that is not the chosen one's, or nothing.

    The subjects' spread can fill the dip between two mirror images of the pool, and a branch then
    slides into the other. Its image is still worth showing, so it is held by one coordinate.
    """
    both = replace(chosen, optima=Minima.joined([chosen.optima, branch.optima]))
    if branch is not chosen and len(rivals_of(both)):
        return branch.optima
    curve = target.space.having("parameter")
    distances = np.abs(starts - chosen.best)[:, curve].sum(axis=1)
    nearest = starts[distances.argmin()]
    if (start == nearest).all() or branch.optima.value[0] > chosen.optima.value[0] + RIVAL:
        return branch.optima.take([])
    held = np.argmax(curve * np.abs(start - nearest) / chosen.errors())
    free = np.arange(len(start)) != held
    log.debug("a branch slid into another, and is held by coordinate %d", held)
    return branch.of(target.over(target.space)).polished(start[None], free, _STEPS, _NEAR).optima

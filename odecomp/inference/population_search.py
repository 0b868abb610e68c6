"""A population's optimum, starting from those of its subjects pooled."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.inference import diagnosis
from odecomp.inference.effects import effects_of, wide_start
from odecomp.inference.failure import undefined
from odecomp.inference.located import Located, resolved
from odecomp.inference.objective import Objective
from odecomp.inference.population import PopulationObjective
from odecomp.inference.search import Optima, distinct
from odecomp.inference.unknowns import population_space
from odecomp.language.model import Prior
from odecomp.smoothing.exact import Resolution

_BRANCHES = 3
#: A rough pooled search leaves mirror images this many nats apart.
_POOLED_TIE = 0.5
_STEPS = 60
#: So many steps in a row that gain nothing mean a jagged objective.
_PATIENCE = 4


def population_optima(
    pooled: Located, own: Mapping[str, Prior | None], start: Mapping[str, float]
) -> tuple[Located, float]:
    """`own` has the starts that each subject has to itself. Also returns the signal's size."""
    pooled = pooled.preferring(start, _POOLED_TIE)
    located = _as_population(pooled, own)
    space, spreads = located.space, {n: v for n, v in start.items() if n.startswith("sd(")}
    points = space.locate(spreads, space.carried(pooled.space, pooled.optima.point[:_BRANCHES]))
    located = _best_branch(located, points)
    if not np.isfinite(located.optima.value[0]):
        values = Objective.values_at(located.objective, located.best)
        raise undefined(located.marginal, pooled.objective.values_at(pooled.best) | values)

    # A prior may put a second optimum at no variation at all.
    priors = {c.name: c.prior for c in space.coordinates if c.role == "spread" and c.prior}
    by_prior = space.locate({n: p.from_normal(0.0) for n, p in priors.items()}, located.best[None])
    if (located.best - by_prior[0]).max(initial=0) > 3:
        located = located.polished(np.concatenate([located.best[None], by_prior]))

    finer, signal = resolved(located)
    exact, objective = finer.marginal.exact, finer.objective
    assert isinstance(objective, PopulationObjective)
    tries = int(not space.density) if exact.kernel.linear and not exact.timeline.moves else 4
    if (tries and objective.reconsider(finer.best, tries)) or finer is not located:
        finer = finer.polished()
    return finer, signal


def _as_population(pooled: Located, own: Mapping[str, Prior | None]) -> Located:
    model, dataset = pooled.marginal.exact.model, pooled.marginal.exact.dataset
    values = dict(zip(pooled.space.names, pooled.space.slopes(pooled.best)[0], strict=True))
    sizes = {c.name: c.size for c in pooled.space.coordinates}
    starts = {
        name: prior or wide_start(values[name], 10 * max(abs(values[name]), sizes[name]))
        for name, prior in own.items()
    }
    space = population_space(model, pooled.space, pooled.best, set(own))
    units = {c.name[len("sd(") : -1]: c.size for c in space.coordinates if c.role == "spread"}
    effects = effects_of(model, dataset, units, starts)
    tolerance = min(pooled.numerics.tolerance, 1e-3 if space.density else 1e-5)
    marginal = replace(pooled.marginal, resolution=Resolution(tolerance))
    objective = PopulationObjective(marginal, space, effects)
    return Located(objective, replace(pooled.numerics, tolerance=tolerance), pooled.optima)


class _Stuck:
    def __init__(self) -> None:
        self._values: list[float] = []

    def __call__(self, _: Floats, values: Floats, iteration: int) -> Bools:
        self._values.append(values[0])
        return np.array([iteration > _PATIENCE and self._values[-1 - _PATIENCE] <= values[0]])


def _optimum(located: Located, point: Floats) -> Located:
    """Laplace's optimum; or, where subjects with two modes make that jagged, the linearised one."""
    fresh = replace(located, objective=located.objective.changed())
    found = fresh.polished(point[None], iterations=_STEPS, hopeless=_Stuck())
    if found.optima.converged[0] or not np.isfinite(found.optima.value[0]):
        return found
    smooth = replace(found, objective=found.objective.changed(linearised=True))
    smooth = smooth.polished(iterations=_STEPS // (3 if located.space.density else 1), damping=0.1)
    if located.space.density or not smooth.optima.converged[0]:
        return smooth
    again = replace(smooth, objective=smooth.objective.changed(linearised=False))
    again = again.polished(iterations=_STEPS, hopeless=_Stuck())
    return again if again.optima.converged[0] else smooth


def _best_branch(located: Located, points: Floats) -> Located:
    """The first start's optimum, unless another is clearly better.

    Mirror images of one curve, such as flip-flop kinetics, differ in a population only by how well
    they suit its `vary` statements. A nat or two is no reason to leave the expected one.
    """
    branches = [_optimum(located, point) for point in points]
    values = np.array([branch.optima.value[0] for branch in branches])
    chosen = branches[0 if values[0] < values.min() + diagnosis.RIVAL else values.argmin()]
    others = [branch.optima for branch in branches if branch is not chosen]
    if not (others and np.isfinite(chosen.optima.value[0])):
        return chosen
    rivals = distinct(Optima.joined(others))
    everything = replace(chosen, optima=Optima.joined([chosen.optima, rivals]))
    none = np.zeros(located.space.size, bool)
    return replace(chosen, findings=tuple(diagnosis.multiple_optima(everything, none, False)))

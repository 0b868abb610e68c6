"""A population's posterior, as the hierarchical engine sees it."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.hierarchy import Guide, Hierarchy
from odecomp.engines.mixture import Mixture
from odecomp.inference.centred import Centred
from odecomp.inference.population import PopulationObjective
from odecomp.inference.search import Optima
from odecomp.inference.space import Space, partial_name
from odecomp.smoothing.kernels.observe import ON_LOCATION
from odecomp.smoothing.marginal import columns

_STEP = 1e-3
#: A likelihood's cost is judged from its cells, and is so many times more if the ODE is nonlinear.
_CHEAP_CELLS, _NONLINEAR = 22, 4


def hierarchy_of(objective: PopulationObjective) -> Hierarchy:
    space, effects, marginal = objective.space, objective.effects, objective.marginal

    def shared(points: Floats) -> tuple[dict[str, Any], Floats, Floats, Floats]:
        values, prior = space.evaluate(points)
        return values, prior, *effects.distribution(values, len(points))

    def likelihood(values: dict[str, Any], vectors: Floats) -> Floats:
        return marginal.log_likelihood(values | effects.own(values, vectors), vectors.shape[2])

    rows = marginal.cells / effects.subjects
    work = max(rows / _CHEAP_CELLS * (1 if marginal.exact.kernel.linear else _NONLINEAR), 1)
    scales = space.having("spread", "noise")
    return Hierarchy(shared, likelihood, scales, _blocks(objective), Centred(space, effects), work)


def _blocks(objective: PopulationObjective) -> tuple[Ints, ...]:
    """Each effect's typical value with its spread, each `vary`'s correlations, the noise, and the
    rest."""
    space = objective.space
    sets = [[name, f"sd({name})"] for name in objective.effects.varying]
    sets += [[partial_name(*pair) for pair in combinations(b.names, 2)] for b in space.blocks]
    blocks = [np.flatnonzero(np.isin(space.names, names)) for names in sets]
    blocks.append(np.flatnonzero(space.having("noise")))
    blocks.append(np.setdiff1d(np.arange(space.size), np.concatenate(blocks)))
    return tuple(block for block in blocks if len(block))


def guide_of(objective: PopulationObjective, point: Floats) -> Guide:
    subjects = objective.subjects_at(point)
    mode, gradient, information = subjects.mode, subjects.gradient, subjects.information
    pull = (information @ mode[..., None])[..., 0] - gradient
    noise, measure = objective.space.having("noise"), _straightening(objective.space)
    slopes = (measure(point + _STEP) - measure(point - _STEP)) / (2 * _STEP)
    return Guide(
        point,
        measure,
        np.moveaxis(information, 0, 2).copy(),
        pull.T.copy(),
        (subjects.cross * ~noise / slopes).swapaxes(0, 1).copy(),
        _sharpening(objective, point) / slopes,
    )


def _straightening(space: Space) -> Callable[[Floats], Floats]:
    """Curves follow an unbounded unknown's value more evenly than they do its coordinate."""
    bent = np.zeros(space.size, bool)
    bent[: len(space.names)] = [
        not c.linear and c.limits(dict.fromkeys(space.names, 1.0)) == (None, None)
        for c in space.coordinates
    ]
    return lambda points: np.where(bent, np.sinh(points), points)


def _sharpening(objective: PopulationObjective, point: Floats) -> Floats:
    """How the rows' mean log information follows each noise coordinate."""
    noise, own = objective.space.having("noise"), objective.values_at(point)
    moves = np.concatenate([np.zeros((1, len(point))), _STEP * np.eye(len(point))[noise]])
    values = objective.space.evaluate(point + moves)[0]
    values |= columns({name: own[name] for name in objective.effects.names}, slice(1))
    details = objective.marginal.evaluate(values, len(moves), details=True).details
    assert details is not None
    slopes = np.zeros(len(point))
    ratios = details[ON_LOCATION, :, 1:] / details[ON_LOCATION, :, :1]
    slopes[noise] = np.nan_to_num(np.log(ratios), posinf=0, neginf=0).mean(axis=0) / _STEP
    return slopes


def mixture_of(optima: Optima, covariances: Floats) -> Mixture:
    """Each optimum gets its Laplace mass, but enough to be tried."""
    log_mass = 0.5 * np.linalg.slogdet(covariances)[1] - optima.value
    return Mixture(np.exp(log_mass - log_mass.max()) + 0.05, optima.point, 1.1 * covariances, 15.0)

"""A population's posterior, as the hierarchical engine sees it."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.mcmc.hierarchical.gibbs import Guide, Hierarchy
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.parameters.coordinates import ASINH
from odecomp.inference.parameters.space import Space
from odecomp.inference.sampling.centred import Centred
from odecomp.inference.targets.population import PopulationTarget
from odecomp.likelihood.observe import ON_LOCATION
from odecomp.parameters import partial_name, sd_name
from odecomp.solver.batch import columns

_STEP = 1e-3
#: A likelihood's cost is judged from its cells, and is so many times more if the ODE is nonlinear.
_CHEAP_CELLS, _NONLINEAR = 22, 4


def hierarchy_of(target: PopulationTarget) -> Hierarchy:
    space, effects, likelihood = target.space, target.effects, target.likelihood

    def shared(points: Floats) -> tuple[dict[str, Any], Floats, Floats, Floats]:
        values, prior = space.evaluate(points)
        return values, prior, *effects.distribution(values, len(points))

    def log_likelihood(values: dict[str, Any], vectors: Floats) -> Floats:
        return likelihood.log_likelihood(values | effects.own(values, vectors), vectors.shape[2])

    rows = 8 * likelihood.cells_a_set / effects.subjects
    work = max(rows / _CHEAP_CELLS * (1 if likelihood.solver.kernel.linear else _NONLINEAR), 1)
    scales = space.having("spread", "noise")
    return Hierarchy(shared, log_likelihood, scales, _blocks(target), Centred(space, effects), work)


def _blocks(target: PopulationTarget) -> tuple[Ints, ...]:
    """Each effect's typical value with its spread, each `vary`'s correlations, the noise, and the
    rest."""
    space = target.space
    sets = [[name, sd_name(name)] for name in target.effects.varying]
    sets += [[partial_name(*pair) for pair in combinations(b.names, 2)] for b in space.blocks]
    blocks = [np.flatnonzero(np.isin(space.names, names)) for names in sets]
    blocks.append(np.flatnonzero(space.having("noise")))
    blocks.append(np.setdiff1d(np.arange(space.size), np.concatenate(blocks)))
    return tuple(block for block in blocks if len(block))


def guide_of(target: PopulationTarget, point: Floats) -> Guide:
    subjects = target.subjects_at(point)
    mode, gradient, information = subjects.mode, subjects.gradient, subjects.information
    pull = (information @ mode[..., None])[..., 0] - gradient
    noise, measure = target.space.having("noise"), _straightening(target.space)
    slopes = (measure(point + _STEP) - measure(point - _STEP)) / (2 * _STEP)
    return Guide(
        point,
        measure,
        np.moveaxis(information, 0, 2).copy(),
        pull.T.copy(),
        (subjects.cross * ~noise / slopes).swapaxes(0, 1).copy(),
        _sharpening(target, point) / slopes,
    )


def _straightening(space: Space) -> Callable[[Floats], Floats]:
    """Curves follow an unbounded unknown's value more evenly than they do its coordinate."""
    bent = np.zeros(space.size, bool)
    bent[: len(space.names)] = [c.transform is ASINH for c in space.coordinates]
    return lambda points: np.where(bent, np.sinh(points), points)


def _sharpening(target: PopulationTarget, point: Floats) -> Floats:
    """How the rows' mean log information follows each noise coordinate."""
    noise, own = target.space.having("noise"), target.values_at(point)
    moves = np.concatenate([np.zeros((1, len(point))), _STEP * np.eye(len(point))[noise]])
    values = target.space.values(point + moves)
    values |= columns({name: own[name] for name in target.effects.names}, slice(1))
    details = target.likelihood.evaluate(values, len(moves), details=True).details
    slopes = np.zeros(len(point))
    ratios = details[ON_LOCATION, :, 1:] / details[ON_LOCATION, :, :1]
    slopes[noise] = np.nan_to_num(np.log(ratios), posinf=0, neginf=0).mean(axis=0) / _STEP
    return slopes


def mixture_of(optima: Minima, covariances: Floats) -> Mixture:
    """Each optimum gets its Laplace mass, but enough to be tried."""
    log_mass = 0.5 * np.linalg.slogdet(covariances)[1] - optima.value
    return Mixture(np.exp(log_mass - log_mass.max()) + 0.05, optima.point, 1.1 * covariances, 15.0)

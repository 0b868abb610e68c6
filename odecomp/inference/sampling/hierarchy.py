"""A population's posterior, as the hierarchical engine sees it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.mcmc.hierarchical.gibbs import Hierarchy
from odecomp.engines.mcmc.hierarchical.guide import Expansion
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.parameters.coordinates import ASINH
from odecomp.inference.sampling.centred import Centred
from odecomp.inference.targets.laplace import expand_effects
from odecomp.inference.targets.population import PopulationTarget

_STEP = 1e-3
#: For differences of an information, which is itself made of differences.
_WIDE_STEP = 0.05
#: What NumPy spends on each subject, in the kernels' multiplications.
_SUBJECT_WORK = 100


def hierarchy_of(target: PopulationTarget, work: float) -> Hierarchy:
    """`work` is that of one evaluation of the likelihood."""
    space, effects, likelihood = target.space, target.effects, target.likelihood

    def shared(points: Floats) -> tuple[dict[str, Any], Floats, Floats, Floats]:
        values, prior = space.evaluate(points)
        return values, prior, *effects.distribution(values, len(points))

    def log_likelihood(values: dict[str, Any], vectors: Floats) -> Floats:
        return likelihood.log_likelihood(values | effects.own(values, vectors), vectors.shape[2])

    work += _SUBJECT_WORK * effects.subjects
    return Hierarchy(
        shared, log_likelihood, partial(_expansion, target), Centred(space, effects), work
    )


def _expansion(target: PopulationTarget, point: Floats) -> Expansion:
    subjects = target.subjects_at(point)
    mode, gradient, information = subjects.mode, subjects.gradient, subjects.information
    pull = (information @ mode[..., None])[..., 0] - gradient
    (sharpening, cross), measure = _sharpening(target, point), _straightening(target)
    slopes = (measure(point + _STEP) - measure(point - _STEP)) / (2 * _STEP)
    return Expansion(
        point,
        measure,
        np.moveaxis(information, 0, 2).copy(),
        pull.T.copy(),
        (cross / slopes).swapaxes(0, 1).copy(),
        sharpening / slopes,
    )


def _straightening(target: PopulationTarget) -> Callable[[Floats], Floats]:
    """Curves follow an unbounded unknown's value more evenly than they do its coordinate.

    Beside slack, they follow the noise's variance, which leaves them at rest as it falls to 0.
    """
    space, slack = target.space, target.likelihood.slack is not None
    powers = {
        i: (c.transform.forward, 1 if c.transform is ASINH else 2)
        for i, c in enumerate(space.coordinates)
        if c.transform is ASINH or (slack and c.role == "noise")
    }

    def measure(points: Floats) -> Floats:
        measured = points.copy()
        for i, (forward, power) in powers.items():
            measured[..., i] = forward(points[..., i]) ** power
        return measured

    return measure


def _sharpening(target: PopulationTarget, point: Floats) -> tuple[Floats, Floats]:
    """How the effects' mean log information follows each noise coordinate and adhesion.

    Also `Subjects.cross`, with what that leaves of their effect on the gradient.
    """
    noise, mode = target.space.having("noise", "adhesion"), target.subjects_at(point).mode
    moves = np.concatenate([np.zeros((1, len(point))), _WIDE_STEP * np.eye(len(point))[noise]])
    found = expand_effects(
        target.likelihood, target.effects, target.space.values(point + moves),
        mode[:, None].repeat(len(moves), axis=1), np.arange(len(mode)),
    )  # fmt: skip
    information, slopes = np.diagonal(found.information, 0, 2, 3), np.zeros(len(point))
    logs = np.log(information[:, 1:] / information[:, :1])
    seen = np.isfinite(logs)
    slopes[noise] = logs.sum(axis=(0, 2), where=seen) / seen.sum(axis=(0, 2)).clip(1) / _WIDE_STEP
    slopes = slopes.clip(-2, 2)  # as a variance does; more is the differences' own error
    cross = target.subjects_at(point).cross.copy()
    flattened = found.gradient[:, 1:] * np.exp(-_WIDE_STEP * slopes[noise])[:, None]
    cross[..., noise] = (
        np.nan_to_num(flattened - found.gradient[:, :1], posinf=0, neginf=0).mT / _WIDE_STEP
    )
    return slopes, cross


def mixture_of(optima: Minima, covariances: Floats) -> Mixture:
    """Each optimum gets its Laplace mass, but enough to be tried."""
    log_mass = 0.5 * np.linalg.slogdet(covariances)[1] - optima.value
    return Mixture(np.exp(log_mass - log_mass.max()) + 0.05, optima.point, 1.1 * covariances, 15.0)

"""A population's posterior, as the hierarchical engine sees it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.engines.mcmc.hierarchical.gibbs import Hierarchy
from odecomp.engines.mcmc.hierarchical.guide import Expansion
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.parameters.coordinates import ASINH
from odecomp.inference.sampling.centred import Centred
from odecomp.inference.targets.laplace import expand_effects, find_modes
from odecomp.inference.targets.population import PopulationTarget

_STEP = 1e-3
#: In nats, left to gain. An expansion need not be about the very mode.
_NEAR_MODE = 0.02
#: For differences of an information, which is itself made of differences.
_WIDE_STEP = 0.05
#: What NumPy spends on each subject, in the kernels' multiplications.
_SUBJECT_WORK = 100


def hierarchy_of(target: PopulationTarget, optimum: Floats, work: float) -> Hierarchy:
    """`work` is that of one evaluation of the likelihood."""
    space, effects, likelihood = target.space, target.effects, target.likelihood

    def shared(points: Floats) -> tuple[dict[str, Any], Floats, Floats, Floats]:
        values, prior = space.evaluate(points)
        return values, prior, *effects.distribution(values, len(points))

    def log_likelihood(values: dict[str, Any], vectors: Floats) -> Floats:
        return likelihood.log_likelihood(values | effects.own(values, vectors), vectors.shape[2])

    work += _SUBJECT_WORK * effects.subjects
    return Hierarchy(
        shared,
        log_likelihood,
        partial(_expansion, target, target.subjects_at(optimum).mode),
        Centred(space, effects),
        work,
    )


def _expansion(target: PopulationTarget, near: Floats, point: Floats) -> Expansion:
    """About the subjects' modes, which are sought from `near`."""
    q, values = target.effects.size, target.space.values(point[None])
    mode = find_modes(target.likelihood, target.effects, values, near, _NEAR_MODE)[0]
    _, slope, joint = (part[:, 0] for part in target.joint(point, mode[:, None]))
    information, cross = joint[:, :q, :q], joint[:, :q, q:]
    pull = (information @ mode[..., None])[..., 0] - slope[:, :q]
    noise, measure = target.space.having("noise", "adhesion"), _straightening(target)
    sharpening = np.zeros(len(point))
    sharpening[noise], cross[..., noise] = _sharpening(target, point, mode, noise)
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


def _sharpening(
    target: PopulationTarget, point: Floats, mode: Floats, noise: Bools
) -> tuple[Floats, Floats]:
    """How the effects' mean log information follows each of the `noise` coordinates.

    Also what that leaves of their effect on the gradient, as `Expansion.cross` by subject.
    """
    moves = np.concatenate([np.zeros((1, len(point))), _WIDE_STEP * np.eye(len(point))[noise]])
    found = expand_effects(
        target.likelihood, target.effects, target.space.values(point + moves),
        mode[:, None].repeat(len(moves), axis=1), np.arange(len(mode)),
    )  # fmt: skip
    information = np.diagonal(found.information, 0, 2, 3)
    logs = np.log(information[:, 1:] / information[:, :1])
    seen = np.isfinite(logs)
    slopes = logs.sum(axis=(0, 2), where=seen) / seen.sum(axis=(0, 2)).clip(1) / _WIDE_STEP
    slopes = slopes.clip(-2, 2)  # as a variance does; more is the differences' own error
    flattened = found.gradient[:, 1:] * np.exp(-_WIDE_STEP * slopes)[:, None]
    cross = np.nan_to_num(flattened - found.gradient[:, :1], posinf=0, neginf=0).mT / _WIDE_STEP
    return slopes, cross


def mixture_of(optima: Minima, covariances: Floats) -> Mixture:
    """Each optimum gets its Laplace mass, but enough to be tried."""
    log_mass = 0.5 * np.linalg.slogdet(covariances)[1] - optima.value
    return Mixture(np.exp(log_mass - log_mass.max()) + 0.05, optima.point, 1.1 * covariances, 15.0)

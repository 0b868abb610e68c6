"""A search along rays for what importance sampling cannot see: plateaus and further modes."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.first_fit import FirstFit, first_fit
from odecomp.engines.mcmc.adaptation.newton import climb
from odecomp.engines.mcmc.density import Density
from odecomp.engines.mcmc.proposals.mixture import Mixture

_DEEPEST = 60.0  # rays end where the log density has fallen this far
_RANDOM_RAYS, _MOST_CLIMBS = 48, 3
#: A log ratio of target to proposal that shows the proposal to have missed a place.
_MISSED = 3.0
_NEGLIGIBLE = -12.0  # the log of a share of the target


def surveyed(density: Density, rng: Generator, fit: FirstFit, budget: int) -> FirstFit:
    """Fitted again with a component at each peak that Newton's method finds from the rays."""
    mixture, log_mass = fit.mixture, fit.sample.log_mass
    far, heights = _along_rays(density, mixture, log_mass, rng)
    excess = heights - log_mass - fit.proposal.defended().log_density(far)
    leads = far[np.argsort(-excess)][: np.count_nonzero(excess > _MISSED)]
    complete, effort = not len(leads), min(budget // 8, 1000 + 10 * mixture.dim**2)
    white = (leads - mixture.means[0]) @ mixture.inverse_roots[0].T
    for _ in range(_MOST_CLIMBS):
        if not len(leads):
            break
        mean, shape = climb(density, leads[0], mixture.roots[0], effort)
        height = density(mean[None])[0] - log_mass
        share = height + np.linalg.slogdet(2 * np.pi * shape)[1] / 2
        if share > _NEGLIGIBLE and height > mixture.log_density(mean[None])[0] + 1:
            mixture = mixture.joined(mean[None], shape[None], 1 / (mixture.size + 1), mixture.df[0])
        # The next climb starts well away from this one.
        apart = np.linalg.norm(white - white[0], axis=1) > np.linalg.norm(white[0])
        leads, white = leads[apart], white[apart]
    if mixture is not fit.mixture:
        fit = first_fit(density, rng, mixture, budget)
    return replace(fit, complete=complete)


def _along_rays(
    density: Density, mixture: Mixture, log_mass: float, rng: Generator
) -> tuple[Floats, Floats]:
    """Far points where the target is high or has stopped falling, and its values there.

    Rays leave each component along each coordinate, with the others fixed and with the others
    following, and in random directions. `log_mass` is the log of the target's integral.
    """
    origins, directions = _rays(mixture, rng)
    peaks = (log_mass + mixture.log_density(mixture.means)).repeat(len(origins) // mixture.size)
    radii = 4 * 1.5 ** np.arange(4)
    previous = np.full((1, len(origins)), np.inf)
    found, heights = [], []
    while len(origins) and radii[0] < 5000:
        points = origins + radii[:, None, None] * directions
        values = density(points.reshape(-1, mixture.dim)).reshape(len(radii), -1)
        level = (np.diff(np.vstack([previous, values]), axis=0) > -1) & (values > peaks - _DEEPEST)
        # The further out, the more room there is, and the lower a density that matters.
        odd = level | (values > peaks - 5 - 2 * np.log(radii)[:, None])
        found.append(points[odd])
        heights.append(values[odd])
        alive = values[-1] > peaks - _DEEPEST
        origins, directions, peaks = origins[alive], directions[alive], peaks[alive]
        previous, radii = values[-1:, alive], radii[-1] * 1.5 ** np.arange(1, 3)
    return np.concatenate(found), np.concatenate(heights)


def _rays(mixture: Mixture, rng: Generator) -> tuple[Floats, Floats]:
    """Origins and directions, each direction one SD long."""
    dim, roots = mixture.dim, mixture.roots
    random = rng.standard_normal((mixture.size, _RANDOM_RAYS // 2, dim))
    white = np.concatenate([roots, mixture.inverse_roots.mT, random], axis=1)
    white /= np.linalg.norm(white, axis=2, keepdims=True)
    directions = np.einsum("kij,knj->kni", roots, np.concatenate([white, -white], axis=1))
    return mixture.means.repeat(directions.shape[1], axis=0), directions.reshape(-1, dim)

"""Each group's likelihood as a normal in its effects, for any shared unknowns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from odecomp.arrays import Floats

#: A tail is one in so many points, where that leaves a few. The first lies some 2 SDs out, which
#: the kernels must span, and the second where walkers would stick.
_TAILS, _FEWEST, _BANDWIDTH = (30, 400), 8, 2.0


@dataclass(frozen=True)
class Expansion:
    """Each group's log likelihood as k (v' (pull - cross d) - v' information v / 2).

    Here d is the `measure` of the shared unknowns less that of `point`, and k = exp(sharpening @ d)
    follows the noise.
    """

    point: Floats
    measure: Callable[[Floats], Floats]
    #: (effect, effect, group), (effect, group) and (effect, group, dim).
    information: Floats
    pull: Floats
    cross: Floats
    sharpening: Floats

    @property
    def defined(self) -> bool:
        parts = self.information, self.pull, self.cross, self.sharpening
        return bool(self.information.any() and np.isfinite(sum(part.sum() for part in parts)))


class Guide:
    """Expansions about some points, each weighted by a normal kernel with this `covariance`."""

    def __init__(self, expansions: list[Expansion], covariance: Floats) -> None:
        self.groups, self._measure = expansions[0].pull.shape[1], expansions[0].measure
        self._points = np.array([e.point for e in expansions])
        self._whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
        self._sharpening = np.array([e.sharpening for e in expansions])[..., None]
        self._moving = np.any([e.cross.any(axis=(0, 1)) for e in expansions], axis=0)
        # The last column carries the population's terms: a product is faster than broadcasting.
        pulls = [np.dstack([e.pull, -e.cross[..., self._moving]]) for e in expansions]
        self._pulls = _with_ones(np.concatenate(pulls, axis=2))
        self._informations = _with_ones(np.stack([e.information for e in expansions], axis=3))

    def at(self, points: Floats, precision: Floats, pull: Floats) -> tuple[Floats, Floats]:
        """The population's precision and pull, plus each group's. The walker is the last axis."""
        moved = self._measure(points) - self._measure(self._points)[:, None]
        weights = np.exp((moved @ self._sharpening)[..., 0])
        if len(weights) > 1:
            white = (points - self._points[:, None]) @ self._whiten
            weights *= special.softmax(-0.5 * np.square(white).sum(axis=2), axis=0)
        terms = np.dstack([np.ones_like(weights), moved[..., self._moving]]) * weights[..., None]
        return (
            _plus(self._informations, weights, precision),
            _plus(self._pulls, terms.mT.reshape(-1, len(points)), pull),
        )


def guide_among(expand: Callable[[Floats], Expansion], points: Floats) -> Guide | None:
    """About the points' mean, and the mean of those in each tail of each coordinate.

    None if the likelihoods are undefined at all of these.
    """
    order, centres = points.argsort(axis=0), [points.mean(axis=0)]
    for few in (len(points) // tail for tail in _TAILS if len(points) > _FEWEST * tail):
        centres += [*points[order[:few]].mean(axis=0), *points[order[-few:]].mean(axis=0)]
    found = [e for e in map(expand, centres) if e.defined]
    covariance = np.atleast_2d(np.cov(points.T))
    covariance += np.diag(covariance.diagonal() + 1e-200) / 1000
    return Guide(found, _BANDWIDTH * covariance) if found else None


def _with_ones(array: Floats) -> Floats:
    return np.concatenate([array, np.ones((*array.shape[:-1], 1))], axis=-1)


def _plus(by_group: Floats, factors: Floats, by_walker: Floats) -> Floats:
    right = np.empty((*by_walker.shape[:-1], len(factors) + 1, factors.shape[1]))
    right[..., :-1, :], right[..., -1, :] = factors, by_walker
    return by_group @ right

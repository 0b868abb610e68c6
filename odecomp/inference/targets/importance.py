"""Each subject's effects integrated out by importance sampling, on fixed quasi-random points.

The proposal is a defensive mixture (Hesterberg, 1995) of Laplace's normal, a wider one, and the
population's, widened. Laplace's normal is also a control variate, so the result is exact wherever
that approximation is. The points are two independent halves, whose difference measures the error.
"""

import logging
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from odecomp.arrays import Bools, Floats
from odecomp.inference.parameters.effects import Effects
from odecomp.inference.targets import laplace
from odecomp.likelihood.likelihood import Likelihood
from odecomp.numerics.covariance import inverse
from odecomp.solver.batch import Values
from odecomp.solver.solver import Resolution

log = logging.getLogger(__name__)

#: Of the points, in Laplace's normal, the wider one and the population's.
_SHARES = np.array([0.5, 0.25, 0.25])
#: The wider normal takes the data to say this share of what they do.
_TEMPERED = 0.15
#: The population's is widened by so much in variance, to reach a second mode in its tails.
_WIDENED = 2.0
#: The fewest points that give each half of each component an antithetic pair or two.
FEWEST_POINTS = 32
#: The error allowed in the log likelihood of up to so many subjects. With more it grows as the
#: error itself does, so that each subject costs the same.
_ALLOWED, _SUBJECTS = 0.03, 60
#: With fewer points than these, for each subject and in all, both halves may miss a second mode.
_SURE_POINTS, _SURE_IN_ALL = 512, 30_000
#: An error below this share of the allowed shows that Laplace's approximation is exact.
_EXACT = 1e-3
#: The most points, and the most that times the cells of one group of lanes.
_MOST_POINTS, _MOST_CELLS = 8192, 6e6
#: A ratio of two likelihoods needs no finer knots than these.
_ROUGH = Resolution(1e-4, 5000)
#: A subject's proposal follows its points if their weights vary by more than this about Laplace's.
#: It is then so many times as wide, in variance, as they are.
_SKEWED, _INFLATED = 0.3, 1.5


@dataclass(frozen=True)
class Cloud:
    """Points for every subject. Arrays begin with (subject, point)."""

    vectors: Floats
    #: Logs of the population's density, and of Laplace's, over the proposal's.
    log_prior: Floats
    log_laplace: Floats

    @staticmethod
    def about(
        mode: Floats, information: Floats, mean: Floats, prior: Floats, count: int
    ) -> "Cloud":
        """`information` is the likelihood's; `mean` and `prior` are the population's moments."""
        subjects, q = mode.shape
        precision = np.linalg.inv(prior)
        # Next to no noise leaves an information whose rounding error outweighs the precision.
        firm = information + 1e-12 * np.abs(information) * np.eye(q)
        roots = [np.linalg.cholesky(share * firm + precision) for share in (1, _TEMPERED, 0)]
        own, roots[2] = roots[2], roots[2] / np.sqrt(_WIDENED)
        centres = [mode, mode, np.broadcast_to(mean, mode.shape)]
        drawn = [
            centre[:, None, None] + normal @ np.linalg.inv(root)[:, None]
            for centre, root, normal in zip(
                centres, roots, _normals(subjects, q, count), strict=True
            )
        ]
        vectors = np.concatenate(drawn, axis=2).reshape(subjects, count, q)
        logs = [_log_normal(vectors, *pair) for pair in zip(centres, roots, strict=True)]
        top = np.maximum.reduce(logs)
        proposal = top + np.log(
            sum(a * np.exp(b - top) for a, b in zip(_SHARES, logs, strict=True))
        )
        return Cloud(vectors, _log_normal(vectors, centres[2], own) - proposal, logs[0] - proposal)

    def integrals(self, log_likelihoods: Floats, points: slice = slice(None)) -> Floats:
        """Each subject's log likelihood with its effects integrated out, from some points."""
        return _log_sums((log_likelihoods + self.log_prior)[:, points]) - _log_sums(
            self.log_laplace[:, points]
        )

    def weights(self, log_likelihoods: Floats) -> Floats:
        logs = log_likelihoods + self.log_prior
        return np.exp(logs - _log_sums(logs)[:, None])

    def matched(self, log_likelihoods: Floats, covariance: Floats) -> tuple[Bools, Floats, Floats]:
        """Which subjects the first normal suits badly, and a better mean and `covariance`."""
        weights = self.weights(log_likelihoods)
        normal = np.exp(self.log_laplace - _log_sums(self.log_laplace)[:, None])
        mean = np.einsum("sk,ski->si", weights, self.vectors)
        apart = self.vectors - mean[:, None]
        # The old covariance counts for as much as a point for each effect.
        kept = (mean.shape[1] * np.square(weights).sum(axis=1)).clip(0, 1)[:, None, None]
        seen = (1 - kept) * (apart.mT * weights[:, None]) @ apart + kept * covariance
        skewed = np.square(weights - normal).sum(axis=1) * weights.shape[1] > _SKEWED
        return skewed, mean, _INFLATED * seen

    @property
    def halves(self) -> tuple[slice, slice]:
        return slice(middle := self.vectors.shape[1] // 2), slice(middle, None)


def marginal(likelihood: Likelihood, effects: Effects, values: Values) -> float:
    """The log likelihood at one parameter set. A fit and `log_likelihood` both use this."""
    rough = likelihood if likelihood.slack else likelihood.at(_ROUGH)
    mode = laplace.best_modes(rough, effects, values)
    found = laplace.expand_effects(rough, effects, values, mode[:, None], np.arange(len(mode)))
    if not np.isfinite(found.value.sum() + found.information.sum()):
        return -np.inf
    (mean,), (prior,) = laplace.moments(effects, values, 1)
    allowed, count = _ALLOWED * np.sqrt(max(len(mode) / _SUBJECTS, 1)), 2 * FEWEST_POINTS
    fewest = min(_SURE_POINTS, _SURE_IN_ALL / len(mode))
    centre, information, precision = mode.copy(), found.information[:, 0], np.linalg.inv(prior)
    while True:
        cloud = Cloud.about(centre, information, mean, prior, count)
        logs = laplace.log_likelihoods(rough, effects, values, cloud.vectors)
        first, second = (cloud.integrals(logs, half) for half in cloud.halves)
        error = float(np.sqrt(np.square(first - second).sum()) / 2)
        more = count * (4 if error > 2 * allowed or 2 * count < fewest else 2)
        sure = not error > (allowed if count >= fewest else _EXACT * allowed)
        if sure or not affordable(likelihood, more):
            break
        skewed, moved, covariance = cloud.matched(logs, inverse(information + precision))
        centre[skewed], count = moved[skewed], more
        information[skewed] = inverse(covariance[skewed]) - precision
    log.debug("the marginal likelihood has an error of %.2g with %d points", error, count)
    if error < _EXACT * allowed:  # the finer knots and further steps then give all the digits
        return float(-laplace.integrated(likelihood, effects, values, mode[:, None], 2)[0, 0])
    at_mode = laplace.log_likelihoods(likelihood, effects, values, mode[:, None])
    return float(cloud.integrals(logs).sum() + (at_mode + found.value).sum())


def affordable(likelihood: Likelihood, sets: int) -> bool:
    return sets <= _MOST_POINTS and sets * likelihood.cells_a_set <= _MOST_CELLS / 8


@lru_cache(maxsize=2)
def _normals(subjects: int, q: int, count: int) -> list[Floats]:
    """For each component, (subject, half, point, effect), in antithetic pairs."""
    rng, found = np.random.default_rng(0), []
    for share in _SHARES:
        points = laplace.lattice(int(share * count) // 4, q)
        normal = special.ndtri((points + rng.random((subjects, 2, 1, q))) % 1)
        found.append(np.concatenate([normal, -normal], axis=2))
    return found


def _log_normal(vectors: Floats, centre: Floats, root: Floats) -> Floats:
    """Up to a constant, given the Cholesky factors of the precisions."""
    white = (vectors - centre[:, None]) @ root
    return (
        np.log(np.diagonal(root, 0, 1, 2)).sum(axis=1)[:, None]
        - np.einsum("ski,ski->sk", white, white) / 2
    )


def _log_sums(logs: Floats) -> Floats:
    """scipy's `logsumexp` along the points, which takes several times as long."""
    top = logs.max(axis=1)
    return top + np.log(np.exp(logs - np.where(top > -np.inf, top, 0)[:, None]).sum(axis=1))

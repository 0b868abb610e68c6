"""The target for a population's true marginal likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.inference.targets.importance import FEWEST_POINTS, Cloud
from odecomp.inference.targets.population import Linearised, PopulationTarget, Subjects
from odecomp.likelihood.derivatives import cells_of
from odecomp.numerics.batches import parts
from odecomp.numerics.covariance import inverse, lesser
from odecomp.solver.solver import Resolution

_MOST_CELLS = 100_000
#: With so many subjects for each unknown, their scores' outer products are a sound information.
_MANY = 10


@dataclass(frozen=True)
class MarginalTarget(PopulationTarget):
    """By importance sampling about the modes.

    The gradient is the mean of the joint density's over each subject's posterior (Fisher's
    identity), taken with the points moving as the modes and their covariances would. That leaves
    the mean as it is, and removes the sampling error of a normal posterior, which would otherwise
    grow without bound as a spread falls to 0.
    """

    points: int = FEWEST_POINTS
    #: For the points' curves, which need fewer digits than their sampling error leaves.
    rough: Resolution | None = None

    @property
    def noise(self) -> float:
        """The values' sampling error changes from point to point by more than the last gains."""
        return 0.1 * np.sqrt(self.effects.subjects)

    def _completed(self, linear: Linearised) -> Subjects:
        at, q = linear.subjects, self.effects.size
        cloud = Cloud.about(at.mode, at.information, linear.mean, linear.prior, self.points)
        logs, slopes = (
            np.empty(cloud.log_prior.shape),
            np.empty((*cloud.log_prior.shape, q + len(at.point))),
        )
        each = cells_of(self.likelihood, q + self.direct.sum())
        rough = replace(
            self, likelihood=self.likelihood.at(self.rough or self.likelihood.resolution)
        )
        for part in parts(self.points, each, _MOST_CELLS):
            value, slopes[:, part], _ = rough.joint(at.point, cloud.vectors[:, part])
            logs[:, part] = -value
        lost = ~np.isfinite(logs + slopes.sum(axis=2))
        logs[lost], slopes[lost] = -np.inf, 0

        weights, scores = cloud.weights(logs), _scores(linear, cloud.vectors, slopes)
        by_subject = np.einsum("sk,skn->sn", weights, scores)
        first, second = (
            np.einsum(
                "sk,skn->sn",
                weights[:, half] / weights[:, half].sum(axis=1)[:, None],
                scores[:, half],
            )
            for half in cloud.halves
        )
        errors = np.nan_to_num(first - second) / 2
        information = _information(at.misfit[2], by_subject, ~self.space.having("parameter"))
        misfit = -float(cloud.integrals(logs).sum()), by_subject.sum(axis=0), information
        return replace(at, misfit=misfit, gradient_error=errors.T @ errors)


def _information(linearised: Floats, scores: Floats, variances: Bools) -> Floats:
    """Linearising overstates what few rows say of the variances, and the scores' outer products
    overstate it where the tails are heavy. So the variances get the lesser of the two."""
    if len(scores) < _MANY * len(linearised) or not np.isfinite(linearised.sum() + scores.sum()):
        return linearised
    centred, own = scores - scores.mean(axis=0), np.ix_(variances, variances)
    first, second = (inverse(inverse(m)[own]) for m in (linearised, centred.T @ centred))
    if not (np.isfinite(first + second).all() and (np.diag(first + second) > 0).all()):
        return linearised
    information = linearised.copy()
    information[own] += lesser(first, second) - first
    return information


def _scores(linear: Linearised, vectors: Floats, slopes: Floats) -> Floats:
    """Of minus the log joint density at each point, as it moves with the coordinates."""
    at, precision, q = linear.subjects, linear.precision, vectors.shape[2]
    pull, apart = (vectors - linear.mean) @ precision, vectors - at.mode[:, None]
    steep = slopes[..., :q] + pull
    scores = slopes[..., q:] - pull @ linear.d_mean + steep @ at.follow
    # The points stretch about the mode by C P dL / L, for a posterior covariance C, and a
    # population's covariance L L' whose inverse is P. That is bounded as L degenerates.
    shrinkage, whiten = at.covariance @ precision, np.linalg.inv(np.linalg.cholesky(linear.prior)).T
    pairs = [(steep @ shrinkage, apart), (-pull, vectors - linear.mean)]
    outer = sum(left[..., :, None] * (right @ whiten)[..., None, :] for left, right in pairs)
    outer += ((np.eye(q) - shrinkage).mT @ whiten)[:, None]
    return scores + np.reshape(outer, (*pull.shape[:2], q * q)) @ linear.d_root.reshape(-1, q * q).T

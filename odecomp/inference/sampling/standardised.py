"""Coordinates in which unknown functions have no funnel, for sampling.

Given the roughnesses and the noise, the curves' unknowns are nearly normal, and exactly so in a
linear Gaussian model. A point holds them as standard normal variates of that distribution. This is
only a change of variables: a poor approximation costs time, and leaves the posterior as it is.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from odecomp.arrays import Bools, Floats
from odecomp.inference.parameters.space import Space
from odecomp.inference.solution import Solution
from odecomp.numerics import stacked
from odecomp.numerics.batches import parts
from odecomp.numerics.covariance import inverse

_MOST_CELLS = 1 << 19  # of matrices factorised at a time
_NOISE_STEP = 0.1
#: Where the data allow no wiggle at all, a roughness's logarithm has a long tail. So a point holds
#: the normal score of an exponential distribution, whose mean is this many first guesses.
_ROUGHNESS_MEAN = 6.0


@dataclass(frozen=True)
class Conditional:
    """The normal distribution of a point's `block` of entries, given the others."""

    block: Bools
    #: The block's mean is `origin` + covariance @ (sharpness * `data_pull` + `prior_pull`).
    origin: Floats
    data_pull: Floats
    prior_pull: Floats
    #: Its precision is sharpness * `information` + diag(`bend` + penalties @ `wiggles`).
    information: Floats
    bend: Floats
    wiggles: Bools
    #: The logs of the sharpness and the penalties are (point - `reference`) @ `slopes` + `levels`.
    reference: Floats
    slopes: Floats
    levels: Floats

    def _moments(self, points: Floats) -> tuple[Floats, Floats]:
        """The precisions' Cholesky factors, and the whitened means. The batch comes last."""
        logs = np.einsum("nd,dk->nk", points - self.reference, self.slopes) + self.levels
        logs = np.nan_to_num(logs)
        sharpness, penalties = np.exp(logs[:, 0].clip(-20, 20)), np.exp(logs[:, 1:].clip(-60, 200))
        precision = sharpness[:, None, None] * self.information
        np.einsum("nii->ni", precision)[...] += self.bend + penalties @ self.wiggles
        root = np.linalg.cholesky(precision).transpose(1, 2, 0).copy()
        pull = self.data_pull[:, None] * sharpness + self.prior_pull[:, None]
        return root, stacked.solve_lower(root, pull)

    def restored(self, points: Floats) -> tuple[Floats, Floats]:
        """The plain points behind standardised ones, and the log determinants of that map."""
        plain, log_stretch = points.copy(), np.empty(len(points))
        for part in parts(len(points), self.information.size, _MOST_CELLS, 16):
            root, mean = self._moments(points[part])
            offsets = stacked.solve_upper(root, mean + points[part, self.block].T)
            plain[part, self.block] = self.origin + offsets.T
            log_stretch[part] = -np.log(root.diagonal()).sum(axis=1)
        return plain, log_stretch

    def standardised(self, plain: Floats) -> tuple[Floats, Floats]:
        """The inverse of `restored`; and the Jacobians of that within the block."""
        root, mean = self._moments(plain)
        points = plain.copy()
        offsets = plain[:, self.block] - self.origin
        points[:, self.block] = np.einsum("ijn,ni->nj", root, offsets) - mean.T
        return points, np.linalg.inv(root.T)


@dataclass(frozen=True)
class StandardisedSpace(Space):
    """For `values` and `evaluate` alone: `locate` and `slopes` still deal in plain points."""

    conditional: Conditional = field(kw_only=True)

    def values(self, points: Floats) -> dict[str, Any]:
        return self.evaluate(points)[0]

    def evaluate(self, points: Floats) -> tuple[dict[str, Any], Floats]:
        rough, points = self.having("roughness"), points.copy()
        points[:, rough], log_slopes = _log_roughness(points[:, rough])
        plain, log_stretch = self.conditional.restored(points)
        values, prior = super().evaluate(plain)
        prior = prior + log_stretch + log_slopes.sum(axis=1)
        return values, np.where(prior < np.inf, prior, -np.inf)


def _log_roughness(scores: Floats) -> tuple[Floats, Floats]:
    """The plain coordinates, and the logs of their derivatives."""
    ratios = -special.log_ndtr(-scores)
    log_slopes = ratios - np.log(ratios) - (scores**2 + np.log(2 * np.pi)) / 2
    return np.log(_ROUGHNESS_MEAN * ratios), log_slopes


def standardised(solution: Solution) -> Solution:
    """The same optima in a `StandardisedSpace`. Each roughness must be a coordinate."""
    space, conditional = solution.space, _conditional(solution)
    points, within = conditional.standardised(solution.optima.point)
    jacobians = np.tile(np.eye(space.size), (len(points), 1, 1))
    at = np.flatnonzero(conditional.block)
    jacobians[:, at[:, None], at] = within
    rough = space.having("roughness")
    points[:, rough] = -special.ndtri_exp(-np.exp(points[:, rough]) / _ROUGHNESS_MEAN)
    jacobians[:, rough, rough] = np.exp(_log_roughness(points[:, rough])[1])
    curvature = jacobians.mT @ solution.optima.curvature @ jacobians
    fields = {name: getattr(space, name) for name in space.__dataclass_fields__}
    target = solution.target.over(StandardisedSpace(**fields, conditional=conditional))
    optima = replace(solution.optima, point=points, curvature=curvature)
    return replace(solution, target=target, optima=optima)


def _conditional(solution: Solution) -> Conditional:
    target, space, point = solution.target, solution.space, solution.best
    noise, mean, wiggles = space.having("noise"), space.having("parameter"), space.wiggles
    nudged = point + _NOISE_STEP * np.eye(space.size + 1, space.size, -1)[np.append(True, noise)]
    (_, gradients, informations, _), prior = target.misfit(nudged), space.prior(point[None])
    smooth = ~wiggles.any(axis=0)
    information, bend = informations[0], prior.curvature[0].diagonal() * smooth

    # A population's sampler moves typical values on their own, so those must stay as they are.
    block = mean.copy()
    if target.effects.size:
        block[: len(space.names)] = False
    rest = mean & ~block
    cross = information[np.ix_(block, rest)]
    others = inverse((information + np.diag(bend))[np.ix_(rest, rest)])
    sizes = information.diagonal()[block]
    information = _semidefinite(information[np.ix_(block, block)] - cross @ others @ cross.T, sizes)

    slopes = np.zeros((space.size, 1 + len(wiggles)))
    diagonals = informations.diagonal(0, 1, 2)[:, block] + 1e-300
    slopes[noise, 0] = np.median(np.log(diagonals[1:] / diagonals[0]), axis=1) / _NOISE_STEP
    slopes[space.having("roughness"), 1:] = -2 * np.eye(len(wiggles))
    roughness = space.slopes(point)[0][space.having("roughness")[: len(space.names)]]
    origin = (point * smooth)[block]
    return Conditional(
        block,
        origin,
        information @ (point[block] - origin) - gradients[0, block],
        -(prior.gradient[0] * smooth)[block],
        information,
        np.maximum(bend, 1e-2 * smooth)[block],
        wiggles[:, block],
        point,
        np.nan_to_num(slopes),
        np.append(0, -2 * np.log(roughness)),
    )


def _semidefinite(matrix: Floats, sizes: Floats) -> Floats:
    """With enough added, beside a diagonal of these sizes, that rounding cannot spoil it."""
    scales = np.sqrt(np.outer(sizes, sizes)) + 1e-150
    levels, vectors = np.linalg.eigh(matrix / scales)
    return (vectors * np.maximum(levels, 1e-12)) @ vectors.T * scales

"""A mixture of multivariate Student-t distributions, the proposal of the Metropolis engine."""

from math import lgamma

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats, Ints
from odecomp.engines.target import Improper

_WIDEST = 1e250  # a variance; beyond it, sums of squares overflow
_WIDE_DF = 3.0
_WIDE_SCALE = 1.15
_WIDE_SHARE = 0.04
_EVEN_SHARE = 0.04  # spread evenly over the components, so that none is ever forgotten


class Mixture:
    """Components with `weights` (k,), `means` (k, dim), scale matrices `shapes` and `df`."""

    def __init__(self, weights: Floats, means: Floats, shapes: Floats, df: Floats | float) -> None:
        self.weights = weights / weights.sum()
        self.means, self.shapes = means, shapes
        self.size, self.dim = means.shape
        self.df = np.full(self.size, df, dtype=float)
        self.roots = _roots(shapes)
        # Rows are scaled first, since pivoting would otherwise depend on the units.
        sds = np.sqrt(shapes.diagonal(axis1=1, axis2=2))
        self.inverse_roots = np.linalg.inv(self.roots / sds[:, :, None]) / sds[:, None, :]
        self._constants = (
            np.log(self.weights)
            + [lgamma((df + self.dim) / 2) - lgamma(df / 2) for df in self.df]
            - self.dim / 2 * np.log(np.pi * self.df)
            - np.log(self.roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        )

    def refit(
        self, points: Floats, weights: Floats, iterations: int = 1, worth: float | None = None
    ) -> "Mixture":
        """Improve the fit to weighted points by EM. They count as `worth` independent ones.

        The present components act as a weak prior, so those that get few points stay sound.
        """
        weights = weights / weights.sum()
        weights = weights * (worth or 1 / (weights**2).sum())
        prior = 1 + self.dim / 4
        columns = np.ascontiguousarray(points.T)
        fitted = self
        for _ in range(iterations):
            distances = fitted._distances(columns)
            shares = fitted._shares(distances)[0] * weights
            pulls = shares * (self.df[:, None] + self.dim) / (self.df[:, None] + distances)
            totals = pulls.sum(axis=1)[:, None]
            means = (np.einsum("kn,dn->kd", pulls, columns) + self.means / 10) / (totals + 1 / 10)
            spread = _scatter(columns - means[:, :, None], pulls[:, None, :])
            shapes = (spread + prior * self.shapes) / (totals[:, :, None] + prior)
            masses = shares.sum(axis=1) + _EVEN_SHARE * weights.sum() / self.size
            fitted = Mixture(masses, means, shapes, self.df)
        return fitted

    def shrunk(self, before: "Mixture", noise: float) -> "Mixture":
        """This fit, with as much of its change undone as sampling noise explains.

        `noise` is the variance of one correlation estimated from all the points.
        """
        variances = (noise / self.weights)[:, None]
        white = before.inverse_roots @ self.shapes @ before.inverse_roots.mT
        sds, (i, j) = np.sqrt(white.diagonal(0, 1, 2)), np.triu_indices(self.dim, 1)
        white /= sds[:, :, None] * sds[:, None]
        white[:, i, j] = white[:, j, i] = _beyond_noise(white[:, i, j], variances)
        strengths, axes = np.linalg.eigh(white)
        least = np.sqrt(variances) / 2 if self.dim > 2 else 0  # thresholds can leave it indefinite
        sds = np.exp(_beyond_noise(np.log(sds), variances / 2))
        roots = before.roots @ (sds[:, :, None] * axes * np.sqrt(strengths.clip(least))[:, None])
        shift = (before.inverse_roots @ (self.means - before.means)[..., None])[..., 0]
        means = before.means + (before.roots @ _beyond_noise(shift, variances)[..., None])[..., 0]
        return Mixture(self.weights, means, roots @ roots.mT, self.df)

    def with_df(self, df: float) -> "Mixture":
        """This mixture with other tails."""
        return Mixture(self.weights, self.means, self.shapes, df)

    def scaled(self, factor: float) -> "Mixture":
        """This mixture with every component `factor` times as wide."""
        return Mixture(self.weights, self.means, factor**2 * self.shapes, self.df)

    def joined(self, means: Floats, shapes: Floats, share: float, df: float) -> "Mixture":
        """This mixture with more components, which get `share` of the weight between them."""
        count = len(means)
        return Mixture(
            np.append((1 - share) * self.weights, np.full(count, share / count)),
            np.concatenate([self.means, means]),
            np.concatenate([self.shapes, shapes]),
            np.append(self.df, np.full(count, df)),
        )

    def grown(self, seeds: Floats, points: Floats) -> "Mixture":
        """This mixture with a component at each seed, shaped like the `points` near it."""
        size = self.size + len(seeds)
        owners = self._shares(self._distances(seeds.T))[0].argmax(axis=0)
        offsets = points.T - seeds[:, :, None]
        distances = ((self.inverse_roots[owners] @ offsets) ** 2).sum(axis=1)
        near = distances <= np.quantile(distances, 0.5 / size, axis=1, keepdims=True)
        shapes = _scatter(offsets, (near / near.sum(axis=1, keepdims=True))[:, None, :])
        return self.joined(seeds, shapes + self.shapes[owners] / 20, len(seeds) / size, self.df[0])

    def pruned(self, points: Floats, size: int) -> "Mixture":
        """At most `size` components: without those whose points the others cover best."""
        if self.size <= size:
            return self
        shares = self._shares(self._distances(points.T))[0]
        kept = np.arange(self.size)
        while len(kept) > size:
            ownership = (shares**2).sum(axis=1) / (shares.sum(axis=1) + 0.1)
            others = np.arange(len(kept)) != ownership.argmin()
            kept, shares = kept[others], shares[others]
            shares /= shares.sum(axis=0) + 1e-300
        masses = shares.sum(axis=1) + 1
        return Mixture(masses, self.means[kept], self.shapes[kept], self.df[kept])

    def defended(self) -> "Mixture":
        """This mixture with one wide, heavy-tailed component over all the others (Hesterberg)."""
        mean = self.weights @ self.means
        shape = _scatter((self.means - mean).T, self.weights)
        shape += np.einsum("k,kij->ij", self.weights, self.shapes)
        shape *= _WIDE_SCALE**2
        return self.joined(mean[None], shape[None], _WIDE_SHARE, _WIDE_DF)

    def log_density(self, points: Floats) -> Floats:
        """The normalised log density of (n, dim) points."""
        return self._shares(self._distances(points.T))[1]

    def draw(self, rng: Generator, count: int, balanced: bool = False) -> Floats:
        """(count, dim) independent draws.

        `balanced` gives up independence: the underlying normal variates get exactly their
        expected mean and covariance, which takes most of the noise out of a following `refit`.
        """
        chosen = self._choose(rng, count)
        normal: Floats = rng.standard_normal((self.dim, count))
        if balanced:
            normal -= normal.mean(axis=1, keepdims=True)
            root = np.linalg.cholesky(_scatter(normal, 1 / count))
            normal = np.linalg.inv(root) @ normal
        df = self.df[chosen]
        normal *= np.sqrt(df / rng.chisquare(df))
        return self.means.take(chosen, axis=0) + self._coloured(normal, chosen)

    def propose(
        self, rng: Generator, points: Floats, rho: Floats, along: Ints
    ) -> tuple[Floats, Floats, Floats]:
        """An autoregressive (pCN) step from each point, with its own correlation `rho`.

        With rho = 0 it is an independent draw; near 1 it is local. Where `along` is not -1, only
        that coordinate takes the step, and the others follow by their regression on it. The step is
        reversible for the mixture, so Hastings' ratio comes from the log densities before and
        after, which are returned too.
        """
        count, distances = len(points), self._distances(points.T)
        # A point's component and variance factor are drawn given the point, then held fixed.
        shares, before = self._shares(distances)
        below, local = shares[:-1].cumsum(axis=0) < rng.random(count), (rho != 0) | (along >= 0)
        chosen = np.where(local, below.sum(axis=0), self._choose(rng, count))
        df, distance = self.df[chosen], np.where(local, distances[chosen, np.arange(count)], 0)
        variance = (1 - rho**2) * (df + distance) / rng.chisquare(df + local * self.dim)
        normal = rng.standard_normal((self.dim, count)) * np.sqrt(variance)
        steps = (rho[:, None] - 1) * (points - self.means.take(chosen, axis=0))
        steps += self._coloured(normal, chosen)
        if len(at := np.flatnonzero(along >= 0)):
            own, axis = chosen[at], along[at]
            slopes = self.shapes[own, axis] / self.shapes[own, axis, axis, None]
            steps[at] = steps[at, axis, None] * slopes
        return points + steps, before, self.log_density(points + steps)

    def _choose(self, rng: Generator, count: int) -> Ints:
        return self.weights[:-1].cumsum().searchsorted(rng.random(count))

    def _coloured(self, normal: Floats, chosen: Ints) -> Floats:
        return (self.roots @ normal)[chosen, :, np.arange(len(chosen))]

    def _distances(self, columns: Floats) -> Floats:
        """Squared Mahalanobis distances, (component, point)."""
        white = self.inverse_roots @ (np.ascontiguousarray(columns) - self.means[:, :, None])
        return np.einsum("kdn,kdn->kn", white, white)

    def _shares(self, distances: Floats) -> tuple[Floats, Floats]:
        """Each component's share of each point's density, and the log of that density."""
        df = self.df[:, None]
        logs = self._constants[:, None] - (df + self.dim) / 2 * np.log(1 + distances / df)
        peak = logs.max(axis=0)
        parts = np.exp(logs - peak)
        total = parts.sum(axis=0)
        return parts / total, peak + np.log(total)


def _scatter(columns: Floats, weights: Floats | float) -> Floats:
    """The weighted sum of the outer products of (..., dim, n) columns with themselves."""
    return (columns * weights) @ columns.mT


def _beyond_noise(changes: Floats, variances: Floats) -> Floats:
    """Each row shrunk as a whole (James and Stein), but less where one entry stands out."""
    count, squares = changes.shape[1], changes**2 + 1e-300
    whole = 1 - variances * count / squares.sum(axis=1, keepdims=True).clip(1e-300)
    alone = 1 - variances * 2 * np.log(count + 2) / squares
    return changes * np.maximum(np.maximum(whole, alone), 0)


def _roots(shapes: Floats) -> Floats:
    """Cholesky factors. Rounding can leave a very thin shape indefinite; it is then thickened."""
    if not shapes.max() < _WIDEST:
        raise Improper("the density does not fall off in some direction, so it has no integral")
    try:
        return np.linalg.cholesky(shapes)
    except np.linalg.LinAlgError:
        return np.linalg.cholesky(shapes * (1 + 1e-10 * np.eye(shapes.shape[1])))

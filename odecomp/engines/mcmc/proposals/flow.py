"""A proposal for a population's shared unknowns: Student's t, bent to follow their posterior.

The log of a small spread has a long tail to the left, and every spread sets how well a mean is
known. One smooth map takes both out, and unlike a mixture it has a centre to reflect about.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats
from odecomp.engines.mcmc.proposals.products import scatter, scatter_between, transform

_MOST_SKEW = 0.85
#: A small skew gives 1.85 times as much skewness, and a large one more.
_THIRD_PER_SKEW = 2.5
#: In SDs. Points further out count as if they were here, so that no stray walker rules a fit.
_FARTHEST = 4.0
_MOST_LOG_SPREAD = 3.0


def student_step(
    rng: Generator, y: Floats, rho: Floats | float, df: Floats | float
) -> tuple[Floats, Floats]:
    """An autoregressive step from (dim, ...) points, reversible for Student's t.

    Also returns the log of that density's ratio, old over new.
    """
    before = df + np.einsum("i...,i...->...", y, y)
    moved = rng.standard_normal(y.shape)
    moved *= np.sqrt((1 - rho**2) * before / rng.chisquare(df + len(y), before.shape))
    moved += rho * y
    after = df + np.einsum("i...,i...->...", moved, moved)
    return moved, (df + len(y)) / 2 * np.log(after / before)


@dataclass(frozen=True)
class Flow:
    """A point is mean + root skewed(y exp(couplings y)), where each y follows Student's t.

    Only scales have columns in `couplings`, and only the other coordinates have rows.
    """

    mean: Floats
    root: Floats
    skews: Floats
    couplings: Floats
    #: As (dim, 1). One coordinate at a time strays far, so each has a tail of its own.
    df: Floats

    @classmethod
    def unbent(cls, mean: Floats, root: Floats, df: Floats) -> "Flow":
        dim = len(mean)
        return cls(mean, root, np.zeros((dim, 1)), np.zeros((dim, dim)), df[:, None])

    @cached_property
    def _inverse_root(self) -> Floats:
        sds = np.linalg.norm(self.root, axis=1)
        return np.linalg.inv(self.root / sds[:, None]) / sds

    @cached_property
    def _standard(self) -> tuple[Floats, Floats]:
        """The mean and SD that skewing gives to a standard normal."""
        skews, mean, sd = _skew_table()
        return np.interp(self.skews, skews, mean), np.interp(self.skews, skews, sd)

    @cached_property
    def _narrowing(self) -> Floats:
        """The log factor that leaves each coordinate a variance of about 1."""
        return -(self.couplings**2).sum(axis=1, keepdims=True)

    def white(self, points: Floats) -> Floats:
        """(n, dim) points as (dim, n), without their mean and covariance."""
        return transform(self._inverse_root, (points - self.mean).T)

    def draw(self, rng: Generator, pairs: int) -> tuple[Floats, Floats]:
        """Opposite pairs of draws, and their log densities but for a constant."""
        y = rng.standard_t(self.df, (len(self.df), pairs))
        y = np.hstack([y, -y])
        points, log_stretch = self._done(y)
        return points, -((self.df + 1) / 2 * np.log1p(y * y / self.df)).sum(axis=0) - log_stretch

    def step(self, rng: Generator, points: Floats, rho: Floats) -> tuple[Floats, Floats]:
        """Proposals with correlation `rho`, and the log of Hastings' ratio for each."""
        y, before = self._undone(points)
        y, odds = student_step(rng, y[None], rho, self.df)
        moved, after = self._done(y[0])
        return moved, odds.sum(axis=0) + after - before

    def shifted(self, by: Floats) -> "Flow":
        """Moved by so much in `white` coordinates."""
        return replace(self, mean=self.mean + self.root @ by)

    def refit(self, points: Floats, weights: Floats, worth: float, scales: Bools) -> "Flow":
        """Changed to fit points that count as `worth` independent ones, where noise is no excuse.

        The weights sum to 1.
        """
        flow = self._with_moments(points, weights, worth)
        clipped = flow._undone(points)[0].clip(-_FARTHEST, _FARTHEST)
        y = clipped - (clipped @ weights)[:, None]
        y /= np.sqrt((y * y) @ weights + 1e-12)[:, None]
        thirds = _beyond_noise((y * y * y) @ weights, 6 / worth)[:, None]
        couplings = _beyond_noise(scatter_between((y * y - 1) * weights, y) / 2, 0.5 / worth)
        return replace(
            flow,
            skews=(flow.skews + thirds / _THIRD_PER_SKEW).clip(-_MOST_SKEW, _MOST_SKEW),
            couplings=(flow.couplings + couplings * np.outer(~scales, scales)).clip(-1, 1),
        )

    def _with_moments(self, points: Floats, weights: Floats, worth: float) -> "Flow":
        """Each kind of change is shrunk by the share that noise explains (James and Stein)."""
        u = self.white(points)
        dim, shift = len(u), u @ weights
        covariance = scatter(u - shift[:, None], weights)
        sds = np.sqrt(covariance.diagonal()) + 1e-12
        crossed: Floats = covariance / np.outer(sds, sds) * (1 - np.eye(dim))
        crossed = _shrunk(crossed, dim * (dim - 1) / worth) * (1 - 1 / (1 + worth))
        sds = np.exp(_shrunk(np.log(sds.clip(0.3)), dim / (2 * worth)))
        root = self.root @ (sds[:, None] * np.linalg.cholesky(np.eye(dim) + crossed))
        return replace(self.shifted(_shrunk(shift, dim / worth)), root=root)

    def _done(self, y: Floats) -> tuple[Floats, Floats]:
        """The points of (dim, n) draws, and the map's log determinants but for a constant."""
        log_spreads = self._log_spreads(y)
        x, log_slopes = _skewed(y * np.exp(log_spreads), self.skews)
        offset, sd = self._standard
        points = transform(self.root, (x - offset) / sd).T + self.mean
        return points, (log_spreads + log_slopes).sum(axis=0)

    def _log_spreads(self, y: Floats) -> Floats:
        logs = transform(self.couplings, y) + self._narrowing
        return np.minimum(np.maximum(logs, -_MOST_LOG_SPREAD), _MOST_LOG_SPREAD)

    def _undone(self, points: Floats) -> tuple[Floats, Floats]:
        """The inverse of `_done`, with the same log determinants."""
        offset, sd = self._standard
        x = self.white(points) * sd + offset
        sign = np.sign(x)
        power = 1 + self.skews * sign
        logs = np.log1p(np.abs(x) * power) / power
        v = sign * np.expm1(logs)
        log_spreads = self._log_spreads(v)
        return v * np.exp(-log_spreads), (log_spreads + (power - 1) * logs).sum(axis=0)


def _skewed(v: Floats, skews: Floats) -> tuple[Floats, Floats]:
    """Yeo and Johnson's map, and the log of its slope."""
    sign, logs = np.sign(v), np.log1p(np.abs(v))
    power = 1 + skews * sign
    return sign * np.expm1(power * logs) / power, (power - 1) * logs


@cache
def _skew_table() -> tuple[Floats, Floats, Floats]:
    """Skews, and the mean and SD that each gives to a standard normal."""
    skews, v = np.linspace(-_MOST_SKEW, _MOST_SKEW, 21), np.linspace(-6, 6, 121)
    weights = np.exp(-v * v / 2) / np.exp(-v * v / 2).sum()
    x = _skewed(v, skews[:, None])[0]
    mean = x @ weights
    return skews, mean, np.sqrt((x - mean[:, None]) ** 2 @ weights)


def _shrunk(change: Floats, noise: float) -> Floats:
    return change * max(1 - noise / ((change**2).sum() + 1e-300), 0)


def _beyond_noise(estimates: Floats, variance: float) -> Floats:
    return estimates * np.maximum(1 - 2 * variance / (estimates**2 + 1e-300), 0)

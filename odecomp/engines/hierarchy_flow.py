"""A proposal for a population's shared unknowns: Student's t, bent to follow their posterior.

The log of a small spread has a long tail to the left, and every spread sets how well a mean is
known. One smooth map takes both out, and unlike a mixture it has a centre to reflect about.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats
from odecomp.engines.products import scatter, scatter_between, transform

_FIRST_DF, _LEAST_DF, _MOST_DF = 10.0, 6.0, 40.0
_MOST_SKEW = 0.85
#: In SDs. Points further out count as if they were here, so that no stray walker rules a fit.
_FARTHEST = 5.0
_MOST_LOG_SPREAD = 3.0


def student_step(
    rng: Generator, y: Floats, rho: Floats | float, df: float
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
    """A point is mean + root skewed(y exp(couplings y)), for a y that follows Student's t.

    Only scales have columns in `couplings`, and only the other coordinates have rows.
    """

    mean: Floats
    root: Floats
    skews: Floats
    couplings: Floats
    df: float

    @classmethod
    def elliptical(cls, mean: Floats, root: Floats) -> "Flow":
        dim = len(mean)
        return cls(mean, root, np.zeros((dim, 1)), np.zeros((dim, dim)), _FIRST_DF)

    @cached_property
    def _inverse_root(self) -> Floats:
        sds = np.linalg.norm(self.root, axis=1)
        return np.linalg.inv(self.root / sds[:, None]) / sds

    @cached_property
    def _standard(self) -> tuple[Floats, Floats]:
        """The mean and SD that skewing gives to a standard normal."""
        skews, mean, sd, _ = _skew_table()
        return np.interp(self.skews, skews, mean), np.interp(self.skews, skews, sd)

    @cached_property
    def _narrowing(self) -> Floats:
        """The log factor that leaves each coordinate a variance of about 1."""
        return -(self.couplings**2).sum(axis=1, keepdims=True)

    def white(self, points: Floats) -> Floats:
        """(n, dim) points as (dim, n), without their mean and covariance."""
        return transform(self._inverse_root, (points - self.mean).T)

    def step(self, rng: Generator, points: Floats, rho: Floats) -> tuple[Floats, Floats]:
        """Proposals with correlation `rho`, and the log of Hastings' ratio for each."""
        y, log_stretch = self._undone(points)
        y, odds = student_step(rng, y, rho, self.df)
        log_spreads = self._log_spreads(y)
        x, log_slopes = _skewed(y * np.exp(log_spreads), self.skews)
        offset, sd = self._standard
        moved = transform(self.root, (x - offset) / sd).T + self.mean
        return moved, odds + (log_spreads + log_slopes).sum(axis=0) - log_stretch

    def shifted(self, by: Floats) -> "Flow":
        """Moved by so much in `white` coordinates."""
        return replace(self, mean=self.mean + self.root @ by)

    def refit(self, points: Floats, worth: float, scales: Bools) -> "Flow":
        """Fitted to points that count as `worth` independent ones, as far as noise allows."""
        flow = self._with_moments(points, worth)
        u = flow.white(points).clip(-_FARTHEST, _FARTHEST)
        u = (u - u.mean(axis=1, keepdims=True)) / (u.std(axis=1, keepdims=True) + 1e-12)
        skews, _, _, thirds = _skew_table()
        third = _beyond_noise((u * u * u).mean(axis=1, keepdims=True), 8 / worth)
        flow = replace(flow, skews=np.interp(third, thirds, skews))

        v = flow._undone(points)[0].clip(-_FARTHEST, _FARTHEST)
        relative = v * v / ((v * v).mean(axis=1, keepdims=True) + 1e-12) - 1
        couplings = _beyond_noise(scatter_between(relative, v) / (2 * len(points)), 1 / worth)
        flow = replace(flow, couplings=couplings.clip(-1, 1) * np.outer(~scales, scales))

        squares = (flow._undone(points)[0].clip(-_FARTHEST, _FARTHEST) ** 2).sum(axis=0)
        kurtosis = (squares**2).mean() / (squares.mean() ** 2 * (1 + 2 / len(v)) + 1e-12) - 1
        # The fewer the points, the less is known of the tails, and the heavier they are left.
        heaviness = max(kurtosis, 0) / 2 + 1 / _MOST_DF + 2 / worth
        return replace(flow, df=max(1 / heaviness, _LEAST_DF))

    def _with_moments(self, points: Floats, worth: float) -> "Flow":
        """Each kind of change is shrunk by the share that noise explains (James and Stein)."""
        u = self.white(points)
        dim, shift = len(u), u.mean(axis=1)
        covariance = scatter(u - shift[:, None], 1 / len(points))
        sds = np.sqrt(covariance.diagonal()) + 1e-12
        crossed = covariance / np.outer(sds, sds) * (1 - np.eye(dim))
        crossed = _shrunk(crossed, dim * (dim - 1) / worth) * (1 - 1 / (1 + worth))
        sds = np.exp(_shrunk(np.log(sds.clip(0.3)), dim / (2 * worth)))
        root = self.root @ (sds[:, None] * np.linalg.cholesky(np.eye(dim) + crossed))
        return Flow.elliptical(self.mean + self.root @ _shrunk(shift, dim / worth), root)

    def _log_spreads(self, y: Floats) -> Floats:
        logs = transform(self.couplings, y) + self._narrowing
        return np.minimum(np.maximum(logs, -_MOST_LOG_SPREAD), _MOST_LOG_SPREAD)

    def _undone(self, points: Floats) -> tuple[Floats, Floats]:
        """The y behind these points, and the map's log determinants but for a constant."""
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
def _skew_table() -> tuple[Floats, Floats, Floats, Floats]:
    """Skews, and the mean, SD and skewness that each gives to a standard normal."""
    skews, v = np.linspace(-_MOST_SKEW, _MOST_SKEW, 21), np.linspace(-6, 6, 121)
    weights = np.exp(-v * v / 2) / np.exp(-v * v / 2).sum()
    x = _skewed(v, skews[:, None])[0]
    mean = x @ weights
    sd = np.sqrt((x - mean[:, None]) ** 2 @ weights)
    return skews, mean, sd, (x - mean[:, None]) ** 3 @ weights / sd**3


def _shrunk(change: Floats, noise: float) -> Floats:
    return change * max(1 - noise / ((change**2).sum() + 1e-300), 0)


def _beyond_noise(estimates: Floats, variance: float) -> Floats:
    return estimates * np.maximum(1 - 2 * variance / (estimates**2 + 1e-300), 0)

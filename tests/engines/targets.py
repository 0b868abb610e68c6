"""Distributions with known answers: each has a batched log density and exact draws."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass
class Target:
    log_density: Callable
    exact: Callable  # (rng, count) -> independent draws
    start: object
    covariance: object = None


def normal(dim, scales=1.0, centre=0.0, start=0.0, known=False):
    mixing = np.eye(dim) + 2 * np.random.default_rng(dim).normal(size=(dim, dim)) / dim**0.5
    root = np.linalg.cholesky(mixing @ mixing.T + 0.01 * np.eye(dim))
    inverse = np.linalg.inv(root)
    return Target(
        lambda x: -0.5 * (np.einsum("ij,nj->ni", inverse, (x - centre) / scales) ** 2).sum(1),
        lambda rng, n: centre + scales * np.einsum("ij,nj->ni", root, rng.normal(size=(n, dim))),
        np.zeros(dim) + start,
        root @ root.T if known else None,
    )


def banana(sd, bend, width, start):
    def exact(rng, n):
        x = sd * rng.normal(size=n)
        return np.c_[x, bend * x**2 + width * rng.normal(size=n)]

    def log_density(x):
        return -0.5 * ((x[:, 0] / sd) ** 2 + ((x[:, 1] - bend * x[:, 0] ** 2) / width) ** 2)

    return Target(log_density, exact, start)


def funnel(dim, sd):
    def exact(rng, n):
        v = sd * rng.normal(size=(n, 1))
        return np.c_[v, np.exp(v / 2) * rng.normal(size=(n, dim - 1))]

    def log_density(x):
        v = x[:, 0]
        return -0.5 * ((v / sd) ** 2 + (dim - 1) * v + np.exp(-v) * (x[:, 1:] ** 2).sum(1))

    return Target(log_density, exact, np.ones(dim))


def log_gamma(shapes):
    shapes = np.array(shapes, dtype=float)
    return Target(
        lambda x: (shapes * x - np.exp(x)).sum(1),
        lambda rng, n: np.log(rng.gamma(shapes, size=(n, len(shapes)))),
        np.log(shapes),
        np.diag(1 / shapes),
    )


def student(dim, df):
    return Target(
        lambda x: -(df + 1) / 2 * np.log1p(x**2 / df).sum(1),
        lambda rng, n: rng.standard_t(df, size=(n, dim)),
        np.ones(dim),
    )


def ridge(width):
    """Standard lognormal priors on a and b, and one precise observation of log(a b)."""

    def exact(rng, n):
        total = rng.normal(size=n) / np.sqrt(1 / 2 + 1 / width**2)
        difference = np.sqrt(2) * rng.normal(size=n)
        return np.exp(np.c_[total + difference, total - difference] / 2)

    def log_density(x):
        logs = np.log(x)
        return -0.5 * (logs.sum(1) / width) ** 2 - (logs**2 / 2 + logs).sum(1)

    return Target(log_density, exact, [2.0, 2.0])


def normals(weights, means, sds, starts):
    weights, means = np.array(weights), np.array(means, dtype=float)
    sds = np.array([np.broadcast_to(sd, means.shape[1]) for sd in sds])

    def exact(rng, n):
        chosen = rng.choice(len(weights), n, p=weights)
        return means[chosen] + sds[chosen] * rng.normal(size=(n, means.shape[1]))

    def log_density(x):
        logs = -(0.5 * ((x[:, None] - means) / sds) ** 2 + np.log(sds)).sum(2)
        return np.logaddexp.reduce(logs + np.log(weights), axis=1)

    return Target(log_density, exact, means[:starts])


def tailed(share):
    """Normal, but for an exponential tail in the first coordinate, along which the others bend."""

    def bend(first):
        return np.maximum(first - 2, 0)[:, None] ** 1.5 / 2

    def exact(rng, n):
        first = np.where(rng.random(n) < share, rng.laplace(0, 6, n), rng.normal(size=n))
        return np.c_[first, bend(first) + rng.normal(size=(n, 2))]

    def log_density(x):
        bulk = np.log(1 - share) + stats.norm.logpdf(x[:, 0])
        tail = np.log(share / 12) - np.abs(x[:, 0]) / 6
        return np.logaddexp(bulk, tail) - 0.5 * ((x[:, 1:] - bend(x[:, 0])) ** 2).sum(1)

    return Target(log_density, exact, np.zeros(3), np.eye(3))


def truncated(low, high, start):
    low, high = np.array(low), np.array(high)
    return Target(
        lambda x: np.where(((x >= low) & (x <= high)).all(1), -0.5 * (x**2).sum(1), -np.inf),
        lambda rng, n: stats.truncnorm.rvs(low, high, size=(n, len(low)), random_state=rng),
        start,
    )


def simplex(dim):
    return Target(
        lambda x: np.where((x > 0).all(1) & (x.sum(1) < 1), 0.0, np.nan),
        lambda rng, n: rng.dirichlet(np.ones(dim + 1), n)[:, :dim],
        np.full(dim, 0.01),
    )


def padded(target, extra):
    """The target, hidden among independent standard normals."""
    dim = len(target.start)
    return Target(
        lambda x: target.log_density(x[:, :dim]) - 0.5 * (x[:, dim:] ** 2).sum(1),
        lambda rng, n: np.c_[target.exact(rng, n), rng.normal(size=(n, extra))],
        np.r_[target.start, np.ones(extra)],
    )


TARGETS = {
    "one dimension": normal(1, start=3.0),
    "badly scaled": normal(5, 10.0 ** np.array([-8, -3, 0, 4, 8]), start=1e-4),
    "far start": normal(8, 0.01, centre=1000.0),
    "50 dimensions": normal(50, start=1.0),
    "60 skewed dimensions": log_gamma([15] * 20 + [200] * 40),
    "banana": banana(10, 0.03, 1, [0.0, 5.0]),
    "Rosenbrock": banana(0.5**0.5, 1, 0.005**0.5, [-1.2, 1.0]),
    "hidden banana": padded(banana(1, 1, 1, [0.0, 0.0]), 10),
    "mild funnel": funnel(5, 0.5),
    "funnel": funnel(5, 1.5),
    "log-gamma": log_gamma([0.5, 1, 2, 5]),
    "heavy tails": student(4, 5),
    "ridge": ridge(0.01),
    "plateau": normals([0.95, 0.05], [[0, 0, 0, 0], [60, 2, 0, 0]], [1, [25, 1, 1, 1]], 1),
    "two starts": normals([0.8, 0.2], [[0] * 5, [30] * 5], [0.3, 2], 2),
    "one start, two modes": normals([0.3, 0.7], [[0] * 3, [5] * 3], [1, 0.7], 1),
    "truncated": truncated([0, 2, -0.1, -np.inf], [np.inf, np.inf, 0.1, 1], [0, 5, 0, -3]),
    "simplex": simplex(4),
}

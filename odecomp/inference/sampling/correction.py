"""Measuring, on the draws, the error of integrating the slack out by Laplace's approximation.

Curves drawn from that approximation give an unbiased estimate of the true marginal likelihood, by
importance sampling. Only how its error varies from draw to draw can distort a posterior.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from odecomp.arrays import Floats, Ints
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.profiling.marginalise import DRAWN, JOINT
from odecomp.numerics.batches import parts
from odecomp.solver.batch import Values, columns

#: An error that varies by less than this many nats shifts no mean by more standard deviations.
NEGLIGIBLE = 0.1

_CURVES = 16
_PROBED = 40
_MOST_CELLS = 400_000


def is_approximate(likelihood: Likelihood) -> bool:
    kernel = likelihood.solver.kernel
    return likelihood.slack is not None and not (kernel.linear and kernel.gaussian)


def log_errors(
    likelihood: Likelihood, values: Values, which: Ints, rng: np.random.Generator
) -> Floats:
    """For the listed parameter sets, the true log likelihood less the approximate one."""
    assert likelihood.slack is not None
    at_draws = likelihood.loosened(replace(likelihood.slack, steps=1))
    errors = []
    for part in (
        which[cut] for cut in parts(len(which), _CURVES * likelihood.cells_a_set, _MOST_CELLS)
    ):
        repeated, size = columns(values, part.repeat(_CURVES)), len(part) * _CURVES
        drawn = likelihood.evaluate(repeated, size, rng=rng)
        judged = at_draws.evaluate(repeated, size, start=drawn.profile.coefficients, rng=rng)
        weights = judged.profile.totals[JOINT] - drawn.profile.totals[DRAWN] - drawn.log_likelihood
        by_set = np.nan_to_num(weights, nan=-np.inf).reshape(len(weights), len(part), _CURVES)
        errors.append((logsumexp(by_set, axis=2) - np.log(_CURVES)).sum(axis=0))
    return np.concatenate(errors)


def error_spread(
    likelihood: Likelihood, values: Values, size: int, rng: np.random.Generator
) -> float:
    """The error's standard deviation over the draws; 0 if it does not stand out from chance."""
    which = rng.choice(size, _PROBED)
    first, second = (log_errors(likelihood, values, which, rng).clip(-30, 30) for _ in range(2))
    # Two independent estimates share only the true error.
    products = (first - first.mean()) * (second - second.mean())
    clear = products.mean() > 2 * products.std() / np.sqrt(_PROBED)
    return float(np.sqrt(products.mean())) if clear else 0.0


def resampled(errors: Floats, rng: np.random.Generator) -> Ints:
    """For (chain, draw) log weights, the draws to keep: in order, so that repeats count as such."""
    chains, length = errors.shape
    weights = np.exp(errors - errors.max(axis=1, keepdims=True)).cumsum(axis=1)
    marks = (np.arange(length) + rng.random((chains, 1))) / length * weights[:, -1:]
    kept = [np.searchsorted(total, mark) for total, mark in zip(weights, marks, strict=True)]
    return np.array(kept)

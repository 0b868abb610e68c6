"""The prior families: their arguments, supports, densities and quantiles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

LOG_ROOT_2PI = 0.5 * float(np.log(2 * np.pi))


@dataclass(frozen=True)
class Distribution:
    """Each function takes the family's arguments last, and broadcasts."""

    arguments: tuple[str, ...]
    #: The arguments that must be above zero.
    positive: tuple[str, ...]
    support: Callable[..., tuple[float, float]]
    log_density: Callable[..., Any]
    #: The quantile that matches a standard normal z. None for an improper family.
    from_normal: Callable[..., Any] | None


def _normal(x: Any, mean: Any, sd: Any) -> Any:
    return -0.5 * ((x - mean) / sd) ** 2 - (np.log(sd) + LOG_ROOT_2PI)


def _lognormal(x: Any, meanlog: Any, sdlog: Any) -> Any:
    log_x = np.log(x)
    return _normal(log_x, meanlog, sdlog) - log_x


def _gamma(x: Any, shape: Any, rate: Any) -> Any:
    return special.xlogy(shape - 1, x) - rate * x + (shape * np.log(rate) - special.gammaln(shape))


def _gamma_quantile(z: Any, shape: Any, rate: Any) -> Any:
    if np.all(shape == 1):
        return -special.log_ndtr(-z) / rate
    tail = special.ndtr(-np.abs(z))  # the nearer tail keeps its digits
    return (
        np.where(z < 0, special.gammaincinv(shape, tail), special.gammainccinv(shape, tail)) / rate
    )


def _student_t(x: Any, df: Any, loc: Any, scale: Any) -> Any:
    constant = special.betaln(0.5, df / 2) + np.log(scale * np.sqrt(df))
    return -(df + 1) / 2 * np.log1p(((x - loc) / scale) ** 2 / df) - constant


def _everywhere(*_: float) -> tuple[float, float]:
    return -np.inf, np.inf


def _above_zero(*_: float) -> tuple[float, float]:
    return 0.0, np.inf


DISTRIBUTIONS = {
    "normal": Distribution(
        ("mean", "sd"), ("sd",), _everywhere, _normal, lambda z, mean, sd: mean + sd * z
    ),
    "lognormal": Distribution(
        ("meanlog", "sdlog"),
        ("sdlog",),
        _above_zero,
        _lognormal,
        lambda z, meanlog, sdlog: np.exp(meanlog + sdlog * z),
    ),
    "halfnormal": Distribution(
        ("sd",),
        ("sd",),
        _above_zero,
        lambda x, sd: _normal(x, 0.0, sd) + np.log(2),
        lambda z, sd: -sd * special.ndtri(special.ndtr(-z) / 2),
    ),
    "gamma": Distribution(
        ("shape", "rate"), ("shape", "rate"), _above_zero, _gamma, _gamma_quantile
    ),
    "exponential": Distribution(
        ("rate",),
        ("rate",),
        _above_zero,
        lambda x, rate: np.log(rate) - rate * x,
        lambda z, rate: _gamma_quantile(z, 1, rate),
    ),
    "uniform": Distribution(
        ("low", "high"),
        (),
        lambda low, high: (low, high),
        lambda x, low, high: 0 * x - np.log(high - low),
        lambda z, low, high: low + (high - low) * special.ndtr(z),
    ),
    "loguniform": Distribution(
        ("low", "high"),
        ("low", "high"),
        lambda low, high: (low, high),
        lambda x, low, high: -np.log(x) - np.log(np.log(high / low)),
        lambda z, low, high: low * (high / low) ** special.ndtr(z),
    ),
    "beta": Distribution(
        ("a", "b"),
        ("a", "b"),
        lambda a, b: (0.0, 1.0),
        lambda x, a, b: special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b),
        lambda z, a, b: special.betaincinv(a, b, special.ndtr(z)),
    ),
    "student_t": Distribution(
        ("df", "loc", "scale"),
        ("df", "scale"),
        _everywhere,
        _student_t,
        lambda z, df, loc, scale: loc + scale * special.stdtrit(df, special.ndtr(z)),
    ),
    "flat": Distribution((), (), _everywhere, lambda x: 0 * x, None),
}

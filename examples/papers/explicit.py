"""Jaeger and Lambert's comparators, FES and BES: the explicit solution, on odecomp's engines."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from odecomp.engines import gauss_newton, metropolis

DOSE = 20.0
#: The paper's flat priors have no integral, so each stops here, far beyond any draw.
CEILING = 100.0
#: The noise's precision is gamma(1, RATE).
RATE = 1e-8


def bolus(t: np.ndarray, ke: np.ndarray, V: np.ndarray) -> np.ndarray:
    return DOSE / V * np.exp(-ke * t)


def oral(t: np.ndarray, ka: np.ndarray, ke: np.ndarray, V: np.ndarray) -> np.ndarray:
    return DOSE / V * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


@dataclass(frozen=True)
class Explicit:
    """A formula for the column `y`. Its methods `fes` and `bes` suit `oc.study`."""

    formula: Callable[..., np.ndarray]
    #: Where the search starts, in the order of the formula's parameters.
    start: dict[str, float]
    #: Whether the first parameter must exceed the second.
    ordered: bool = False

    def least_squares(self, t: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The maximum of the likelihood, and the inverse of its information."""

        def jacobian(p: np.ndarray) -> np.ndarray:  # by complex steps, which are exact
            return self.formula(t[:, None], *(p[:, None] + 1e-30j * np.eye(len(p)))).imag / 1e-30

        found = gauss_newton(lambda p: self.formula(t, *p) - y, jacobian, [*self.start.values()])
        if not found.converged:
            raise RuntimeError("least squares did not converge")
        # Maximum likelihood divides the sum of squares by n, not by n - p.
        return found.point, found.covariance * (1 - len(found.point) / len(y))

    def fes(self, model: object, data: pd.DataFrame, seed: int) -> pd.DataFrame:
        """Maximum likelihood. A study makes normal intervals of its `sd`, as the paper does."""
        point, covariance = self.least_squares(data["time"].to_numpy(), data["y"].to_numpy())
        return pd.DataFrame({"estimate": point, "sd": np.diag(covariance) ** 0.5}, list(self.start))

    def bes(self, model: object, data: pd.DataFrame, seed: int) -> pd.DataFrame:
        """The posterior under flat priors. The last coordinate is the log of the precision."""
        t, y = data["time"].to_numpy(), data["y"].to_numpy()

        def rate(parameters: np.ndarray) -> np.ndarray:
            squares = (self.formula(t[:, None], *parameters.T) - y[:, None]) ** 2
            return squares.sum(axis=0) / 2 + RATE

        def log_density(points: np.ndarray) -> np.ndarray:
            parameters, log_tau = points[:, :-1], points[:, -1]
            allowed = ((parameters > 0) & (parameters < CEILING)).all(axis=1)
            if self.ordered:
                allowed &= points[:, 0] > points[:, 1]
            return np.where(allowed, shape * log_tau - np.exp(log_tau) * rate(parameters), -np.inf)

        shape, (point, _) = len(y) / 2 + 1, self.least_squares(t, y)
        start = np.append(point, np.log(shape / rate(point)))
        chains = metropolis(log_density, start, batched=True, seed=seed)
        if not chains.converged:
            raise RuntimeError("the chains did not converge")
        draws = chains.draws[..., :-1].reshape(-1, len(point))
        ends = np.quantile(draws, [0.025, 0.975, 0.1, 0.9], axis=0)
        columns = dict(zip(("lower", "upper", "lower80", "upper80"), ends, strict=True))
        return pd.DataFrame({"estimate": draws.mean(axis=0), **columns}, list(self.start))

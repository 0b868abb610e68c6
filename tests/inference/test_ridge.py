"""The chosen penalties, against a search with dense algebra."""

import numpy as np
import pytest
from scipy.optimize import minimize

from odecomp.inference.smoothing_penalties import Ridge


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("known_noise", [False, True])
@pytest.mark.parametrize("method", ["reml", "gcv"])
def test_no_nearby_penalties_score_better(method, known_noise, seed):
    rng, rows = np.random.default_rng(seed), 60
    wiggles = np.array([[0] * 3 + [1] * 6 + [0] * 5, [0] * 9 + [1] * 5], bool)
    X = rng.normal(size=(rows, 14)) * np.geomspace(3, 0.1, 14)
    y, point = X @ rng.normal(0, 2, 14) + rng.normal(size=rows), rng.normal(size=14)

    def score(log_penalties):
        penalty = np.exp(log_penalties) @ wiggles
        matrix = X.T @ X + np.diag(penalty)
        beta = np.linalg.solve(matrix, X.T @ y)
        squares = np.square(y - X @ beta).sum()
        spent = np.trace(np.linalg.solve(matrix, X.T @ X))
        if method == "gcv":
            return (
                squares + 2 * spent if known_noise else rows * np.log(squares / (rows - spent) ** 2)
            )
        squares += penalty @ beta**2
        occam = np.linalg.slogdet(matrix)[1] - np.log(penalty[3:]).sum()
        return occam + (squares if known_noise else (rows - 3) * np.log(squares))

    residual = y - X @ point
    squares = None if known_noise else residual @ residual
    ridge = Ridge(point, -X.T @ residual, X.T @ X, wiggles, rows, squares)
    found = ridge.best_penalties(method, np.full(2, np.inf), np.ones(2, bool))
    assert score(found) < minimize(score, found, method="Nelder-Mead").fun + 2e-3

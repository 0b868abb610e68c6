"""Unknown functions in `sample`, against dense algebra with the scales integrated on a grid."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import cumulative_trapezoid

import odecomp as oc

TIMES = np.linspace(0, 1, 41)
FINE = np.linspace(0, 1, 4001)
RATE = 0.7


def responses(forcings):
    """Solutions of x' = -RATE x + forcing from 0, at TIMES, for each column of forcings."""
    growth = np.exp(RATE * FINE)[:, None]
    return (cumulative_trapezoid(growth * forcings, FINE, axis=0, initial=0) / growth)[::100]


def prior_numbers(text):
    return [float(x) for x in text[text.index("(") + 1 : text.index(")")].split(",")]


def dense_moments(y, outcome):
    """Means and SDs of the noise, the roughness, x(0), and the function at some times."""
    basis = outcome.numerics.bases["a"]
    size = prior_numbers(outcome.priors["a"])[1] / 10
    shapes = size * basis.at(FINE) @ basis.shapes
    design = np.column_stack([np.exp(-RATE * TIMES), responses(shapes)])
    views = np.zeros((4, design.shape[1]))
    views[0, 0], views[1:, 1:] = 1, shapes[[0, 1500, 4000]]
    (widest,) = prior_numbers(outcome.priors["roughness(a)"])
    logs, means, variances = [], [], []
    for s in np.geomspace(0.02, 0.12, 30):
        for roughness in np.geomspace(1e-5, 5 * widest, 80):
            prior = np.r_[5.0, 10, 10, np.full(design.shape[1] - 3, roughness)] ** 2
            covariance = (design * prior) @ design.T + s**2 * np.eye(len(y))
            gain = np.linalg.solve(covariance, design * prior).T
            misfit = y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(covariance)[1]
            logs.append(np.log(s * roughness) - (misfit + s**2 + (roughness / widest) ** 2) / 2)
            means.append(np.r_[s, roughness, views @ gain @ y])
            left = np.diag(prior) - gain @ design * prior
            variances.append(np.r_[0, 0, np.diag(views @ left @ views.T)])
    weights = np.exp(logs - np.max(logs))
    mean = np.average(means, axis=0, weights=weights)
    return mean, np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=weights))


@pytest.mark.parametrize("amplitude", [2.0, 0.0])
def test_the_posterior_equals_dense_algebra(amplitude):
    forcing = 1 + amplitude * np.cos(2 * np.pi * FINE)
    y = np.exp(-RATE * TIMES) + responses(forcing[:, None])[:, 0]
    y += 0.05 * np.random.default_rng(0).normal(size=len(y))
    model = f"dx = a(t) - {RATE}*x; x(0) = x0; y ~ normal(x, s); x0 ~ normal(0, 5)"
    model += "; s ~ halfnormal(1)"
    data = pd.DataFrame({"time": TIMES, "y": y})
    posterior = oc.sample(model, data, adhesion="exact", draws=2500, seed=1, progress=False)
    outcome = posterior.outcome
    curve = outcome.numerics.bases["a"].at(FINE[[0, 1500, 4000]]) @ outcome.functions["a"]
    draws = np.vstack([*(outcome.values[name] for name in ("s", "roughness(a)", "x0")), curve])
    mean, sd = dense_moments(y, outcome)
    assert not posterior.findings
    assert np.abs((draws.mean(axis=1) - mean) / sd).max() < 0.08
    assert draws.std(axis=1) == pytest.approx(sd, rel=0.1)


def test_a_function_that_can_only_be_a_line_is_a_regression():
    t = np.linspace(0, 1, 30)
    x = np.random.default_rng(0).normal(t + t**2, 0.02)
    model = "dx = a(t); x(0) = 0; a(t) ~ smooth(knots=2, order=2)"
    expected = np.linalg.lstsq(np.column_stack([t, t**2 / 2]), x)[0] @ [1, 0.5]
    for result in (
        oc.fit(model, {"time": t, "x": x}),
        oc.sample(model, {"time": t, "x": x}, seed=1),
    ):
        found = result.predict([0.5]).query("name == 'a'").estimate.item()
        assert found == pytest.approx(expected, abs=0.003)

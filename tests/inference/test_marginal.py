"""A population's marginal likelihood, against sums over a fine grid of each subject's effect."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import odecomp as oc

SUBJECTS, START, LIMIT = 40, 20.0, 3.0
GRID = np.linspace(-7, 7, 1401)
#: The statement, the noise's true scale, a draw, and the log density.
NOISES = {
    "additive": (
        "normal(x, s)",
        1.0,
        lambda rng, x, s: rng.normal(x, s),
        lambda y, x, s: stats.norm.logpdf(y, x, s),
    ),
    "proportional": (
        "normal(x, s*x + 0.05)",
        0.2,
        lambda rng, x, s: rng.normal(x, s * x + 0.05),
        lambda y, x, s: stats.norm.logpdf(y, x, s * x + 0.05),
    ),
    "counts": (
        "poisson(s*x + 0.1)",
        2.0,
        lambda rng, x, s: rng.poisson(s * x + 0.1),
        lambda y, x, s: stats.poisson.logpmf(y, s * x + 0.1),
    ),
    "censored": (
        "normal(x, s)",
        1.0,
        lambda rng, x, s: np.maximum(rng.normal(x, s), LIMIT),
        lambda y, x, s: np.where(y > LIMIT, stats.norm.logpdf(y, x, s), stats.norm.logcdf(y, x, s)),
    ),
}


def trial(noise, rows, seed=0):
    """The model, the data, and the exact log likelihood of k, sd(k) and s."""
    statement, scale, draw, density = NOISES[noise]
    rng = np.random.default_rng([seed, rows])
    times = np.sort(rng.uniform(0.3, 8, (SUBJECTS, rows)))
    y = draw(rng, START * np.exp(-rng.lognormal(np.log(0.3), 0.6, (SUBJECTS, 1)) * times), scale)
    data = {"id": np.arange(SUBJECTS).repeat(rows), "time": times.ravel(), "y": y.ravel()}
    if noise == "censored":
        data["y"] = [f"<{LIMIT}" if value == LIMIT else str(value) for value in data["y"]]

    def exact(k, spread, s):
        x = START * np.exp(-k * np.exp(spread * GRID) * times[..., None])
        logs = density(y[..., None], x, s).sum(axis=1) + stats.norm.logpdf(GRID)
        return special.logsumexp(logs + np.log(GRID[1] - GRID[0]), axis=1).sum()

    return f"dx = -k*x; x(0) = {START}; y ~ {statement}; s > 0; vary log(k)", data, exact


def estimates(result):
    return result.summary()["estimate"][["k", "sd(k)", "s"]]


@pytest.mark.parametrize("rows", [1, 2, 6])
@pytest.mark.parametrize("noise", NOISES)
def test_fit_reaches_the_exact_maximum_and_reports_its_height(noise, rows):
    model, data, exact = trial(noise, rows)
    result = oc.fit(model, data)
    found, truth = estimates(result), [0.3, 0.6, NOISES[noise][1]]
    best = optimize.minimize(lambda p: -exact(*np.exp(p)), np.log(truth), tol=1e-3)
    assert exact(*found) > -best.fun - 0.2
    reported = result.statistics["log_likelihood"]
    assert reported == pytest.approx(exact(*found), abs=0.1)
    assert reported == pytest.approx(oc.log_likelihood(model, data)(found.to_dict()), abs=0.1)


def test_foce_is_another_estimator_with_a_likelihood_of_its_own():
    model, data, exact = trial("proportional", 1)
    result = oc.fit(model, data, estimator="foce")
    found, reported = estimates(result), result.statistics["log_likelihood"]
    own = oc.log_likelihood(model, data, estimator="foce")(found.to_dict())
    assert reported == pytest.approx(own, abs=0.01)
    assert abs(reported - exact(*found)) > 0.2


@pytest.mark.parametrize("subjects", [3, 6])
def test_with_few_subjects_the_interval_of_a_median_is_that_of_a_t_test(subjects):
    rng, times = np.random.default_rng(subjects), np.arange(1.0, 9)
    slopes = rng.normal(5, 1, subjects)
    y = rng.normal(slopes[:, None] * times, 0.01)
    data = {"id": np.arange(subjects).repeat(8), "time": np.tile(times, subjects), "x": y.ravel()}
    found = oc.fit("dx = b; x(0) = 0; vary b", data).summary().loc["b"]
    expected = stats.ttest_1samp(slopes, 0).confidence_interval()
    assert [found["lower"], found["upper"]] == pytest.approx(list(expected), abs=0.01)


def test_outliers_do_not_narrow_the_interval_of_the_noise():
    model, data, _ = trial("proportional", 6)
    data["y"] = data["y"] * np.where(np.arange(SUBJECTS * 6) % 30, 1, 2.5)
    found = oc.fit(model, data).summary().loc["s"]
    assert found.sd > found.estimate / np.sqrt(2 * SUBJECTS * 6)

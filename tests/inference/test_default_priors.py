"""Default priors are wide where the data say little, and give way where they say much."""

import numpy as np
import pytest
from scipy import stats

import odecomp as oc

QUIET = {"workers": 1, "progress": False}


@pytest.mark.parametrize(
    ("bounds", "prior"),
    [("1e-5 < c < 1e3", stats.loguniform(1e-5, 1e3)), ("1 < c < 20", stats.uniform(1, 19))],
)
def test_an_idle_parameter_follows_the_prior_between_its_bounds(bounds, prior):
    t = np.arange(10.0)
    data = {"time": t, "y": 5 * np.exp(-0.3 * t) + np.random.default_rng(0).normal(0, 0.1, 10)}
    model = f"dx = -k*x + c*(t > 20); y ~ normal(x, 0.1); {bounds}"
    result = oc.sample(model, data, seed=1, draws=1000, **QUIET)
    assert result.priors["c"].startswith(f"{prior.dist.name}(")
    assert stats.kstest(np.ravel(result.draws.posterior["c"]), prior.cdf).statistic < 0.05


def agree(model, data, name):
    """With priors that are flat wherever the likelihood is, the posterior is the estimate's."""
    expected = oc.fit(model, data, **QUIET).summary().loc[name]
    result = oc.sample(model, data, seed=1, adhesion="exact", **QUIET)
    found = result.summary().loc[name]
    assert not result.findings
    assert found.estimate == pytest.approx(expected.estimate, abs=0.6 * expected.sd)
    assert found.sd == pytest.approx(expected.sd, rel=0.25)


@pytest.mark.parametrize("bend", [0, 0.03])
def test_a_trend_in_calendar_years_is_not_overruled(bend):
    t = np.arange(21.0)
    y = 10 + t / 2 + bend * t**2 + np.random.default_rng(0).normal(0, 0.5, 21)
    agree("dx = a + b*t; y ~ normal(x, s)", {"time": 2000 + t, "y": y}, "b")


def test_a_spread_far_above_1_is_not_overruled():
    rng, who, t = np.random.default_rng(0), np.arange(30).repeat(3), np.tile([0, 1, 2.0], 30)
    y = np.exp(rng.normal(0, 5, 30)[who] - t + rng.normal(0, 0.1, 90))
    model = "dx = -k*x; x(0) = a; vary log(a); y ~ lognormal(log(x), s)"
    agree(model, {"id": who, "time": t, "y": y}, "sd(a)")


def test_poisson_counts_are_given_no_overdispersion():
    t = np.arange(30.0)
    mean = 1e3 * np.exp(0.1 * t)
    data = {"time": t, "y": np.random.default_rng(0).poisson(mean)}
    result = oc.sample("dx = r*x; y ~ negbinomial(x, size)", data, seed=1, **QUIET)
    design = np.column_stack([t**0, t])
    poisson = np.sqrt(np.linalg.inv(design.T @ (design * mean[:, None]))[1, 1])
    assert 0.9 < result.summary().sd["r"] / poisson < 1.4


def test_a_rate_that_the_data_keep_tiny_is_not_pushed_to_its_limit():
    t = np.arange(10.0)
    data = {"time": t, "y": 10 + 1e-6 * t + np.random.default_rng(0).normal(0, 1e-5, 10)}
    model = "dx = -k*x; k > 0; y ~ normal(x, 1e-5)"
    limit = oc.fit(model, data, **QUIET).summary().upper["k"]
    assert oc.sample(model, data, seed=1, **QUIET).summary().upper["k"] < 1.2 * limit


@pytest.mark.parametrize(
    ("rate", "scale"), [("k*exp(b*year)", "log(k)"), ("(k + b*year)", "k")], ids=["times", "plus"]
)
def test_a_covariate_in_calendar_years_acts_as_a_centred_one(rate, scale):
    rng, t = np.random.default_rng(3), np.linspace(0.5, 12, 6)
    year = rng.integers(1995, 2021, 30).astype(float)
    k = 0.3 * np.exp(0.03 * (year - 2000) + rng.normal(0, 0.2, 30))
    y = rng.lognormal(np.log(10) - np.outer(k, t), 0.1).ravel()
    data = {"id": np.arange(30).repeat(6), "time": np.tile(t, 30), "year": year.repeat(6), "y": y}
    model = f"input year; dx = -{rate}*x; x(0) = c; vary {scale}; y ~ lognormal(log(x), s)"
    expected = oc.fit(model.replace("*year", "*(year - 2000)"), data, **QUIET).summary().loc["b"]
    found = oc.sample(model, data, seed=1, **QUIET).summary().loc["b"]
    assert found.estimate == pytest.approx(expected.estimate, abs=0.3 * expected.sd)
    assert found.sd == pytest.approx(expected.sd, rel=0.2)

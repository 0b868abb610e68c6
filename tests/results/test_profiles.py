"""Profile likelihoods and their intervals, against closed forms profiled by scipy."""

from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import odecomp as oc
from odecomp.inference import estimate

QUIET = {"workers": 1, "progress": False}
T = np.arange(10.0)
MODEL = "dx = r*x*(1 - x/K); x(0) = x0; y ~ normal(x, s); r > 0; K > 0; x0 > 0"
DERIVED = "; doubling = log(2)/r; steepest = r*K/4"
TRUTH = np.array([0.6, 40, 1])


def logistic(r, capacity, start):
    return capacity / (1 + (capacity / start - 1) * np.exp(-r * T))


Y = logistic(*TRUTH) + np.random.default_rng(1).normal(0, 1.2, len(T))
DATA = {"time": T, "y": Y}
#: With one name at v, the parameters as functions of two free ones; and where those start.
HELD = {
    "r": (lambda v, a, b: (v, a, b), TRUTH[1:]),
    "K": (lambda v, a, b: (a, v, b), TRUTH[::2]),
    "x0": (lambda v, a, b: (a, b, v), TRUTH[:2]),
    "steepest": (lambda v, a, b: (a, 4 * v / a, b), TRUTH[::2]),
}


def least_squares(name, value):
    held, start = HELD[name]
    found = optimize.least_squares(lambda z: logistic(*held(value, *np.exp(z))) - Y, np.log(start))
    return 2 * found.cost


@pytest.fixture(scope="module")
def growth():
    return oc.fit(MODEL + DERIVED, DATA, **QUIET)


@pytest.mark.parametrize("level", [0.95, 0.8, 0.99])
@pytest.mark.parametrize("name", HELD)
def test_an_interval_is_that_of_the_f_test(growth, name, level):
    row, left = growth.summary(level).loc[name], len(T) - 3
    best = least_squares(name, row.estimate)
    for end in (row.lower, row.upper):
        t = np.sqrt(left * (least_squares(name, end) / best - 1))
        assert t == pytest.approx(stats.t.ppf((1 + level) / 2, left), rel=0.05)


def test_a_definition_of_one_parameter_has_its_ends(growth):
    summary = growth.summary()[["lower", "upper"]]
    np.testing.assert_allclose(summary.loc["doubling"], np.log(2) / summary.loc["r"].values[::-1])


@pytest.mark.parametrize("name", HELD)
def test_a_profile_is_the_best_likelihood_at_each_value(growth, name, tmp_path):
    growth.save(tmp_path / "fit.nc")
    again = oc.load(tmp_path / "fit.nc")
    profile, row = again.profile(name), growth.summary().loc[name]
    squares = np.array([least_squares(name, value) for value in profile.value])
    expected = -len(T) / 2 * (np.log(2 * np.pi * squares / len(T)) + 1)
    assert list(profile) == ["value", "log_likelihood"]
    np.testing.assert_allclose(profile.log_likelihood, expected, atol=0.005)
    assert profile.value.iloc[0] < row.lower < row.upper < profile.value.iloc[-1]
    assert again.summary().equals(growth.summary())


@pytest.mark.parametrize("run", [oc.fit, oc.sample])
def test_a_capacity_that_is_never_neared_has_no_upper_limit(run):
    y = np.exp(0.3 * T) + np.random.default_rng(0).normal(0, 0.2, len(T))
    result = run(MODEL, {"time": T, "y": y}, **QUIET, **({"seed": 1} if run is oc.sample else {}))
    (finding,) = result.findings
    assert finding.code == "not-identified"
    assert "determine K:" in finding.message
    assert y.max() < result.summary().lower["K"] < 1000
    assert (result.summary().upper["K"] == np.inf) == (run is oc.fit)


def test_a_better_optimum_on_a_profile_replaces_the_first(growth, monkeypatch):
    search = estimate.find_optima

    def stopping_short(*arguments):
        found = search(*arguments)
        near = found.solution.best + 0.2 * np.equal(found.solution.space.names, "K")
        short = found.solution.polished(near[None], ~np.equal(found.solution.space.names, "K"))
        return estimate.with_adhesions(short, "exact")

    monkeypatch.setattr(estimate, "find_optima", stopping_short)
    result = oc.fit(MODEL + DERIVED, DATA, **QUIET)
    np.testing.assert_allclose(result.summary(), growth.summary(), rtol=0.005)


def test_a_populations_profile_is_that_of_its_marginal_likelihood():
    t, rng = np.arange(1, 5.0), np.random.default_rng(0)
    y = rng.normal(2, 0.5, (8, 1)) * t + rng.normal(0, 0.5, (8, 4))
    data = {"id": np.arange(8).repeat(4), "time": np.tile(t, 8), "y": y.ravel()}
    result = oc.fit("dx = b; x(0) = 0; y ~ normal(x, 0.5); vary b", data, **QUIET)
    profile, slope = result.profile("sd(b)"), (y @ t).mean() / (t @ t)
    for sd, found in profile.to_numpy():
        law = stats.multivariate_normal(slope * t, sd**2 * np.outer(t, t) + 0.25 * np.eye(4))
        assert found == pytest.approx(law.logpdf(y).sum(), abs=0.02)
    assert len(profile) > 10


@pytest.mark.parametrize("file", ["estimate.nc", "estimated_start.nc"])
def test_a_result_of_an_earlier_version_has_profiles(file):
    result = oc.load(Path(__file__).parent / "saved" / file)
    summary = result.summary().dropna()
    assert [axes.get_title() for axes in result.plot("profiles").axes] == list(summary.index)
    value, logs = result.profile("s").to_numpy().T
    assert value[0] < summary.estimate["s"] < value[-1]
    assert logs.max() - 2 > max(logs[0], logs[-1])


def test_a_profile_needs_an_estimate_and_its_name(growth):
    with pytest.raises(oc.ModelError, match=r"(?s)'doubeling'.*doubling"):
        growth.profile("doubeling")
    posterior = oc.sample(MODEL, DATA, seed=1, draws=50, **QUIET)
    with pytest.raises(oc.ModelError, match="`fit`"):
        posterior.profile("r")
    with pytest.raises(oc.ModelError, match="`fit`"):
        posterior.plot("profiles")


def test_a_noise_that_falls_to_0_with_one_row_each_keeps_its_upper_limit():
    rng = np.random.default_rng(15)
    t, z = rng.uniform(0.3, 8, (30, 1)), np.linspace(-6, 6, 1201)
    y = 10 * np.exp(-0.3 * np.exp(rng.normal(0, 0.5, t.shape)) * t) * rng.normal(1, 0.15, t.shape)
    data = {"id": np.arange(30), "time": t.ravel(), "y": y.ravel()}
    result = oc.fit("dx = -k*x; x(0) = x0; vary log(k); y ~ normal(x, s*x)", data, **QUIET)

    def misfit(logs, noise):
        k, spread, start = np.exp(logs)
        mean = start * np.exp(-k * np.exp(spread * z) * t) + 1e-100
        return -np.log(stats.norm.pdf(y, mean, noise * mean) @ stats.norm.pdf(z) / 100).sum()

    row = result.summary().loc["s"]
    least = optimize.minimize(misfit, np.log([0.3, 0.5, 10]), (row.upper,), tol=0.01).fun
    assert row.estimate < 0.01
    assert result.statistics["log_likelihood"] + least == pytest.approx(2.1, abs=0.4)

"""Knots that grow, against the functions that made the data and against dense algebra."""

from functools import cache

import numpy as np
import pytest
from oracles import codes
from scipy import stats
from scipy.integrate import solve_ivp

import odecomp as oc
from odecomp.inference.adaptive_penalties import Regression
from odecomp.solver.functions import FunctionBasis

MODEL = "dx = a(t) - 2*x; y ~ normal(x, s)"
GRID = np.linspace(0, 10, 301)
CASES = {
    "cycles": (lambda t: 2 + np.sin(2 * np.pi * t), 121),
    "sparse cycles": (lambda t: 2 + np.sin(2 * np.pi * t), 41),
    "more cycles than a first trial sees": (lambda t: 2 + 3 * np.sin(5 * np.pi * t), 151),
    "step": (lambda t: 1 + 2.0 * (t > 4.6), 101),
    "pulse": (lambda t: 1 + 5 * np.exp(-(((t - 5) / 0.25) ** 2)), 51),
    "smooth": (lambda t: 2 + 0.3 * np.sin(t / 2), 61),
}


@cache
def curve(name):
    forcing, rows = CASES[name]
    t = np.linspace(0, 10, rows)
    solved = solve_ivp(lambda t, x: forcing(t) - 2 * x, (0, 10), [1], t_eval=t, max_step=0.01)
    return t, solved.y[0]


def table(name, seed, noise=0.04):
    t, x = curve(name)
    return {"time": t, "y": np.random.default_rng(seed).normal(x, noise)}


def coverage(result, truth, times=GRID):
    band = result.predict(times).query("name == 'a'")
    return np.mean((band.lower <= truth(times)) & (truth(times) <= band.upper))


def knots(result):
    return result.outcome.numerics.bases["a"].knots


@pytest.mark.parametrize("name", CASES)
def test_bands_cover_and_the_noise_is_found(name):
    fits = [oc.fit(MODEL, table(name, seed)) for seed in range(5)]
    assert np.mean([coverage(fit, CASES[name][0]) for fit in fits]) > 0.9
    assert np.mean([fit.summary().estimate["s"] for fit in fits]) == pytest.approx(0.04, rel=0.25)


@pytest.mark.parametrize("name", ["cycles", "step"])
def test_posterior_bands_cover(name):
    posterior = oc.sample(MODEL, table(name, 0), seed=1, workers=1)
    assert coverage(posterior, CASES[name][0]) > 0.9
    assert codes(posterior) == []


def test_an_epidemics_rate_from_counts():
    def rate(t):
        return 0.4 - 0.25 / (1 + np.exp((35 - t) / 1.5)) + 0.13 / (1 + np.exp((100 - t) / 1.5))

    def rates(t, x):
        return np.array([-1, 1]) * rate(t) * x[0] * x[1] / 1e6 - [0, 0.2 * x[1]]

    t = np.arange(141.0)
    infected = solve_ivp(rates, (0, 140), [1e6, 20], t_eval=t, max_step=0.5).y[1]
    model = "dS = -a(t)*S*I/1e6; dI = a(t)*S*I/1e6 - 0.2*I; S(0) = 1e6; I(0) = 20; y ~ poisson(I/5)"
    data = [{"time": t, "y": np.random.default_rng(s).poisson(infected / 5)} for s in range(3)]
    assert np.mean([coverage(oc.fit(model, each), rate, t) for each in data]) > 0.9


def test_a_prior_on_the_noise_hides_no_cycles():
    fit = oc.fit(f"{MODEL}; s ~ halfnormal(1)", table("sparse cycles", 0))
    assert coverage(fit, CASES["sparse cycles"][0]) > 0.8


def test_data_with_no_noise_give_the_function():
    fit = oc.fit(MODEL, table("cycles", 0, noise=0))
    found = fit.predict(GRID).query("name == 'a'").estimate.to_numpy()
    assert found == pytest.approx(CASES["cycles"][0](GRID), abs=0.005)


def test_written_knots_and_those_of_a_smooth_function_stay():
    assert knots(oc.fit(f"{MODEL}; a(t) ~ smooth(knots=10)", table("cycles", 0))) == 10
    assert knots(oc.fit(MODEL, table("smooth", 0))) == 10


def test_a_grown_basis_is_saved(tmp_path):
    fit = oc.fit(f"{MODEL}; a(t) ~ smooth(order=3)", table("pulse", 0))
    fit.save(tmp_path / "fit.nc")
    loaded = oc.load(tmp_path / "fit.nc")
    assert knots(loaded) == knots(fit) > 10
    assert loaded.predict(GRID).equals(fit.predict(GRID))


@pytest.mark.parametrize("order", [1, 2, 4, 6])
def test_a_doubled_basis_holds_the_first(order):
    basis = FunctionBasis(0.0, 10.0, 10, order)
    finer, times = basis.doubled(), GRID[:-1] + 1e-3
    again = finer.at(times) @ finer.shapes @ finer.weights_of(basis)
    assert again == pytest.approx(basis.at(times) @ basis.shapes, abs=1e-8)


def test_the_evidence_is_that_of_a_normal_density():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(12, 7))
    response = design @ rng.normal(0, 3, 7) + rng.normal(size=12)
    evidence, root = Regression(design, response, 0.0, None).even()

    def dense(scale):
        covariance = np.eye(12) + scale * design @ root @ root.T @ design.T
        return stats.multivariate_normal.logpdf(response, cov=covariance) + 6 * np.log(2 * np.pi)

    assert evidence == pytest.approx(dense(1))
    assert evidence > max(dense(0.7), dense(1.4))

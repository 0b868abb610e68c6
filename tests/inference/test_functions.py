"""Unknown functions, against penalized regression by dense algebra."""

import numpy as np
import pytest
from oracles import basis, codes, gauss, gaussian, solved
from scipy import optimize, stats

import odecomp as oc

T = np.linspace(0, 1, 101)
KNOTS = np.linspace(0, 1, 10)
SPLINE = basis(KNOTS, 4)


def wave(t):
    return np.cos(2 * np.pi * t)


X = solved(lambda t, x: wave(t) - 0.1 * x, [1], T)[0]


class Regression:
    """y = U b + noise, where the last of U's columns may be that of an estimated start."""

    def __init__(self, y, start):
        self.U = solved(lambda t, x: SPLINE(t) - 0.1 * x, np.zeros(12), T, "LSODA").T
        times, weights = gauss(KNOTS, 3)
        self.roughness = SPLINE(times, 2).T * weights @ SPLINE(times, 2)
        self.y, self.B = y - np.exp(-0.1 * T), SPLINE(T)
        if not start:
            self.U = np.column_stack([self.U, np.exp(-0.1 * T)])
            self.roughness, self.B = (
                np.pad(self.roughness, (0, 1)),
                np.pad(self.B, [(0, 0), (0, 1)]),
            )

    def solve(self, log_penalty):
        information = self.U.T @ self.U
        inverse = np.linalg.inv(information + np.exp(log_penalty) * self.roughness)
        b = inverse @ self.U.T @ self.y
        return b, inverse, np.trace(inverse @ information), np.sum((self.y - self.U @ b) ** 2)

    def gcv(self, log_penalty):
        _, _, freedom, squares = self.solve(log_penalty)
        return np.log(squares / (len(T) - freedom) ** 2)

    def reml(self, log_penalty):
        b, inverse, _, squares = self.solve(log_penalty)
        squares += np.exp(log_penalty) * b @ self.roughness @ b
        left = len(T) - (len(b) - 10)
        return left * np.log(squares) - np.linalg.slogdet(inverse)[1] - 10 * log_penalty


@pytest.mark.parametrize("start", ["X(0) = 1", ""])
@pytest.mark.parametrize("bands", ["bayesian", "sandwich"])
@pytest.mark.parametrize("smoothing", ["reml", "gcv"])
def test_smoothing_and_bands_match_dense_algebra(smoothing, bands, start):
    y = np.random.default_rng(0).normal(X, 0.02)
    dense = Regression(y, start)
    result = oc.fit(
        f"dX = a(t) - 0.1*X; {start}", {"time": T, "X": y}, smoothing=smoothing, bands=bands
    )
    best = min(np.linspace(-25, 0, 1000), key=getattr(dense, smoothing))
    assert result.statistics["df"] == pytest.approx(dense.solve(best)[2], abs=0.05)

    chosen = optimize.brentq(lambda x: dense.solve(x)[2] - result.statistics["df"], -25, 0)
    b, inverse, freedom, squares = dense.solve(chosen)
    covariance = inverse @ dense.U.T @ dense.U @ inverse if bands == "sandwich" else inverse
    noise = np.sqrt(squares / (len(T) - freedom))
    sd = noise * np.sqrt(np.diag(dense.B @ covariance @ dense.B.T))
    a = result.predict(T).query("name == 'a'")
    assert a.estimate.to_numpy() == pytest.approx(dense.B @ b, abs=2e-3)
    half = stats.t.ppf(0.975, len(T) - freedom) * sd
    assert (a.upper - a.lower).to_numpy() / 2 == pytest.approx(half, rel=0.01)
    assert result.summary().estimate["sigma_X"] == pytest.approx(noise, rel=2e-3)


def test_the_likelihood_takes_a_callable():
    y = np.random.default_rng(1).normal(X, 0.02)
    f = oc.log_likelihood("dX = a(t) - 0.1*X; X(0) = 1", {"time": T, "X": y})
    assert f({"a": wave, "sigma_X": 0.02}) == pytest.approx(gaussian(y, X, 0.02), abs=1e-4)


def assert_recovers(result, name, t, truth, error):
    band = result.predict(t).query("name == @name")
    assert np.sqrt(np.mean((band.estimate - truth) ** 2)) < error
    assert np.mean((band.lower < truth) & (truth < band.upper)) > 0.8
    assert codes(result) == []


def both(model, table):
    return oc.fit(model, table), oc.sample(model, table, seed=1)


@pytest.mark.parametrize(("time", "state"), [(1, 1), (1e6, 1), (1, 1e-6)])
def test_a_forcing_in_any_units(time, state):
    table = {"time": T * time, "X": np.random.default_rng(2).normal(X, 0.02) * state}
    for result in both(f"dX = a(t) - {0.1 / time}*X", table):
        assert_recovers(result, "a", T * time, wave(T) * state / time, 0.12 * state / time)


def test_a_constant_with_a_function_in_a_system():
    def rates(t, x):
        return -(2 + wave(t)) * x[0], (2 + wave(t)) * x[0] - 1.5 * x[1]

    x, y = np.random.default_rng(3).normal(solved(rates, [1, 0], T), 0.005)
    model = "dx = -k(t)*x; dy = k(t)*x - m*y; x(0) = 1; y(0) = 0"
    for result in both(model, {"time": T, "x": x, "y": y}):
        assert_recovers(result, "k", T, 2 + wave(T), 0.12)
        assert result.summary().estimate["m"] == pytest.approx(1.5, abs=0.015)


def test_a_changing_contact_rate_from_counts():
    t = np.arange(1.0, 61)

    def beta(t):
        return 0.3 * np.exp(0.5 * np.cos(t / 12))

    def rates(t, x):
        return -beta(t) * x[0] * x[1] / 1e5, beta(t) * x[0] * x[1] / 1e5 - 0.25 * x[1]

    cases = np.random.default_rng(4).poisson(solved(rates, [1e5, 20], t)[1])
    model = """
        beta = exp(b(t)); dS = -beta*S*I/1e5; dI = beta*S*I/1e5 - 0.25*I
        S(0) = 1e5; I(0) = 20; cases ~ poisson(I)
    """
    for result in both(model, {"time": t, "cases": cases}):
        assert_recovers(result, "beta", t, beta(t), 0.02)

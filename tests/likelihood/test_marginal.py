"""The likelihood with slack, against dense algebra on given knots and a Kalman filter on chosen."""

import numpy as np
import pandas as pd
import pytest
from oracles import bateman, dense_marginal, gaussian, kalman, solved

import odecomp as oc

EQUATIONS = "dx = -a*x + c*y + 1; dy = a*x - b*y"
VALUES = {"a": 1.5, "b": 0.9, "c": 0.2, "s": 0.2}
A, B = np.array([[-1.5, 0.2], [1.5, -0.9]]), np.array([1.0, 0])
OUTPUTS = "p ~ normal(y/2, s); q ~ normal(x + b*y, 2*s)"
H, SD = np.array([[0, 0.5], [1, 0.9]]), np.array([0.2, 0.4])
TIMES = np.array([0, 0.13, 0.4, 0.4, 0.9, 1.35, 1.5, 2.05, 2.6, 2.75, 3.3, 4])
STARTS = {
    "exact": ("x(0) = 5; y(0) = 0", {}, [5, 0], 0),
    "parameters": ("x(0) = 5/a; y(0) = b*c", {}, [5 / 1.5, 0.18], 0),
    "estimated": ("y(0) = 1", {"x(0)": 4}, [4, 1], 0),
    "uncertain": ("x(0) ~ normal(5, 0.5); y(0) ~ normal(1, 0.3)", {}, [5, 1], [0.5, 0.3]),
}
DOSES = {"none": {}, "boluses": {1.0: [3, 0], 2.2: [0, 2]}}


def two_states(start, boluses):
    """The table and its measurements as (time, output)."""
    curves = solved(lambda t, x: A @ x + B, start, np.unique(TIMES))
    mean = (H @ curves).T[np.searchsorted(np.unique(TIMES), TIMES)]
    rows = [{"time": at, "amt": max(x), "cmt": np.argmax(x) + 1} for at, x in boluses.items()]
    for at, jump in boluses.items():
        after = np.flatnonzero(at < TIMES)
        mean[after] += (H @ solved(lambda t, x: A @ x, jump, TIMES[after] - at)).T
    y = np.random.default_rng(0).normal(mean, SD)
    rows += [{"time": time, "p": p, "q": q} for time, (p, q) in zip(TIMES, y, strict=True)]
    return pd.DataFrame(rows), y


def adhesions(gamma):
    return {"adhesion(x)": gamma[0], "adhesion(y)": gamma[1]}


@pytest.mark.parametrize("doses", DOSES)
@pytest.mark.parametrize("start", STARTS)
def test_given_knots_match_dense_algebra(start, doses):
    text, extra, mean, spread = STARTS[start]
    table, y = two_states(mean, DOSES[doses])
    for knots, order in [(np.linspace(0, 4, 9), 4), ([0, 0.3, 0.8, 2, 4], 6), ([0, 1, 3, 5], 3)]:
        f = oc.log_likelihood(f"{EQUATIONS}; {OUTPUTS}; {text}", table, knots=knots, order=order)
        for gamma in [(0.1, 1), (100, 3), (1e4, 1e6), (1e8, 1e8)]:
            expected = dense_marginal(
                lambda t: A, lambda t: B, gamma, knots, order, mean, TIMES, H, y, SD, spread,
                DOSES[doses],
            )  # fmt: skip
            found = f(VALUES | extra | adhesions(gamma))
            assert found == pytest.approx(expected, abs=1e-6), (order, gamma)


def test_given_knots_with_time_and_an_input():
    rng, knots = np.random.default_rng(1), np.linspace(0, 4, 7)
    times = np.linspace(0, 4, 7)
    u, y = rng.uniform(0, 2, 7), rng.normal(1, 0.3, (7, 1))
    model = "input u; dx = -k*(1 + sin(t))*x + u; x(0) = 1; adhesion(x) = 20"
    f = oc.log_likelihood(model, {"time": times, "u": u, "x": y[:, 0]}, knots=7, order=4)
    expected = dense_marginal(
        lambda t: np.array([[-0.8 * (1 + np.sin(t))]]), lambda t: [np.interp(t, times, u)],
        [20], knots, 4, [1], times, np.eye(1), y, 0.3,
    )  # fmt: skip
    assert f({"k": 0.8, "sigma_x": 0.3}) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("doses", DOSES)
@pytest.mark.parametrize("start", STARTS)
def test_chosen_knots_match_a_kalman_filter(start, doses):
    text, extra, mean, spread = STARTS[start]
    table, y = two_states(mean, DOSES[doses])
    f = oc.log_likelihood(f"{EQUATIONS}; {OUTPUTS}; {text}", table)
    pairs = [(0.1, 1), (100, 1), (1, 100), (1e4, 1e6), (1e12, 1e12), (np.inf, 3), (np.inf,) * 2]
    for gamma in pairs:
        expected = kalman(A, B, gamma, mean, TIMES, H, y, SD, spread, DOSES[doses])
        assert f(VALUES | extra | adhesions(gamma)) == pytest.approx(expected, abs=0.02), gamma


@pytest.mark.parametrize(
    ("A", "end", "gamma"),
    [
        pytest.param([[-1e3, 0], [1e3, -1e-2]], 500, (1, 100), id="stiff"),
        pytest.param([[0, 1], [-40, -0.01]], 50, (1e3, 30), id="50 periods"),
        pytest.param([[1, 0], [1, -1]], 12, (1e4, 1), id="growing"),
        pytest.param([[-30, 0], [30, -20]], 50, (1, 1), id="fast between rows"),
    ],
)
def test_hard_systems_with_slack_match_a_kalman_filter(A, end, gamma):
    (a, b), (c, d) = A
    times, rng = np.linspace(end / 30, end, 30), np.random.default_rng(2)
    y = rng.normal(solved(lambda t, x: np.dot(A, x), [1, 0], times, "LSODA")[1], 0.1)
    f = oc.log_likelihood(
        "dx = a*x + b*y; dy = c*x + d*y; x(0) = 1; y(0) = 0", {"time": times, "y": y}
    )
    expected = kalman(A, [0, 0], gamma, [1, 0], times, np.array([[0, 1]]), y[:, None], 0.1)
    found = f({"a": a, "b": b, "c": c, "d": d, "sigma_y": 0.1} | adhesions(gamma))
    assert found == pytest.approx(expected, abs=0.03)


ORAL = "dQ = -ka*Q; dC = ka*Q - ke*C; Q(0) = 20; C(0) = 0"


@pytest.mark.parametrize("knots", [None, 21])
def test_exact_starts_leave_no_rounding_noise_at_a_high_adhesion(knots):
    t = np.linspace(0, 2, 81)
    y = np.random.default_rng(3).normal(bateman(t, 20, 8, 2), 0.6)
    f = oc.log_likelihood(ORAL, {"time": t, "C": y}, knots=knots)
    values, nudges = {"ke": 2, "sigma_C": 0.6, "adhesion(Q)": 1e8, "adhesion(C)": 1e8}, range(12)
    found = [f(values | {"ka": 8 + 1e-7 * k}) for k in nudges]
    assert np.std(found - np.polyval(np.polyfit(nudges, found, 1), nudges)) < 1e-7


@pytest.mark.parametrize("order", [3, 4, 5, 6])
@pytest.mark.parametrize("slack", [{}, {"adhesion(Q)": 1e14, "adhesion(C)": 1e14}])
def test_the_error_on_given_knots_falls_at_their_order(order, slack):
    t = np.sort(np.random.default_rng(4).uniform(0, 2, 400))
    table, errors = {"time": t, "C": bateman(t, 20, 3, 1)}, []
    for knots in (9, 17):
        f = oc.log_likelihood(ORAL, table, knots=knots, order=order)
        lost = gaussian(0 * t, 0, 1e-3) - f({"ka": 3, "ke": 1, "sigma_C": 1e-3} | slack)
        errors.append(np.sqrt(lost))
    assert np.log2(errors[0] / errors[1]) > order - 0.6


def test_knots_must_cover_the_curves():
    with pytest.raises(oc.ModelError, match="Extend the knots"):
        oc.log_likelihood(ORAL, {"time": [1, 2], "C": [3, 2]}, knots=[0, 1, 1.5])


def test_absurd_values_never_beat_a_perfect_fit():
    rng, t = np.random.default_rng(0), np.linspace(0, 2, 41)
    model = "dQ = -ka*Q; dC = ka/V*Q - ke*C; Q(0) = 20; C(0) = 0; y ~ normal(C, sigma)"
    f = oc.log_likelihood(model, {"time": t, "y": rng.normal(5, 1, 41)}, knots=21, order=5)
    usual = {"ka": 8, "ke": 2, "V": 1, "sigma": 1, "adhesion(Q)": 1e8, "adhesion(C)": 1e8}
    assert np.isfinite(f(usual))
    for V, Q, C in 10 ** rng.uniform([-16, 8, 8], [-6, 26, 16], (200, 3)):
        values = {"ka": 100, "ke": 100, "V": V, "sigma": 60, "adhesion(Q)": Q, "adhesion(C)": C}
        assert f(values) < 1 - len(t) * np.log(60 * np.sqrt(2 * np.pi))

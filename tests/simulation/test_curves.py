"""The solver against closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.special import erf

import odecomp as oc

T = np.linspace(0, 4, 9)


@pytest.mark.parametrize(
    ("model", "values", "exact"),
    [
        ("dx = -k*x; x(0) = 3", {"k": 0.7}, 3 * np.exp(-0.7 * T)),
        ("dx = r*x*(1 - x/K)", {"r": 2, "K": 9, "x(0)": 1}, 9 / (1 + 8 * np.exp(-2 * T))),
        ("dx = v; dv = -w^2*x; x(0) = 0; v(0) = w", {"w": 5}, np.sin(5 * T)),
        ("dA = -k*A; dx = k*A - k*x; A(0) = 1; x(0) = 0", {"k": 2}, 2 * T * np.exp(-2 * T)),
        ("dx = kin - kout*x; x(0) = kin/kout", {"kin": 6, "kout": 3}, 2 + 0 * T),
        ("dx = cos(t); x(0) = 0", {}, np.sin(T)),
        ("dx = 0*k; x(0) = 0", {"k": 1}, 0 * T),
        ("dx = (t > on); x(0) = 0", {"on": 1.2}, np.maximum(T - 1.2, 0)),
        ("dx = -sqrt(x); x(0) = 1", {}, np.maximum(1 - T / 2, 0) ** 2),
        ("dx = -max(0, x - c); x(0) = 3", {"c": 1}, 1 + 2 * np.exp(-T)),
        ("dx = a(t)*x; x(0) = 1", {"a": math.cos}, np.exp(np.sin(T))),
        ("dx = a(t); x(0) = 0", {"a": lambda t: 2.0 if t < 1 else 0.0}, 2 * np.minimum(T, 1)),
        ("dx = -lambda*x + np; x(0) = 0", {"lambda": 1, "np": 2}, 2 - 2 * np.exp(-T)),
    ],
)
def test_closed_forms(model, values, exact):
    assert_allclose(oc.simulate(model, values, T).x, exact, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("time_unit", [1e-6, 1e6])
@pytest.mark.parametrize(("first", "second"), [(1e-12, 1e-12), (1e9, 1e-9), (1e-9, 1e9)])
def test_units_only_rescale_the_answer(time_unit, first, second):
    model = "dA = -ka*A; dC = ka*A*u - ke*C; C(0) = 0"
    values = {"ka": 3 / time_unit, "ke": 1 / time_unit, "u": second / first, "A(0)": first}
    result = oc.simulate(model, values, T * time_unit)
    assert_allclose(result.C / second, 1.5 * (np.exp(-T) - np.exp(-3 * T)), rtol=1e-7)


def test_a_stiff_system():
    times = np.geomspace(1e-7, 500, 12)
    A = np.array([[-1e6, 1.0], [1e6, -1.01]])
    result = oc.simulate("dx = -1e6*x + y; dy = 1e6*x - 1.01*y; x(0) = 1; y(0) = 0", {}, times)
    assert_allclose(result[["x", "y"]], expm(A * times[:, None, None])[:, :, 0], rtol=1e-6)


@pytest.mark.parametrize("rate", [-15, 15])
def test_curves_keep_their_digits_over_many_orders(rate):
    result = oc.simulate("dx = k*x; x(0) = 1; y ~ lognormal(log(x), s)", {"k": rate}, T)
    assert_allclose(result.y, np.exp(rate * T), rtol=1e-6)


def test_a_state_comes_back_from_far_below_its_size():
    assert_allclose(oc.simulate("dx = (t - 50)*x/10; x(0) = 1", {}, [0, 100]).x, 1, rtol=1e-6)
    seeded = oc.simulate("dS = -S*I; dI = S*I; S(0) = 1; I(0) = 1e-20", {}, [20 * np.log(10)])
    assert_allclose(seeded.I, 0.5, rtol=1e-6)


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("exp(-((t - 61.3)/1e-4)^2)", 1e-4 * math.sqrt(math.pi)),
        ("exp(-1e4*(t^2 - 2*c*t + c^2))", 1e-2 * math.sqrt(math.pi)),
        ("(t > 61.3)*(t < 61.3001)", 1e-4),
        ("(abs(t - 61.3) < 1e-4)", 2e-4),
        ("max(0, 1 - abs(t - 61.3)/1e-3)", 1e-3),
        ("tanh(1e4*(t - 61.3)) - tanh(1e4*(t - 61.301))", 2e-3),
        ("(sin(t) > 0.99999)", 16 * 2 * math.acos(0.99999)),
    ],
)
def test_a_narrow_pulse_is_not_stepped_over(pulse, area):
    for start in (0, 1):
        result = oc.simulate(f"dx = {pulse}; x(0) = {start}; middle = c", {"c": 61.3}, [0, 100])
        assert_allclose(result.x[1] - start, area, rtol=1e-4)


def test_a_narrow_pulse_in_a_callable_is_not_stepped_over():
    values = {"a": lambda t: np.exp(-(((t - 61.3) / 0.02) ** 2))}
    result = oc.simulate("dx = a(t); x(0) = 1", values, [61.31, 100])
    assert_allclose(result.x, 1 + 0.01 * math.sqrt(math.pi) * (1 + erf([0.5, np.inf])), rtol=1e-6)


@pytest.mark.parametrize(
    ("declaration", "areas"),
    [("u", [0, 1, 2.5, 8.5, 12.5]), ("hold(u)", [0, 1, 2, 4, 8]), ("next(u)", [0, 1, 5, 13, 17])],
)
def test_inputs(declaration, areas):
    table = {"time": [0, 1, 2, 4, 5], "u": [None, 1, None, 4, None]}
    assert_allclose(oc.simulate(f"input {declaration}; dx = u; x(0) = 0", {}, table).x, areas)


def test_the_initial_value_keeps_its_time():
    assert_allclose(oc.simulate("dx = 1; x(0) = 0", {}, [1, 2]).x, [1, 2])
    assert_allclose(oc.simulate("dx = 1; x(1900) = 0", {}, [1901]).x, [1])
    assert_allclose(oc.simulate("dx = 1", {"x(0)": 0}, [5, 7]).x, [0, 2])


@pytest.mark.parametrize(
    ("equation", "start", "problem"),
    [
        ("log(x)", -1, "is undefined at t = 0"),
        ("sqrt(x)", -1, "is undefined"),
        ("1/x", 0, "is undefined"),
        ("x^2", 1, "blows up at t = 1"),
        ("1000*x", 1, "blows up"),
        ("1 - 2*(x > 1)", 0, "changes too fast to be solved at t = 1"),
        ("log(2 - t)", 0, "at t = 2"),
    ],
)
@pytest.mark.parametrize("times", [T, [0, 4]])
def test_a_failing_equation_is_named(equation, start, problem, times):
    with pytest.raises(oc.ModelError, match=f"equation for x .*{problem}") as error:
        oc.simulate(f"dy = -y\ndx = {equation}\nx(0) = {start}; y(0) = 1", {}, times)
    assert error.value.line == 2

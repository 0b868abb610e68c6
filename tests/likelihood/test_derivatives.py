"""Gradients and Fisher's information, against central differences of independent curves."""

import numpy as np
import pytest
from oracles import bateman, solved
from scipy import special, stats

import odecomp as oc
from odecomp.data import read_data
from odecomp.inference.problem import Request, pose
from odecomp.solver.solver import Resolution

T = np.linspace(0.13, 11.7, 24)
ORAL = "dA = -ka*A; dx = ka*A - k*x"


def doses(**columns):
    return {"amt": 10} | columns


def steady_oral(t, ka, k):
    return sum(bateman(t + 12 * n, 10, ka, k) for n in range(60))


def infused(t, k, length):
    return (
        10 / length / k * -np.expm1(-k * np.minimum(t, length)) * np.exp(-k * (t - length).clip(0))
    )


def saturable(top, half):
    def rates(_, x):
        return -top * x / (half + x)

    trough = 0.0
    for _ in range(40):
        trough = solved(rates, [trough + 10], [12.0])[0, 0]
    return solved(rates, [trough + 10], T)[0]


def pulse(r, at, k, w=0.05):
    rise = 1 + special.erf((T - at) / w - k * w / 2)
    return (
        np.exp(-k * T) + r * w * np.sqrt(np.pi) / 2 * np.exp(k * (at - T) + (k * w / 2) ** 2) * rise
    )


def root_of_a_state_from_zero(n, k):
    return solved(lambda t, x: (-np.expm1(-t)) ** n - k * x, [0], T)[0]


#: Equations, the dose at time 0, the curve, and its arguments.
CASES = {
    "plain": (ORAL, doses(), lambda ka, k: bateman(T, 10, ka, k), {"ka": 2, "k": 0.3}),
    "lag": (
        f"{ORAL}; lag(A) = late",
        doses(),
        lambda ka, k, late: bateman(T - late, 10, ka, k),
        {"ka": 2, "k": 0.3, "late": 0.87},
    ),
    "duration": (
        "dx = -k*x; duration(x) = length",
        doses(rate=-2),
        lambda k, length: infused(T, k, length),
        {"k": 0.3, "length": 2.9},
    ),
    "switch": (
        "dx = r*(t > on) - k*x; x(0) = 1",
        None,
        lambda r, on, k: np.exp(-k * T) - r / k * np.expm1(-k * (T - on).clip(0)),
        {"r": 2, "on": 4.4, "k": 0.5},
    ),
    "window": (
        "dx = 10/length*(t > on)*(t < on + length) - k*x; x(0) = 0",
        None,
        lambda length, on, k: infused((T - on).clip(0), k, length),
        {"length": 2.2, "on": 3.3, "k": 0.5},
    ),
    "narrow pulse": (
        "dx = r*exp(-((t - at)/0.05)^2) - k*x; x(0) = 1",
        None,
        pulse,
        {"r": 20, "at": 5.13, "k": 0.3},
    ),
    "steady state": (
        ORAL,
        doses(ss=1, ii=12),
        lambda ka, k: steady_oral(T, ka, k),
        {"ka": 2, "k": 0.1},
    ),
    "steady state with a lag": (
        f"{ORAL}; lag(A) = late",
        doses(ss=1, ii=12),
        lambda ka, k, late: steady_oral(T - late, ka, k),
        {"ka": 2, "k": 0.1, "late": 0.87},
    ),
    "nonlinear steady state": (
        "dx = -top*x/(half + x)",
        doses(ss=1, ii=12),
        saturable,
        {"top": 1.6, "half": 4},
    ),
    "a root of a state from zero": (
        "dC = 1 - C; dx = C^n - k*x; C(0) = 0; x(0) = 0",
        None,
        root_of_a_state_from_zero,
        {"n": 0.4, "k": 0.5},
    ),
}


def table_of(y, dose):
    if dose is None:
        return {"time": T, "y": y}
    rest = {name: np.append(value, np.zeros(len(T))) for name, value in dose.items()}
    return {"time": np.append(0, T), "y": np.append(np.nan, y), **rest}


def derivatives(model, table, values, tolerance):
    """Of minus the log likelihood, by the values themselves."""
    target = pose(*read_data(oc.compile(model), table), Request(False, "exact")).pooled
    target = target.given(target.likelihood.at(Resolution(tolerance)))
    space = target.space
    point = space.locate(values, np.zeros((1, space.size)))
    found, slopes = target.misfit(point), space.slopes(point[0])[1]
    order = [space.names.index(name) for name in values]
    information = found.curvature[0] / np.outer(slopes, slopes)
    return found.value[0], (found.gradient[0] / slopes)[order], information[np.ix_(order, order)]


def central(function, values):
    steps = np.diag(1e-5 * values)
    return np.array(
        [(function(*values + h) - function(*values - h)) / (2 * h.sum()) for h in steps]
    )


# At a rough tolerance, neighbours that chose their own knots would differ by far more than a step.
@pytest.mark.parametrize(("tolerance", "error"), [(1e-4, 2e-3), (1e-9, 5e-5)])
@pytest.mark.parametrize("case", CASES)
def test_gradient_and_information(case, tolerance, error):
    equations, dose, curve, truth = CASES[case]
    values = np.array(list(truth.values()), float)
    y = np.random.default_rng(0).normal(curve(*1.05 * values), 0.1)
    model = f"{equations}; y ~ normal(x, 0.1)"
    value, gradient, information = derivatives(model, table_of(y, dose), truth, tolerance)
    jacobian, residuals = central(curve, values) / 0.1, (curve(*values) - y) / 0.1
    sizes = np.linalg.norm(jacobian, axis=1)
    assert value == pytest.approx(-stats.norm.logpdf(y, curve(*values), 0.1).sum(), abs=50 * error)
    scale = sizes * np.linalg.norm(residuals)
    np.testing.assert_allclose(gradient / scale, jacobian @ residuals / scale, atol=error)
    expected = jacobian @ jacobian.T
    np.testing.assert_allclose(
        *(np.array([information, expected]) / np.outer(sizes, sizes)), atol=error
    )


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("normal(c*x, s*c*x)", lambda mean, s: stats.norm(mean, s * mean)),
        ("lognormal(log(c*x), s)", lambda mean, s: stats.lognorm(s, scale=mean)),
        ("poisson(c*x + s)", lambda mean, s: stats.poisson(mean + s)),
        ("negbinomial(c*x, 1/s)", lambda mean, s: stats.nbinom(1 / s, 1 / (1 + s * mean))),
    ],
)
def test_gradient_of_each_family_with_censored_rows(noise, law):
    truth = {"k": 0.2, "c": 40.0, "s": 0.2}
    y = law(40 * np.exp(-0.21 * T), 0.2).rvs(random_state=1).clip(1)
    side = np.tile([0, 0, 1, 0, -1, 0], 4)

    def misfit(k, c, s):
        of, counts = law(c * np.exp(-k * T), s), "normal" not in noise
        exact = of.logpmf(y) if counts else of.logpdf(y)
        return -np.select([side > 0, side < 0], [of.logcdf(y - counts), of.logsf(y)], exact).sum()

    model, table = f"dx = -k*x; x(0) = 1; DV ~ {noise}", {"time": T, "DV": y, "CENS": side}
    value, gradient, _ = derivatives(model, table, truth, 1e-9)
    values = np.array(list(truth.values()))
    assert value == pytest.approx(misfit(*values))
    np.testing.assert_allclose(gradient, central(misfit, values), rtol=1e-3)


def test_parameters_that_move_no_curve_fill_groups_of_their_own():
    """Twelve scales beside two rates take two groups of lanes, of which one is not solved."""
    scales = {f"c{i}": 1.0 + i for i in range(12)}
    truth = scales | {"ka": 2, "k": 0.3}

    def curve(*values):
        return np.concatenate([c * bateman(T, 10, *values[12:]) for c in values[:12]])

    values = np.array(list(truth.values()))
    y = np.random.default_rng(0).normal(curve(*values), 1)
    table = {"time": T} | {f"y{i}": row for i, row in enumerate(y.reshape(12, -1))}
    seen = "; ".join(f"y{i} ~ normal(c{i}*x, 1)" for i in range(12))
    _, gradient, _ = derivatives(f"{seen}; {ORAL}; A(0) = 10; x(0) = 0", table, truth, 1e-9)
    np.testing.assert_allclose(gradient, central(curve, values) @ (curve(*values) - y), atol=0.02)


@pytest.mark.parametrize("equation", ["dx = k*x", "dx = k*x*(1 + x^2/1e4)"])
def test_a_steady_state_that_repels_is_none(equation):
    model, table = f"{equation}; y ~ normal(x, 1)", table_of(np.ones(len(T)), doses(ss=1, ii=12))
    likelihood = oc.log_likelihood(model, table)
    assert likelihood({"k": 0.05}) == -np.inf
    assert np.isfinite(likelihood({"k": -0.05}))
    with pytest.raises(oc.ModelError):
        oc.simulate(model, {"k": 0.05}, table)

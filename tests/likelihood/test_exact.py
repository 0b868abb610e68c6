"""The likelihood of the exact ODE, with default settings, on curves that defeat plain splines."""

import numpy as np
import pandas as pd
import pytest
from oracles import bateman, gaussian, kalman, solved
from scipy import stats
from scipy.linalg import expm

import odecomp as oc

ORAL = "dQ = -ka*Q; dC = ka*Q - ke*C; Q(0) = 20; C(0) = 0"


@pytest.mark.parametrize(
    ("ka", "ke", "curve"),
    [
        (8, 0.08, lambda t: bateman(t, 20, 8, 0.08)),
        (1e3, 1e-2, lambda t: bateman(t, 20, 1e3, 1e-2)),
        (1e9, 1e-2, lambda t: bateman(t, 20, 1e9, 1e-2)),
        (0.5, 0.5, lambda t: 10 * t * np.exp(-t / 2)),
        (0, 0.5, lambda t: 0 * t),
        (0.5, 0, lambda t: -20 * np.expm1(-t / 2)),
    ],
)
@pytest.mark.parametrize("noise", [0.5, 1e-5])
def test_fast_equal_and_zero_rates(ka, ke, curve, noise):
    t = np.geomspace(1e-4, 500, 40)
    y = np.random.default_rng(0).normal(curve(t), noise)
    found = oc.log_likelihood(ORAL, {"time": t, "C": y})({"ka": ka, "ke": ke, "sigma_C": noise})
    assert found == pytest.approx(gaussian(y, curve(t), noise), abs=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_random_compartments_match_the_matrix_exponential(seed):
    rng, d = np.random.default_rng(seed), 3 + 2 * seed
    A = 10 ** rng.uniform(-2, 2, (d, d)) * (rng.random((d, d)) < 0.3) + np.eye(d, k=-1)
    A -= np.diag(A.sum(axis=0) + 0.1)
    lines = [
        f"x{j}' = " + " + ".join(f"{a!r}*x{k}" for k, a in enumerate(row) if a)
        + f"; x{j}(0) = {int(j == 0)}"
        for j, row in enumerate(A.tolist())
    ]  # fmt: skip
    t = np.geomspace(0.01, 30, 20)
    mean = np.array([expm(A * time)[-1, 0] for time in t])
    y = rng.normal(mean, sd := 1e-3 * mean.max())
    f = oc.log_likelihood("\n".join(lines), {"time": t, f"x{d - 1}": y})
    assert f({f"sigma_x{d - 1}": sd}) == pytest.approx(gaussian(y, mean, sd), abs=1e-3)


def test_a_stiff_nonlinear_system():
    model = """
        dx = -0.04*x + 1e4*y*z; dy = 0.04*x - 1e4*y*z - 3e7*y^2; dz = 3e7*y^2
        x(0) = 1; y(0) = 0; z(0) = 0; y ~ lognormal(log(y), s)
    """

    def robertson(_, u):
        slow, back, fast = 0.04 * u[0], 1e4 * u[1] * u[2], 3e7 * u[1] ** 2
        return back - slow, slow - back - fast, fast

    t = np.geomspace(1e-4, 1e7, 30)
    mean = solved(robertson, [1, 0, 0], t, "LSODA", 1e-20)[1]
    y = np.random.default_rng(0).lognormal(np.log(mean), 0.05)
    expected = stats.lognorm.logpdf(y, 0.05, scale=mean).sum()
    found = oc.log_likelihood(model, {"time": t, "y": y})({"s": 0.05})
    assert found == pytest.approx(expected, abs=0.01)


#: The statement, and the distribution at a value of the state.
KINDS = {
    "normal": ("normal(x, s)", lambda x: stats.norm(x, 0.2)),
    "lognormal": ("lognormal(log(x), s)", lambda x: stats.lognorm(0.2, scale=x)),
    "proportional": ("normal(x, s*x)", lambda x: stats.norm(x, 0.2 * x)),
    "combined": ("normal(x, sqrt(0.5^2 + (s*x)^2))", lambda x: stats.norm(x, np.hypot(0.5, x / 5))),
    "log10": ("normal(log10(x), s)", lambda x: stats.norm(np.log10(x), 0.2)),
    "saturating": ("normal(9*x/(50 + x), s)", lambda x: stats.norm(9 * x / (50 + x), 0.2)),
    "poisson": ("poisson(x)", stats.poisson),
    "negbinomial": ("negbinomial(x, 1/s)", lambda x: stats.nbinom(5, 5 / (5 + x))),
}


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_observation_over_seven_orders(kind, censored):
    statement, distribution = KINDS[kind]
    t = np.linspace(0, 20, 40)
    law = distribution(1 / (1.1e-5 * np.exp(0.8 * t) - 1e-6))
    y = law.rvs(random_state=1).astype(float)
    side = np.zeros(40, int)
    if censored:
        side[5::7], side[3::7] = 1, -1
    counts = kind in ("poisson", "negbinomial")
    if counts:
        y = np.where(side, np.maximum(y, 1), y)
    below = law.logcdf(y - counts)
    expected = np.select(
        [side > 0, side < 0], [below, law.logsf(y)], (law.logpmf if counts else law.logpdf)(y)
    ).sum()
    model = f"dx = -k*x*(1 + x/1e6); x(0) = 1e5; DV ~ {statement}"
    f = oc.log_likelihood(model, {"time": t, "DV": y, "CENS": side})
    values = {"k": 0.8} | ({} if kind == "poisson" else {"s": 0.2})
    assert f(values) == pytest.approx(expected, abs=1e-3)
    assert f(values | {"adhesion(x)": 1e14}) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("limit", [9.9, 9, 5, -20])
def test_censoring_far_in_the_tail(limit):
    table = {"time": [0, 1], "x": ["10.1", f"<{limit}"]}
    found = oc.log_likelihood("dx = k; x(0) = 10", table)({"k": 0, "sigma_x": 0.1})
    expected = gaussian(10.1, 10, 0.1) + stats.norm.logcdf(limit, 10, 0.1)
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("noise", [0.5, 1e-6])
@pytest.mark.parametrize("design", ["irregular", "replicates", "doses", "clustered"])
def test_many_rows_give_the_plain_sum(design, noise):
    rng = np.random.default_rng(5)
    t = {
        "replicates": np.linspace(0, 24, 13).repeat(400),
        "clustered": np.append(rng.normal(3, 1e-4, 4000), rng.uniform(0, 24, 9)),
    }.get(design, rng.uniform(0, 24, 6000))
    doses = [5.0, 11.0, 12.0] if design == "doses" else []

    def curve(ka, ke):
        later = sum(7 * np.exp(-ke * (t - at)) * (t >= at) for at in doses)
        return bateman(t, 20, ka, ke) + later

    y = rng.normal(curve(2, 0.2), noise)
    table = pd.DataFrame({"time": t, "C": y})
    if doses:
        table = pd.concat([pd.DataFrame({"time": doses, "amt": 7, "cmt": "C"}), table])
    f = oc.log_likelihood(ORAL, table)
    for ka, ke in [(2, 0.2), (2 + noise / 50, 0.2), (60, 0.21), (0.1, 3), (2, 0.2)]:
        expected = gaussian(y, curve(ka, ke), noise)
        found = f({"ka": ka, "ke": ke, "sigma_C": noise})
        assert found == pytest.approx(expected, abs=0.02, rel=1e-7), (ka, ke)


@pytest.mark.parametrize("kind", ["lognormal", "proportional", "log10", "poisson"])
def test_many_rows_of_other_noise_give_the_plain_sum(kind):
    statement, distribution = KINDS[kind]
    t = np.random.default_rng(6).uniform(0, 20, 5000)
    law = distribution(1e4 * np.exp(-0.8 * t))
    y = law.rvs(random_state=1)
    f = oc.log_likelihood(f"dx = -k*x; x(0) = 1e4; y ~ {statement}", {"time": t, "y": y})
    expected = (law.logpmf if kind == "poisson" else law.logpdf)(y).sum()
    values = {"k": 0.8} | ({} if kind == "poisson" else {"s": 0.2})
    assert f(values) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("gamma", [1e5, 100, 1])
def test_many_rows_with_slack_match_a_kalman_filter(gamma):
    t = np.linspace(0, 10, 2101)
    y = np.random.default_rng(7).normal(10 * np.exp(-t / 2) + 0.1 * np.sin(t), 0.2)
    f = oc.log_likelihood("dx = -k*x; x(0) = 10", {"time": t, "x": y})
    expected = kalman([[-0.5]], [0], [gamma], [10], t, np.eye(1), y[:, None], 0.2)
    assert f({"k": 0.5, "sigma_x": 0.2, "adhesion(x)": gamma}) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("forcing", "curve"),
    [
        ("(t > 3)*(t < 3.001)*1000", lambda t: 1.0 * (t > 3)),
        ("exp(-(t - 3)^2/2e-4)/sqrt(2e-4*pi)", lambda t: stats.norm.cdf(t, 3, 0.01)),
        ("(x < 1)", lambda t: np.minimum(t, 1)),
        ("max(0, 2 - t)", lambda t: 2 - np.maximum(2 - t, 0) ** 2 / 2),
        ("sqrt(t)", lambda t: t**1.5 / 1.5),
        ("1/(2*sqrt(t))", np.sqrt),
    ],
)
def test_pulses_switches_and_roots(forcing, curve):
    t = np.linspace(0.4, 100, 30)
    y = np.random.default_rng(8).normal(curve(t), 0.01)
    found = oc.log_likelihood(f"dx = {forcing}; x(0) = 0", {"time": t, "x": y})({"sigma_x": 0.01})
    assert found == pytest.approx(gaussian(y, curve(t), 0.01), abs=0.02)


def test_a_curve_that_blows_up_has_no_likelihood():
    f = oc.log_likelihood("dx = k*x^2; x(0) = 1", {"time": [0.5, 2], "x": [1, 1]})
    assert f({"k": 1, "sigma_x": 1}) == -np.inf
    assert f({"k": 0, "sigma_x": -1}) == -np.inf
    assert f({"k": 0, "sigma_x": 1}) == pytest.approx(gaussian([1, 1], 1, 1))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ka": 1, "sigma_C": 1}, "lacks ke"),
        ({"Ka": 1, "ke": 1, "sigma_C": 1}, "Ka"),
        ({"ka": "fast", "ke": 1, "sigma_C": 1}, "must be a number"),
        ({"ka": 1, "ke": 1, "sigma_C": 1, "adhesion(C)": 0}, "above 0"),
    ],
)
def test_bad_values(values, message):
    with pytest.raises(oc.ModelError, match=message):
        oc.log_likelihood(ORAL, {"time": [1, 2], "C": [3, 2]})(values)

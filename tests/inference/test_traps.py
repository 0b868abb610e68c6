"""`fit` and `sample` with default settings on hard curves, against scipy's least squares."""

import numpy as np
import pandas as pd
import pytest
from oracles import (
    assert_least_squares,
    assert_posterior,
    assert_summary,
    bateman,
    codes,
    gaussian,
    grid_posterior,
    least_squares,
    solved,
)
from scipy import optimize, stats

import odecomp as oc

ORAL = "dQ = -ka*Q; dy = ka/V*Q - ke*y; Q(0) = 20; y(0) = 0; ka > ke"
HOURS = np.array([0.05, 0.1, 0.2, 0.35, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]).repeat(3)
EVEN = np.linspace(0.25, 10, 40)


def oral(t, ka, ke, V):
    return bateman(t, 20, ka, ke, V)


def hill(t, n, K):
    def rates(time, x):
        level = max(-np.expm1(-time / 3), 0) ** n
        return level / (K**n + level) - x

    return solved(rates, [0], t)[0]


def fitzhugh_nagumo(t, a, b, c):
    def rates(_, x):
        return c * (x[0] - x[0] ** 3 / 3 + x[1]), -(x[0] - a + b * x[1]) / c

    return solved(rates, [-1, 1], t, "LSODA")[0]


def threshold(t, k, c):
    reached = np.log(10 / c) / k
    return np.where(t < reached, 10 * np.exp(-k * t), c * np.exp(-k / 4 * (t - reached)))


#: The model, its times, its curve, the truth and the noise.
CASES = {
    "fast absorption": (ORAL, HOURS, oral, {"ka": 8, "ke": 0.08, "V": 2.4}, 0.2),
    "stiff": (ORAL, np.geomspace(1e-4, 500, 40), oral, {"ka": 1e3, "ke": 1e-2, "V": 1}, 0.2),
    "very precise": (ORAL, HOURS, oral, {"ka": 8, "ke": 0.08, "V": 2.4}, 1e-7),
    "50 periods": (
        "dy = v; dv = -w^2*y - 2*z*v - z^2*y; y(0) = 1; v(0) = -z; w > 0",
        np.linspace(0, 50, 401),
        lambda t, w, z: np.exp(-z * t) * np.cos(w * t),
        {"w": 2 * np.pi, "z": 0.01},
        0.1,
    ),
    "growth by e^12": (
        "dy = k*y; y(0) = a", EVEN, lambda t, k, a: a * np.exp(k * t), {"k": 1.2, "a": 1}, 100,
    ),
    "growth by e^30": (
        "dy = k*y; y(0) = a", EVEN, lambda t, k, a: a * np.exp(k * t), {"k": 3, "a": 1}, 1e10,
    ),
    "a start at equilibrium": (
        "dy = kin*(t < 3) - kout*y; y(0) = kin/kout",
        EVEN,
        lambda t, kin, kout: kin / kout * np.exp(-kout * np.maximum(t - 3, 0)),
        {"kin": 4, "kout": 0.5},
        0.2,
    ),
    "an accumulator": (
        "dC = -ke*C; dy = ke*C; C(0) = D; y(0) = 0",
        EVEN,
        lambda t, ke, D: -D * np.expm1(-ke * t),
        {"ke": 0.4, "D": 7},
        0.1,
    ),
    "a first row after the start": (
        "dy = a - b*y; y(0) = 0",
        1 + EVEN / 3,
        lambda t, a, b: -a / b * np.expm1(-b * t),
        {"a": 2, "b": 0.7},
        0.05,
    ),
    "calendar years": (
        "dy = -k*y; y(1900) = a",
        1900 + EVEN,
        lambda t, k, a: a * np.exp(k * (1900 - t)),
        {"k": 0.3, "a": 5},
        0.1,
    ),
    "a Hill term from zero": (
        "dC = (1 - C)/3; dy = C^n/(K^n + C^n) - y; C(0) = 0; y(0) = 0",
        EVEN, hill, {"n": 2.5, "K": 0.5}, 0.01,
    ),
    "a floor": (
        "dy = -k*max(0, y - c); y(0) = 10",
        EVEN,
        lambda t, k, c: c + (10 - c) * np.exp(-k * t),
        {"k": 0.6, "c": 2},
        0.1,
    ),
    "a switch on the state": (
        "dy = -k*y*(0.25 + 0.75*(y > c)); y(0) = 10", EVEN, threshold, {"k": 0.4, "c": 3.3}, 0.03,
    ),
    "a switch at an unknown time": (
        "dy = a*(t > on) - y; y(0) = 0",
        EVEN,
        lambda t, a, on: -a * np.expm1(-np.maximum(t - on, 0)),
        {"a": 3, "on": 4.12},
        0.05,
    ),
    "one state of FitzHugh-Nagumo": (
        "dy = c*(y - y^3/3 + R); dR = -(y - a + b*R)/c; y(0) = -1; R(0) = 1; c > 0",
        np.linspace(0, 20, 101), fitzhugh_nagumo, {"a": 0.2, "b": 0.2, "c": 3}, 0.1,
    ),
    "many rows": (ORAL, np.linspace(0, 24, 20_000), oral, {"ka": 8, "ke": 0.08, "V": 2.4}, 0.5),
}  # fmt: skip


def assert_near_least_squares(posterior, curve, y, truth):
    """With rich data and wide priors a posterior is nearly the normal about the optimum."""
    values, errors, _ = least_squares(curve, y, np.array([*truth.values()], float))
    expected = dict(zip(truth, zip(values, errors, strict=True), strict=True))
    assert_summary(posterior, expected, 0.3, 0.2)


def check_both(model, table, curve, y, truth):
    estimate = oc.fit(model, table)
    assert_least_squares(estimate, curve, y, truth)
    assert codes(estimate) == []
    posterior = oc.sample(model, table, seed=1)
    assert_near_least_squares(posterior, curve, y, truth)
    assert codes(posterior) == []


@pytest.mark.parametrize("case", CASES)
def test_hard_curves(case):
    model, t, curve, truth, noise = CASES[case]
    y = np.random.default_rng(1).normal(curve(t, *truth.values()), noise)
    check_both(model, {"time": t, "y": y}, lambda *p: curve(t, *p), y, truth)


@pytest.mark.parametrize(
    ("equations", "curve", "truth"),
    [
        ("dx = -k*x; x(0) = a", lambda k, a: a * np.exp(-k * EVEN), {"k": 1.6, "a": 100}),
        ("dx = k*x; x(0) = a", lambda k, a: a * np.exp(k * EVEN), {"k": 3, "a": 0.01}),
        (
            "du = k*u; dx = u - m*x; u(0) = 1; x(0) = 0",
            lambda k, m: (np.exp(k * EVEN) - np.exp(-m * EVEN)) / (k + m),
            {"k": 2, "m": 1},
        ),
        (
            "du = -k*u; dx = k*u - m*x; u(0) = 1; x(0) = 0; k > m",
            lambda k, m: bateman(EVEN, 1, k, m),
            {"k": 5, "m": 1.7},
        ),
    ],
)
def test_lognormal_noise_over_many_orders(equations, curve, truth):
    y = np.random.default_rng(2).normal(np.log(curve(*truth.values())), 0.05)
    model, table = f"{equations}; y ~ lognormal(log(x), s)", {"time": EVEN, "y": np.exp(y)}
    check_both(model, table, lambda *p: np.log(curve(*p)), y, truth)


@pytest.mark.parametrize(
    ("modifier", "rate", "curve", "truth"),
    [
        ("lag(A) = p", 0, lambda t, ka, k, p: bateman(t - p, 10, ka, k), 0.87),
        (
            "bioavailability(A) = p; 0 < p < 1",
            0,
            lambda t, ka, k, p: bateman(t, 10 * p, ka, k),
            0.6,
        ),
        ("duration(A) = p", -2, lambda t, ka, k, p: infused(t, ka, k, p), 2.1),
        ("rate(A) = p", -1, lambda t, ka, k, p: infused(t, ka, k, 10 / p), 4.4),
    ],
)
@pytest.mark.parametrize("doses", [1, 3])
def test_estimated_dose_modifiers(modifier, rate, curve, truth, doses):
    t = np.linspace(0.2, 12, 60)

    def total(*p):
        return sum(curve(t - 4 * dose, *p) for dose in range(doses))

    y = np.random.default_rng(3).normal(total(2, 0.3, truth), 0.03)
    records = pd.DataFrame({"time": 4.0 * np.arange(doses), "amt": 10, "rate": rate})
    table = pd.concat([records, pd.DataFrame({"time": t, "C": y})])
    model = f"dA = -ka*A; dC = ka*A - k*C; ka > k; {modifier}"
    check_both(model, table, total, y, {"ka": 2, "k": 0.3, "p": truth})


def infused(t, ka, k, duration):
    def step(age):
        age = np.maximum(age, 0)
        return ka / (ka - k) * (np.expm1(-ka * age) / ka - np.expm1(-k * age) / k)

    return 10 / duration * (step(t) - step(t - duration))


def test_a_steady_state_in_fit_and_sample():
    def curve(ka, k):
        return sum(bateman(EVEN + 12 * earlier, 10, ka, k) for earlier in range(60))

    y = np.random.default_rng(4).normal(curve(1.5, 0.1), 0.1)
    dose = pd.DataFrame({"time": [0], "amt": 10, "ii": 12, "ss": 1})
    table = pd.concat([dose, pd.DataFrame({"time": EVEN, "C": y})])
    check_both("dA = -ka*A; dC = ka*A - k*C", table, curve, y, {"ka": 1.5, "k": 0.1})


@pytest.mark.parametrize("knots", [None, 201])
def test_a_high_adhesion_does_not_bias_a_nonlinear_model(knots):
    model, t, curve, truth, noise = CASES["one state of FitzHugh-Nagumo"]
    mean = curve(t, *truth.values())
    y = np.random.default_rng(9).normal(mean, noise)
    model, table = f"{model}; adhesion(y) = 1e8; adhesion(R) = 1e8", {"time": t, "y": y}
    found = oc.log_likelihood(model, table, knots=knots, order=6)(truth | {"sigma_y": noise})
    assert found == pytest.approx(gaussian(y, mean, noise), abs=0.05)
    result = oc.fit(model, table, knots=knots, order=6)
    assert_least_squares(result, lambda *p: curve(t, *p), y, truth)


@pytest.mark.parametrize("adhesion", ["estimate", "bic"])
def test_a_chosen_adhesion_keeps_a_sound_nonlinear_fits_errors(adhesion):
    model, t, curve, truth, noise = CASES["one state of FitzHugh-Nagumo"]
    y = np.random.default_rng(9).normal(curve(t, *truth.values()), noise)
    result = oc.fit(model, {"time": t, "y": y}, adhesion=adhesion)
    assert_near_least_squares(result, lambda *p: curve(t, *p), y, truth)


def test_equal_rates():
    y = np.random.default_rng(5).normal(10 * EVEN * np.exp(-EVEN / 2), 0.05)
    model = "dQ = -ka*Q; dy = ka*Q - ke*y; Q(0) = 20; y(0) = 0"
    table, near = {"time": EVEN, "y": y}, {"ka": 0.51, "ke": 0.5}
    check_both(model, table, lambda ka, ke: oral(EVEN, ka, ke, 1), y, near)


UNITS = [(1e6, 1), (1e-6, 1), (1, 1e6), (1, 1e-6), (1e6, 1e-6)]
#: The model, its curve, and each name's powers of time and of the state.
SCALED = {
    "oral": (
        "dQ = -ka*Q; dy = ka*Q - ke*y; y(0) = 0; ka > ke",
        lambda t: oral(t, 2, 0.3, 2),
        {"ka": (-1, 0), "ke": (-1, 0), "Q(0)": (0, 1), "sigma_y": (0, 1)},
    ),
    "logistic": (
        "dy = r*y*(1 - y/K)",
        lambda t: 9 / (1 + 8 * np.exp(-t)),
        {"r": (-1, 0), "K": (0, 1), "y(0)": (0, 1), "sigma_y": (0, 1)},
    ),
}


@pytest.mark.parametrize("case", SCALED)
@pytest.mark.parametrize("method", ["fit", "sample"])
def test_units_only_rescale_the_answers(case, method):
    model, curve, powers = SCALED[case]
    t = np.linspace(0, 10, 15)
    y = np.random.default_rng(6).normal(curve(t), 0.3)
    options = {"seed": 1, "draws": 2500} if method == "sample" else {}
    plain = getattr(oc, method)(model, {"time": t, "y": y}, **options).summary()
    for time, state in UNITS:
        result = getattr(oc, method)(model, {"time": t * time, "y": y * state}, **options)
        expected = {
            name: plain.loc[name, ["estimate", "sd"]] * time**a * state**b
            for name, (a, b) in powers.items()
        }
        if method == "sample":
            name = "adhesion(y)"
            expected[name] = plain.loc[name, ["estimate", "sd"]] * time / state**2
        assert_summary(result, expected, *(0.15, 0.12) if options else (1e-3, 1e-3))
        assert codes(result) == []


def test_default_priors_are_proper_where_the_likelihood_levels_off():
    t = np.linspace(4, 24, 11)
    y = np.random.default_rng(7).normal(oral(t, 30, 0.1, 1), 0.3)
    result = oc.sample(ORAL, {"time": t, "y": y}, seed=1)
    summary = result.summary()
    assert result.converged
    assert {"ka", "ke", "V", "sigma_y"} <= set(result.priors)
    assert np.isfinite(summary.to_numpy()).all()
    assert summary.upper["ka"] > 5 * summary.lower["ka"] > 0
    assert summary.lower["ke"] < 0.1 < summary.upper["ke"] < 0.12


@pytest.mark.parametrize("family", ["poisson", "negbinomial"])
def test_an_epidemics_counts(family):
    t = np.arange(1.0, 21)

    def log_density(beta, gamma):
        beta, gamma = np.broadcast_arrays(beta, gamma)

        def rates(_, x):
            S, I = x.reshape(2, *beta.shape)
            return np.ravel([-beta * S * I / 1000, beta * S * I / 1000 - gamma * I])

        mean = solved(rates, np.repeat([997, 3], beta.size), t)[beta.size :]
        return law(mean.reshape(*beta.shape, -1))

    def law(mean):
        return stats.poisson(mean) if family == "poisson" else stats.nbinom(9, 9 / (9 + mean))

    cases = log_density(1.2, 0.4).rvs(random_state=1)
    model = f"""
        dS = -beta*S*I/1000; dI = beta*S*I/1000 - gamma*I; S(0) = 997; I(0) = 3
        cases ~ {"poisson(I)" if family == "poisson" else "negbinomial(I, 9)"}
    """
    expected = grid_posterior(
        lambda *p: log_density(*p).logpmf(cases).sum(axis=-1),
        beta=np.linspace(0.95, 1.6, 70),
        gamma=np.linspace(0.3, 0.62, 70),
    )
    table = {"time": t, "cases": cases}
    estimate, posterior = oc.fit(model, table), oc.sample(model, table, seed=1, draws=1000)
    assert_summary(estimate, expected, 0.15, 0.1)
    assert_posterior(posterior, expected)
    assert codes(estimate) == codes(posterior) == []


def test_an_estimated_dispersion_and_start():
    def cost(k, x0, size):
        mean = x0[..., None] * np.exp(-k[..., None] * EVEN)
        return stats.nbinom.logpmf(y, size[..., None], size[..., None] / (size[..., None] + mean))

    y = stats.nbinom.rvs(4, 4 / (4 + 200 * np.exp(-0.5 * EVEN)), random_state=2)
    expected = grid_posterior(
        lambda *p: cost(*p).sum(axis=-1) + stats.gamma.logpdf(p[2], 2, scale=3),
        k=np.linspace(0.3, 0.7, 30),
        x0=np.linspace(70, 450, 30),
        size=np.linspace(0.5, 20, 40),
    )
    model = "dx = -k*x; x(0) = x0; y ~ negbinomial(x, size); size ~ gamma(2, 1/3); x0 ~ flat"
    table = {"time": EVEN, "y": y}
    assert_posterior(oc.sample(model, table, seed=1, draws=1500), expected)
    assert_summary(oc.fit(model, table), expected, 0.5, 0.2)


@pytest.mark.parametrize("noise", ["proportional", "censored"])
def test_a_posterior_with_real_noise_matches_quadrature(noise):
    t, rng = np.linspace(1, 10, 12), np.random.default_rng(8)
    mean = 10 * np.exp(-0.5 * t)
    y = rng.normal(mean, 0.25 * (mean if noise == "proportional" else 1))
    below = (y < 1) & (noise == "censored")

    def log_density(k, s):
        x = 10 * np.exp(-k[..., None] * t)
        law = stats.norm(x, s[..., None] * (x if noise == "proportional" else 1))
        return np.where(below, law.logcdf(1), law.logpdf(y)).sum(axis=-1) - 2 * s**2

    scale = "s*x" if noise == "proportional" else "s"
    model = f"dx = -k*x; x(0) = 10; y ~ normal(x, {scale}); s ~ halfnormal(0.5)"
    table = {"time": t, "y": np.where(below, "<1", y.astype(str))}
    expected = grid_posterior(
        log_density, k=np.linspace(0.3, 0.7, 200), s=np.linspace(0.02, 2, 200)
    )
    assert_posterior(oc.sample(model, table, seed=1, draws=1500), expected)
    best = optimize.minimize(lambda p: -log_density(*p), [0.5, 0.2], method="Nelder-Mead").x
    assert oc.fit(model, table).summary().estimate["k"] == pytest.approx(best[0], abs=1e-3)

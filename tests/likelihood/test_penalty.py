"""R, r and l against quadrature of their defining integral, and Jaeger and Lambert's formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import basis, dense_penalty, gauss

import odecomp as oc

KNOTS = [0, 0.2, 0.7, 1.1, 1.3, 2]
CONSTANT = ["0", "0", "p", "-p/q", "(p - q)", "exp(q)/2", "-1.5"]
MOVING = [*CONSTANT, "p*t", "sin(q*t)", "u", "exp(-t)*u", "q/(1 + t)"]


def assert_same(found, expected):
    for part, wanted in zip((found[0].toarray(), *found[1:]), expected, strict=True):
        assert_allclose(part, wanted, rtol=0, atol=1e-11 * max(np.abs(wanted).max(), 1))


@pytest.mark.parametrize("seed", range(12))
def test_random_affine_systems(seed):
    rng = np.random.default_rng(seed)
    d, order = 1 + seed // 3, int(rng.integers(2, 9))
    terms = rng.choice(MOVING if seed % 3 else CONSTANT, (d, d + 1)).tolist()
    factors = [f"x{k}" for k in range(d)] + ["1"]
    lines = [
        f"x{j}' = " + " + ".join(f"{a}*{x}" for a, x in zip(row, factors, strict=True))
        for j, row in enumerate(terms)
    ]
    lines += ["input u"] * any("u" in line for line in lines)
    values, gamma = {"p": 0.7, "q": 1.9}, 10 ** rng.uniform(-1, 2, d)

    def coefficients(t):
        names = values | {"t": t, "u": np.cos(t), "exp": np.exp, "sin": np.sin}
        return np.array([[eval(term, names) for term in row] for row in terms], float)

    expected = dense_penalty(
        lambda t: coefficients(t)[:, :d], lambda t: coefficients(t)[:, d], gamma, KNOTS, order
    )
    penalty = oc.penalty("\n".join(lines), knots=KNOTS, order=order)
    assert_same(penalty(values | {"u": np.cos}, gamma=gamma), expected)


@pytest.mark.parametrize(
    ("forcing", "b", "cuts"),
    [
        ("(t > 0.5)", lambda t: float(t > 0.5), [0.5]),
        ("(t > on)*(t < on + 0.01)", lambda t: float(0.9 < t < 0.91), [0.9, 0.91]),
    ],
)
def test_a_switch_between_knots(forcing, b, cuts):
    expected = dense_penalty(lambda t: [[-0.7]], lambda t: [b(t)], [3], KNOTS, 5, cuts)
    penalty = oc.penalty(f"dx = {forcing} - k*x", knots=KNOTS, order=5)
    assert_same(penalty({"k": 0.7, "on": 0.9}, gamma=[3]), expected)


def test_equations_4_5_and_6():
    times, w = gauss(KNOTS)
    B, S = basis(KNOTS, 5)(times), basis(KNOTS, 5)(times, 1)
    P00, P01, P10, P11 = (left.T * w @ right for left in (B, S) for right in (B, S))
    ka, ke, V, g1, g2, alpha = 8, 2, 1.3, 3, 5, 0.6

    def decay(k):
        return P11 + k * (P10 + P01) + k**2 * P00

    def penalty(text, gamma):
        values = {"ka": ka, "ke": ke, "V": V, "alpha": alpha}
        return oc.penalty(text, knots=KNOTS, order=5)(values, gamma=gamma)

    zero = np.zeros(len(P00))
    assert_same(penalty("dC = -ke*C", [g1 / V**2]), (g1 / V**2 * decay(ke), zero, 0))
    M = -g2 * ka / V * (P10 + ke * P00)
    R = np.block([[g1 * decay(ka) + g2 * (ka / V) ** 2 * P00, M.T], [M, g2 * decay(ke)]])
    assert_same(penalty("dQa = -ka*Qa; dCe = ka/V*Qa - ke*Ce", [g1, g2]), (R, [*zero, *zero], 0))
    r, l = -g1 * alpha * ke * (w @ S + ke * w @ B), g1 * 2 * (alpha * ke) ** 2
    assert_same(penalty("dx = -ke*x + alpha*ke", [g1]), (g1 * decay(ke), r, l))


def test_a_nonlinear_model_is_linearised_at_the_curve():
    c, spline = np.linspace(1, 2, 8) ** 2, basis(KNOTS, 4)
    expected = dense_penalty(
        lambda t: [[-1.4 * spline(t) @ c]], lambda t: [0.7 * (spline(t) @ c) ** 2], [3], KNOTS, 4
    )
    assert_same(oc.penalty("dx = -k*x^2", knots=KNOTS, order=4)({"k": 0.7}, [3], c), expected)


@pytest.mark.parametrize(
    ("knots", "order", "message"),
    [
        (1, 4, "both ends"),
        (10**9, 4, "200,000"),
        ([0, 1, 1, 2], 4, "increasing"),
        ([0, np.nan], 4, "finite"),
        ("many", 4, "list of times"),
        (5, 1, "degree plus one"),
        (5, 4.5, "whole number"),
    ],
)
def test_bad_knots_and_orders(knots, order, message):
    with pytest.raises(oc.ModelError, match=message):
        oc.penalty("dx = -k*x", knots=knots, order=order)

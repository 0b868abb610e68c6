"""The symbolic penalty against the paper's equations and the runtime kernel's numbers."""

import numpy as np
import pytest
import sympy
from scipy.interpolate import BSpline

import odecomp as oc
from odecomp.compiler.printer import evaluate
from odecomp.explanation import pieces

ka, ke, V, alpha, beta, t = sympy.symbols("ka ke V alpha beta t")
P11, P10, P01, P00, p1, p0, T = pieces("dx = 0").integrals.values()


def decay(k):
    return P11 + k * (P10 + P01) + k**2 * P00


def assert_equal(found, expected):
    assert sympy.Matrix([found - expected]).expand().is_zero_matrix


def test_equation_4_of_jaeger_and_lambert():
    # The paper's spline is V times the concentration, which divides its R by V².
    found = pieces("dC = -ke*C; C(0) = D/V")
    assert_equal(found.R[0, 0], found.gamma[0] * decay(ke))
    assert (found.r[0], found.l) == (0, 0)


def test_equation_5():
    found = pieces("dQa = -ka*Qa; dCe = ka/V*Qa - ke*Ce")
    g1, g2 = found.gamma
    M, M_transposed = ka / V * (P10 + ke * P00), ka / V * (P01 + ke * P00)
    top = [g1 * decay(ka) + g2 * ka**2 / V**2 * P00, -g2 * M_transposed]
    assert_equal(found.R, sympy.Matrix([top, [-g2 * M, g2 * decay(ke)]]))
    assert_equal(found.R, g1 * found.equations[0].R + g2 * found.equations[1].R)
    Qa, Ce = sympy.Function("Qa")(t), sympy.Function("Ce")(t)
    assert found.operators[1] == Ce.diff(t) + ke * Ce - ka / V * Qa


def test_equation_6():
    found = pieces("dx = -beta*x + alpha*beta")
    (gamma,) = found.gamma
    assert_equal(found.R[0, 0], gamma * decay(beta))
    assert_equal(found.r[0], -gamma * alpha * beta * (p1 + beta * p0))
    assert_equal(found.l, gamma * T * alpha**2 * beta**2)


@pytest.mark.parametrize("seed", range(4))
def test_random_models_evaluate_to_the_runtime_penalty(seed):
    rng, knots, order = np.random.default_rng(seed), np.array([0, 0.3, 1, 1.2, 2]), 4
    choices = ["0", "0", "a", "-a/b", "(a - b)", "-(a + b)", "exp(b)/2"]
    text = "; ".join(
        f"{state}' = " + " + ".join(f"{rng.choice(choices)}*{x}" for x in "xyz1") for state in "xyz"
    )
    found, gamma, values = pieces(text), rng.uniform(1, 5, 3), {"a": 0.7, "b": 1.9}
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half = np.diff(knots)[:, None] / 2
    times, w = (knots[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
    basis = BSpline(np.pad(knots, order - 1, "edge"), np.eye(7), order - 1)
    B, S = basis(times), basis(times, 1)
    numbers = [S.T * w @ S, S.T * w @ B, B.T * w @ S, B.T * w @ B, w @ S, w @ B, 2]
    named = zip((*found.integrals.values(), *found.gamma), (*numbers, *gamma), strict=True)
    scope = values | {symbol.name: number for symbol, number in named}
    blocks = [np.broadcast_to(block, (7, 7)) for block in evaluate(found.R, scope)]
    R, r, l = oc.penalty(text, knots=knots, order=order)(values, gamma)
    expected = np.block([blocks[:3], blocks[3:6], blocks[6:]])
    np.testing.assert_allclose(R.toarray(), expected, rtol=1e-11, atol=1e-11)
    vectors = [np.broadcast_to(block, 7) for block in evaluate(found.r, scope)]
    np.testing.assert_allclose(r, np.concatenate(vectors), rtol=1e-11, atol=1e-11)
    assert l == pytest.approx(evaluate([found.l], scope)[0], rel=1e-11)

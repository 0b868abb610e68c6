import numpy as np
import pytest
import sympy

import odecomp as oc
from odecomp.compiler.printer import Printer, evaluate
from odecomp.compiler.symbolic import symbolic_penalty


@pytest.mark.parametrize(
    "text",
    [
        "a/(b*x)^2",
        "a/x^9 + 1/sqrt(x)",
        "-(a - b)^3/(2*x)",
        "1/(a + b)/(x - 9)",
        "(a/b)^x*2^-x",
        "a/b^(1/3) - x/7",
        "-1/x^2 - exp(-1)*pi",
        "a/(1/x + 1/b)^-2",
        "exp(-a*x)/exp(b)",
        "(-a)^2*-b/x^0.5",
    ],
)
def test_printed_code_agrees_with_pythons_reading_of_the_text(text):
    values = {"a": 1.3, "b": 0.4, "x": 2.2}
    expected = eval(text.replace("^", "**"), {"sqrt": np.sqrt, "exp": np.exp, "pi": np.pi} | values)
    assert evaluate(oc.compile(f"dx = {text}").rhs, values)[0] == pytest.approx(expected, rel=1e-14)


def test_a_state_in_a_nested_divisor_has_a_slope_at_zero():
    ((*_, slope),) = symbolic_penalty(oc.compile("dC = 1/(1 + K/C + K/C^2)")).entries
    assert evaluate([slope], {"C": np.array([0, 1]), "K": 2})[0] == pytest.approx([0, 6 / 25])


def test_common_subexpressions_are_computed_once():
    a, x = sympy.symbols("lambda x")
    shared = sympy.exp(a * x)
    lines = Printer({a: "p", x: "q"}).assignments(["u", "v"], [shared + 1, shared * x])
    assert lines == ["s0 = np.exp(p*q)", "u = s0 + 1.0", "v = s0*q"]


@pytest.mark.parametrize("text", ["C^n/(K^n + C^n)", "1/(1 + (K/C)^n)", "(C/K)^n/(1 + (C/K)^n)"])
@pytest.mark.parametrize("n", [0.5, 1, 2.5])
def test_a_hill_term_is_finite_at_and_just_below_zero(text, n):
    penalty = symbolic_penalty(oc.compile(f"dC = {text}"))
    C = np.array([-1e-12, 0, 3])
    value, slope = evaluate([*penalty.rhs, penalty.entries[0][2]], {"C": C, "K": 2, "n": n})
    np.testing.assert_allclose(value, [0, 0, 3**n / (2**n + 3**n)], atol=1e-60)
    assert np.isfinite(slope).all()
    assert slope[2] == pytest.approx(n * 2**n * 3 ** (n - 1) / (2**n + 3**n) ** 2)

import numpy as np
import pytest
import sympy

import odecomp as oc
from odecomp.compiler.printer import evaluate


@pytest.mark.parametrize(
    ("text", "kind", "term"),
    [
        ("dx = -k*x", "affine", None),
        ("dx = 3", "affine", None),
        ("input u; dx = k*(u - (x - sin(t))/V)*(t > 5)", "affine", None),
        ("dx = x^1.0*max(a, t)", "affine", None),
        ("dx = x*(y + a) - x*y; dy = (y + 1)^2 - y^2", "affine", None),
        ("dx = (x^2 + k*x)/x", "affine", None),
        ("dx = x*y*a*(b + c) - a*b*x*y - a*c*y*x; dy = x", "affine", None),
        ("N = S + I; dS = -k*S*(S + I)/N; dI = S", "affine", None),
        ("dx = -k*x; y ~ lognormal(log(x), s)", "affine", None),
        ("input CD4; dx = a(t)*CD4 - c*x", "varying", "CD4*a"),
        ("dx = a(t)*x*y - x^2; dy = x", "varying", "a*x*y"),
        ("dx = -x; y ~ normal(x + a(t), s)", "varying", None),
        ("dx = a(t)*b(t) - x", "nonlinear", "a*b"),
        ("beta = exp(b(t)); dx = -beta*x", "nonlinear", "-x*exp(b)"),
        ("dx = -x; dy = x - k*x*y", "nonlinear", "-k*x*y"),
        ("dx = -k*max(0, x - c)", "nonlinear", "-k*Maximum(0, -c + x)"),
        ("dx = (x > 1) - x", "nonlinear", "Greater(x, 1)"),
        ("dx = r*x*(1 - x/K)", "nonlinear", "-r*x**2/K"),
        ("dx = 1/x", "nonlinear", "1/x"),
        ("dx = 2^x", "nonlinear", "2**x"),
    ],
)
def test_the_verdict_and_its_reason(text, kind, term):
    model = oc.compile(text)
    assert model.kind == kind
    assert (model.reason and str(model.reason.term)) == term
    if kind == "affine":
        held = model.A.free_symbols | model.b.free_symbols
        assert held.isdisjoint(map(sympy.Symbol, model.states))


def random_expression(rng, depth):
    if depth == 0:
        return str(rng.choice(["x", "y", "a", "b", "1.5", "2"]))
    left, right = (random_expression(rng, depth - 1) for _ in range(2))
    forms = ["({} + {})", "({} - 3*{})", "({}*{})", "({}/(4 + {}^2))", "tanh({}*{})"]
    forms += [
        "max({}, 1.1*{})",
        "abs({} - {} + 0.1)",
        "sqrt(1 + {}^2)*cos({})",
        "(1 + {}^2)^sin({})",
    ]
    return "(" + str(rng.choice(forms)).format(left, right) + ")"


@pytest.mark.parametrize("seed", range(25))
def test_A_and_b_against_finite_differences_of_pythons_own_arithmetic(seed):
    rng = np.random.default_rng(seed)
    texts = [random_expression(rng, 3) for _ in range(2)]
    model = oc.compile(f"x' = {texts[0]}; y' = {texts[1]}")
    point = dict(zip("xyab", rng.uniform(0.5, 1.5, 4), strict=True))

    def f(**moved):
        scope = {name: getattr(np, name) for name in ("tanh", "sqrt", "sin", "cos")}
        return np.array([eval(text.replace("^", "**"), scope | point | moved) for text in texts])

    slopes = [(f(**{n: point[n] + 1e-6}) - f(**{n: point[n] - 1e-6})) / 2e-6 for n in "xy"]
    A = np.reshape(evaluate(model.A, point), (2, 2))
    np.testing.assert_allclose(A, np.transpose(slopes), rtol=1e-6, atol=1e-7)
    linearised = A @ [point["x"], point["y"]] + evaluate(model.b, point)
    np.testing.assert_allclose(linearised, f(), rtol=1e-11, atol=1e-11)

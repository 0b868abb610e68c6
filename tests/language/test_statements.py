"""What each statement means."""

import math
import pickle

import pytest
import sympy

import odecomp as oc
from odecomp.compiler.printer import evaluate
from odecomp.language import Model, observing
from odecomp.language.model import Block, Input, Observation, Prior, Smooth, Wishart

A, C, CL, V, a, b, k, ka, t, x, y = sympy.symbols("A C CL V a b k ka t x y")

THEOPHYLLINE = """
# Theophylline: first-order absorption, one compartment
input dose
ke = CL/V
half_life = log(2)/ke
dA = -ka*A
dC = ka*A/V - ke*C
A(0) = dose
C(0) = 0
conc ~ normal(C, sigma)

ka ~ lognormal(log(1.5), 1)
CL ~ lognormal(log(0.04), 1)
V  ~ lognormal(log(0.5), 1)
sigma ~ halfnormal(2)
vary log(ka); vary log(CL); vary log(V)
"""


def test_a_full_model():
    model = oc.compile(THEOPHYLLINE)
    assert model.states == ("A", "C")
    assert model.parameters == ("CL", "V", "ka", "sigma")
    assert model.inputs == {"dose": Input("dose", "linear")}
    assert sympy.Matrix([[-ka, 0], [ka / V, -CL / V]]) == model.A
    assert model.definitions == {"ke": CL / V, "half_life": sympy.log(2) * V / CL}
    assert model.initial == {"A": sympy.Symbol("dose"), "C": 0}
    assert model.observations == (Observation("conc", "normal", C, sympy.Symbol("sigma")),)
    assert float(model.priors["CL"].arguments[0]) == pytest.approx(math.log(0.04), rel=1e-15)
    assert model.blocks == tuple(Block((name,), ("log",)) for name in ("ka", "CL", "V"))
    assert model.written["C'"] == ka * A / V - sympy.Symbol("ke") * C
    assert [model.places[key].line for key in ("C'", "A(0)", "conc ~", "ka")] == [7, 8, 10, 6]


def test_statements_may_stand_in_any_order():
    forward = oc.compile(THEOPHYLLINE)
    backward = oc.compile("\n".join(reversed(THEOPHYLLINE.splitlines())))
    assert backward.states == ("C", "A")
    assert backward.rhs[::-1] == forward.rhs
    assert (backward.definitions, backward.priors) == (forward.definitions, forward.priors)


@pytest.mark.parametrize(
    "left",
    ["dx", "dx/dt", "dx(t)/dt", "d/dt(x)", "x'", "x'(t)", "d(x)/dt", "d/dt(x(t))", "dx / dt"],
)
def test_spellings_of_an_equation(left):
    model = oc.compile(f"{left} = -k*x(t)")
    assert (model.states, model.parameters, model.rhs) == (("x",), ("k",), (-k * x,))


@pytest.mark.parametrize(
    ("text", "states", "definitions"),
    [
        ("dx = -k*x; x(0) = dose; dose = 20", "x", "dose"),
        ("dx = -delta*x; delta = k1 + k2", "x", "delta"),
        ("dT = lambda - d*T", "T", ""),
        ("dC = -k*C; dAUC = C", "C AUC", ""),
        ("dC = -k*C; du = 1", "C u", ""),
        ("dx = -k*x; dt50 = log(2)/k", "x", "dt50"),
        ("dx5 = -k*x5; dx6 = k*x5", "x5 x6", ""),
        ("dx5 = -flow; flow = k*x5; dx6 = flow", "x5 x6", "flow"),
        ("dcentral = -k*central", "central", ""),
        ("dgut = 1; gut(0) = 0", "gut", ""),
        ("I' = -dI*I; dI = 0.1", "I", "dI"),
        ("dx = -(k + dk)*x; dk = k/10; k ~ normal(0, 1)", "x", "dk"),
        ("dx = -x*t; dt = 0.1; d1 = 2", "x", "dt d1"),
        ("dZ = -Z; A' = Z; dM/dt = A", "Z A M", ""),
    ],
)
def test_equation_or_definition(text, states, definitions):
    model = oc.compile(text)
    assert model.states == tuple(states.split())
    assert tuple(model.definitions) == tuple(definitions.split())


ORDINARY = """S E I N O Q e beta gamma lambda def np x0 out tau theta k.12 α π k₁ normal flat input
vary lag rate sd hold smooth nan oo True None __import__ 速度"""


@pytest.mark.parametrize("name", ORDINARY.split())
def test_every_other_name_is_a_parameter(name):
    model = oc.compile(f"dx = -{name}*x\n{name} ~ gamma(2, 1)")
    assert model.parameters == (name,)
    assert model.A[0, 0] == -sympy.Symbol(name)


def test_sympys_own_names_give_the_same_numbers_as_neutral_ones():
    loaded = oc.compile("dS = -beta*S*I/N; dE = beta*S*I/N - sigma*E; dI = sigma*E - gamma*I")
    values = {"S": 9, "E": 2, "I": 3, "N": 20, "beta": 0.5, "sigma": 0.25, "gamma": 0.1}
    assert evaluate(loaded.rhs, values) == pytest.approx([-0.675, 0.175, 0.2])


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-a^2", -4),
        ("a^b^a", 512),
        ("a**-1", 0.5),
        ("a/b*6 - -1", 5),
        ("a - b - 1", -2),
        ("12/a/b", 2),
        ("1e-3 + .5 + 2. + 1E+2 + 007", 109.501),
        ("log10(1000) + log10(50*a) + log10(0.1)", 4),
        ("sqrt(8*a) + abs(a - b) + exp(log(a))", 7),
        ("sin(pi/a) + cos(pi) + tanh(0)", 0),
        ("tan(a + pi/2)", math.tan(2 + math.pi / 2)),
        ("min(a, b, 1.5) + max(a, b)", 4.5),
        ("(a < b) + 2*(a > b) + 4*(a <= 2) + 8*(a >= b) + 16*(a == 2) + 32*(a != 2)", 21),
        ("(1 < a < b) + (1 < b < a)", 1),
        ("(-2)^3 + (-a)^2.0", -4),
        ("exp(0.5*(1000*a - 2002))", math.exp(-1)),
        ("exp(1000*a - 2000.5)", math.exp(-0.5)),
        ("exp(1000*a - 2001)", math.exp(-1)),
        ("0.1234567890123456789*a", 0.1234567890123456789 * 2),
        ("12^0.123456789 + (12*a)^(1/97)", 12**0.123456789 + 24 ** (1 / 97)),
    ],
)
def test_arithmetic(expression, value):
    (result,) = evaluate(oc.compile(f"dx = {expression}").rhs, {"a": 2, "b": 3})
    assert result == pytest.approx(value, rel=1e-14, abs=1e-15)


def test_coefficients_equal_those_a_user_would_build():
    model = oc.compile("dx = -0.1*k*x + 2*y/3 + 1e3; dy = x/V")
    assert sympy.Matrix([[-0.1 * k, sympy.Rational(2, 3)], [1 / V, 0]]) == model.A
    assert model.b == sympy.Matrix([1000, 0])


def test_lines_go_on_in_brackets_and_after_operators():
    text = "input a,\n b\ndx = # loss\n -k*x +\n\n (a\n - b # net\n);;\n"
    assert oc.compile(text).rhs == (-k * x + a - b,)


def test_parameters_that_cancel_or_only_define_still_count():
    assert oc.compile("dx = -k*V*x/V + 0*a; ratio = b/k").parameters == ("k", "V", "a", "b")


def test_initial_values():
    model = oc.compile("dx = a - k*x; dy = x; x(1900) = a/k + t; y(1900.) ~ normal(b, 2)")
    assert model.start == 1900
    assert model.initial == {"x": a / k + 1900, "y": Prior("normal", (b, 2))}
    assert model.parameters == ("a", "k", "b")
    assert oc.compile("dx = -x; x(-0.5) = 1").initial_name("x") == "x(-0.5)"
    assert oc.compile("dx = -x").start is None


def test_inputs_and_text_levels():
    model = oc.compile(
        'input hold(valve), next(WT), CD4, sex\ndx = valve(t)*WT*CD4*(sex != "a#–b")'
        " + ('F' == group)"
    )
    assert model.parameters == ()
    assert model.inputs == {
        "valve": Input("valve", "hold"),
        "WT": Input("WT", "next"),
        "CD4": Input("CD4", "linear"),
        'sex == "a#–b"': Input("sex", "hold", "a#–b"),
        'group == "F"': Input("group", "hold", "F"),
    }


def test_observations_keep_their_arguments():
    model = oc.compile(
        "dA = -k*A; C = A/V; C ~ lognormal(log(C), a); A ~ poisson(A); "
        "n ~ negbinomial(size=b, mean=2*C); w ~ normal(C, sqrt(a^2 + (b*C)^2))"
    )
    assert model.observations == (
        Observation("C", "lognormal", sympy.log(A / V), a),
        Observation("A", "poisson", A, 1),
        Observation("n", "negbinomial", 2 * A / V, b),
        Observation("w", "normal", A / V, sympy.sqrt(a**2 + (b * A / V) ** 2)),
    )


def test_unknown_functions():
    model = oc.compile("u(t) = exp(b(t)); dx = a(t) - u(t)*x + a; a(t) ~ smooth(order=3, knots=7)")
    assert model.functions == {"b": Smooth(10, 4), "a": Smooth(7, 3, grows=False)}
    assert (model.parameters, model.rhs) == ((), (2 * a - sympy.exp(b) * x,))


def test_priors_by_summary_name():
    model = oc.compile(
        "dx = a - k*x*b; dy = x; m = 2; k ~ student_t(3, m, m/4); a ~ flat; vary log(k), a\n"
        "vary logit(b); sd(k) ~ halfnormal(1); precision(b) ~ gamma(1, 1e-8)\n"
        "adhesion(x) ~ exponential(rate=m); adhesion(y) = 1e8"
    )
    assert model.priors == {
        "k": Prior("student_t", (3, 2, sympy.S.Half)),
        "a": Prior("flat", ()),
        "sd(k)": Prior("halfnormal", (1,)),
        "precision(b)": Prior("gamma", (1, sympy.Float(1e-8))),
        "adhesion(x)": Prior("exponential", (2,)),
    }
    assert model.blocks == (Block(("k", "a"), ("log", "plain")), Block(("b",), ("logit",)))
    assert model.adhesion == {"y": 1e8}


def test_a_wishart_is_put_in_the_order_of_its_block():
    text = "dx = a - k*x; vary a, k; precision(k, a) ~ wishart(3, [[1, -0.5],\n [-0.5, 4]])"
    assert oc.compile(text).blocks[0].wishart == Wishart(3, ((4, -0.5), (-0.5, 1)))


def test_dose_modifiers():
    model = oc.compile("dA = -A; lag(A) = a; bioavailability(A) = b; rate(A) = k; duration(A) = 2")
    assert model.modifiers == {
        "lag": {"A": a},
        "bioavailability": {"A": b},
        "rate": {"A": k},
        "duration": {"A": 2},
    }
    assert model.parameters == ("a", "b", "k")


def test_constraints_become_positive_margins():
    model = oc.compile("dx = -ka*b*x/ke; ke = CL/V; ka > ke > 0; 0 <= b < 1; 2 > 1; ka > ke")
    assert model.constraints == (ka - CL / V, CL / V, b, 1 - b)


def test_default_observations():
    model = oc.compile("dx = -k*x; dy = x; sigma_y ~ halfnormal(1); sigma_x < 3; k > 0")
    seen, sigma = observing(model, ["y"]), sympy.Symbol("sigma_y")
    assert (model.parameters, seen.parameters) == (("k",), ("k", "sigma_y"))
    assert seen.observations == (Observation("y", "normal", y, sigma),)
    assert (list(seen.priors), seen.constraints) == (["sigma_y"], (k,))
    assert observing(model, ("y",)) is seen is observing(seen, ["x"])


def test_a_default_noise_may_be_defined_but_not_have_another_use():
    fixed = observing(oc.compile("dx = -k*x; sigma_x = 2"), ["x"])
    assert (fixed.parameters, fixed.observations[0].scale) == (("k",), 2)
    with pytest.raises(oc.ModelError, match="another use"):
        observing(oc.compile("dE = -sigma_E*E"), ["E"])


def test_a_model_is_memoised_hashable_and_picklable():
    model = oc.compile(THEOPHYLLINE)
    assert isinstance(model, Model)
    assert oc.compile(THEOPHYLLINE) is model is oc.compile(model)
    copy = pickle.loads(pickle.dumps(model))
    assert vars(copy) == vars(model)
    assert len({model, copy}) == 2

"""Each row is a text, with ► where the caret belongs, and words that the message must hold."""

import pytest

import odecomp as oc

X = "dx = -k*x\n"
VARIED = "dx = a - k*x; vary a, k\n"

SYNTAX = [
    ("dx = -2►x", "Write * to multiply"),
    ("dx = k ►x", "operator is missing"),
    ("dx = (a + b)►(x + 1)", "operator is missing"),
    ("dx = -k*►(x + 1", "never closed"),
    ("dx = -k*►(x + 1\ndy = x", "never closed"),
    ("dx = -k*►(x + 1; dy = x", "never closed"),
    ("dx = -k*x►)", "closes no bracket"),
    ("dx = -k*x ►+", "ends too early"),
    ("dx = -k* ►*x", "should come before"),
    ("dx = 0►,5*x", "decimals with a point"),
    ("dx = x ►% decay", "Comments start with #"),
    ("dx = x /►/ decay", "Comments start with #"),
    ("dx = ►√x", "sqrt"),
    ("dx = x►[1]", "no index"),
    ("dx = ►[a + b]*x", "round brackets"),
    ("dx = (t > 1) ►& (t < 2)", "Multiply comparisons"),
    ("dx = k*t ►> 5", "brackets of its own"),
    ("dx = k*(t ►= 5)", "=="),
    ("dx = 1 ►if t > 5 else 0", "worth 1 or 0"),
    ("dx = a ►dy = b", "; between statements"),
    ("dx = a\n  ►- k*x", "end that line with the operator"),
    ("d/dt ►x = 1", "d/dt(x)"),
    (X + "input a ►b", "commas"),
    (X + "param ►k", "need no declaration"),
    (X + "►k <- 2", "To assign, write ="),
    ("►model.txt", "end in .ode"),
    ("►x'' = -x", "x' = v; v' = "),
    ("►x″ = -x", "two first-order equations"),
    ("►d2x/dt2 = -x", "two first-order equations"),
    ("►d2x/dt^2 = -x", "two first-order equations"),
    ("d²►x/dt² = -x", "two first-order equations"),
    ("d^2►x/dt^2 = -x", "two first-order equations"),
    ("dy/►dx = -y", "dy/dt"),
    (X + "►x'(0) = 1", "state of its own"),
    (X + "►2*a = 1", "left of ="),
    (X + "►Lag(x) = 1", "'lag'"),
    (X + "►x(t0) = 1", "start time"),
    (X + "k ~ ►2*normal(0, 1)", "one distribution"),
    (X + "vary ►sqrt(k)", "log(name)"),
    (X + "input ►step(u)", "hold(name)"),
]
NAMES = [
    ("dx = ►foo(x)", "no function 'foo'"),
    ("dx = ►k(x + 1)", "k*(…)"),
    ("dx = ►ln(t)", "log(x)"),
    ("dx = ►Exp(t)", "'exp'"),
    ("dx = ►sinh(t)", "exp(x)"),
    ("dx = -►x(t - 1)", "another time"),
    ("dx = ►e^(-k*t)", "exp("),
    ("dx = sin(2*►π*t)", "Write pi"),
    ("dx = x/►max", "is a function"),
    ("dx = ►log(x, 2)", "one argument"),
    ("dx = ►max(x)", "two or more"),
    ("x' = -x; y' = ►x'", "derivative cannot be used"),
    ("x' = -x; y' = -►dx/dt", "derivative cannot be used"),
    ("dx = -\u00b5*x + ►\u03bc", "look alike"),
    ("dx = -k1*x + ►k₁", "look alike"),
    (X + "►x' = 1", "second equation"),
    (X + "k = 1\n►k = 2", "first is on line 2"),
    (X + "►k = a; a = b; b = k", "k uses a uses b uses k"),
    (X + "►k = k + 1", "circular"),
    (X + "►x = 1", "already a state"),
    (X + "input ►x", "already a state"),
    (X + "input u, hold(►u)", "already an input"),
    (X + "►t = 1", "already time"),
    (X + "►pi = 3", "already a constant"),
    ("►dI = b - dI*I", "I' = "),
    (X + "►durine = k*x", "urine' = "),
    ("►k = 1", "no differential equation"),
    ('dx = (►x == "a")', "holds no text"),
    ('dx = sex*(►sex == "a")', "input sex"),
    ('input sex; dx = (►sex > "a")', "== or !="),
    ('dx = ►"a"', "text has no value"),
]
NUMBERS = [
    ("dx = ►1/0", "divides by zero"),
    ("dx = ►x/(k - k)", "divides by zero"),
    ("V = 0; dx = ►x/V", "divides by zero"),
    ("dx = ►0^0", "0^0"),
    ("dx = 1 + ►x/x", "cancels"),
    ("dx = x*►log(-1)", "log(-1)"),
    ("dx = ►log(0)", "log(0)"),
    ("dx = ►sqrt(-2)", "sqrt(-2)"),
    ("dx = (►-8)^(1/3)", "fractional power"),
    ("dx = (►-2)^x", "above zero"),
    ("dx = ►tan(pi/2)", "no finite"),
    ("dx = ►1e999", "range"),
    ("dx = ►1e-999", "range"),
    ("dx = ►1e200*x*1e200", "range"),
    ("dx = ►exp(1000)", "range"),
    ("dx = 9^►9^9^9", "range"),
    ("dx = (►2*x)^1e15", "range"),
    ("dx = ►exp(x + 1e15*log(2))", "range"),
    (X + "x(0) = ►log(t)", "at t = 0"),
]
MEANING = [
    (X + "►X(0) = 1", "Did you mean 'x'"),
    (X + "x(0) = 1; ►x(0) ~ normal(1, 1)", "second initial value"),
    (X + "dy = x; x(0) = 1; y(►1) = 0", "one time"),
    (X + "dy = x; y(0) = 2*►x", "a state"),
    (X + "dy = x; u = x; y(0) ~ normal(►u, 1)", "a state"),
    (X + "x(0) = ►a(t)", "unknown function"),
    (X + "lag(x) = ►x", "a state"),
    (X + "lag(►y) = 1", "needs a state"),
    (X + "lag(x) = ►-1", "negative"),
    (X + "duration(x) = ►0", "above 0"),
    (X + "adhesion(x) = ►k", "must be a number"),
    (X + "adhesion(x) = ►0", "above 0"),
    (X + "adhesion(x) = 1; adhesion(►x) ~ gamma(1, 1)", "second adhesion"),
    (X + "adhesion(►k) ~ gamma(1, 1)", "needs a state"),
    ("dx = -ka*x; ►Ka ~ normal(1, 1)", "Did you mean 'ka'"),
    ("dx = -ka*x; vary log(►Ka)", "Did you mean 'ka'"),
    ("dx = -ka*x; ►Ka > 0", "Did you mean 'ka'"),
    (X + "k = a/b; ►k ~ normal(1, 1)", "a definition"),
    (X + "k = a/b; vary log(►k)", "a definition"),
    (X + "►x ~ normal(1, 1)", "a state"),
    (X + "►x > 0", "a state"),
    ("dx = a(t); ►a ~ normal(0, 1)", "smooth"),
    (X + "y ~ normal(x, s); ►sigma_x ~ halfnormal(1)", "no equation"),
    (X + "k ~ flat; ►k ~ flat", "second prior"),
    (X + "k ~ ►Normal(1, 1)", "Did you mean 'normal'"),
    (X + "k ~ ►normal(1)", "normal(mean, sd)"),
    (X + "k ~ normal(1, ►0)", "sd of normal must be above 0"),
    (X + "k ~ gamma(1, ►scale=2)", "gamma(shape, rate)"),
    (X + "k ~ normal(1, ►mean=2)", "twice"),
    (X + "k ~ ►uniform(2, 1)", "high"),
    (X + "k ~ normal(►mu, 1)", "must be a number"),
    (X + "k ~ ►poisson(3)", "depend on a state"),
    (X + "conc ~ normal(►X, s)", "Did you mean 'x'"),
    (X + "y ~ ►gamma(x, 1)", "for an observation"),
    (X + "y ~ normal(x, ►-1)", "above 0"),
    (X + "y ~ poisson(x); ►y ~ poisson(x)", "second observation"),
    (X + "►k ~ normal(x, 1)", "observed column"),
    (X + "►x(t) ~ smooth(knots=5)", "a state"),
    ("dx = a(t); a(t) ~ smooth(knots=►1e6)", "2 to 300"),
    ("dx = a(t); a(t) ~ smooth(order=►2.5)", "whole number"),
    (X + "vary k; vary log(►k)", "twice"),
    (X + "sd(►k) ~ halfnormal(1)", "vary log(k)"),
    (VARIED + "sd(k) ~ halfnormal(1); precision(►k) ~ gamma(1, 1)", "second prior"),
    (VARIED + "sd(k) ~ ►uniform(-2, -1)", "positive"),
    (VARIED + "precision(►k) ~ wishart(3, [[1]])", "exactly the parameters"),
    (VARIED + "precision(a, k) ~ ►gamma(1, 1)", "wishart"),
    (VARIED + "precision(a, k) ~ wishart(►1, [[1, 0], [0, 1]])", "above 1"),
    (VARIED + "precision(a, k) ~ wishart(3, ►[1, 1])", "2 by 2"),
    (VARIED + "precision(a, k) ~ wishart(3, ►[[1, 0], [1, 1]])", "symmetric"),
    (VARIED + "precision(a, k) ~ wishart(3, ►[[1, 2], [2, 1]])", "positive definite"),
    (X + "►k == 1", "single ="),
]
ABC = "dx = a + b + c - x\n"
IMPOSSIBLE = [
    (ABC + "a > ►b > a", "never hold together with the constraint a > b"),
    (ABC + "a > b; b > c; ►c > a", "never"),
    (ABC + "1 < ►a < 0", "never"),
    (ABC + "►a > a", "never"),
    (ABC + "d = 1; ►d > 2", "never"),
    (ABC + "a ~ lognormal(0, 1)\n►a < 0", "lognormal prior of a (line 2)"),
    (ABC + "a ~ beta(1, 1); b ~ uniform(1, 2); ►a > b", "never"),
    (ABC + "vary logit(a); ►a > 1", "vary logit(a)"),
    (ABC + "a ~ uniform(-2, -1); vary log(►a)", "uniform prior"),
    (ABC + "a > 0.7; b > 0.3; ►a + b < 1", "never"),
    (ABC + "►a^2 < 0", "never"),
    (ABC + "►exp(a) + abs(b) < 0", "never"),
    (ABC + "a > 0; b > 0; ►a/b < 0", "never"),
    (ABC + "0 < a < 1; 0 < b < 1; ►a*b > 2", "never"),
    (ABC + "a/b > ►c > a/b", "never"),
    (X + "y ~ normal(x, s); ►s < 0", "as noise"),
]


@pytest.mark.parametrize(("marked", "words"), SYNTAX + NAMES + NUMBERS + MEANING + IMPOSSIBLE)
def test_the_place_and_the_cure(marked, words):
    with pytest.raises(oc.ModelError) as caught:
        oc.compile(marked.replace("►", ""))
    before = marked.partition("►")[0].split("\n")
    assert (caught.value.line, caught.value.column) == (len(before), len(before[-1]) + 1)
    assert words in f"{caught.value.message} {caught.value.suggestion}"


def test_how_an_error_reads():
    with pytest.raises(oc.ModelError) as caught:
        oc.compile("dx = −ka·x\nKa ~ normal(1, 1) # rate")
    assert str(caught.value).splitlines() == [
        "line 2, column 1: a prior names 'Ka', which no equation, definition or observation uses",
        "    Ka ~ normal(1, 1) # rate",
        "    ^",
        "Did you mean 'ka'?",
    ]


@pytest.mark.parametrize(
    "constraints",
    [
        "0 < a < 1e-300",
        "a > b > c > 0; a ~ uniform(0, 1e-12); c ~ beta(2, 2)",
        "a > 0.7; b > 0.29999; a + b < 1",
        "a*b < 0; a > 0",
        "a^2 > 4; a < 0",
        "1/a > 5; 0 < a < 1",
        "log(a) < -700; a > 0",
        "max(a, b) < 0; (a > b) > 0",
        "a^b > 2; 0 < a < 1",
    ],
)
def test_constraints_that_can_hold_are_accepted(constraints):
    assert oc.compile(ABC + constraints).constraints

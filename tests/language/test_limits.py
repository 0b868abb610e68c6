"""Large models work, and what is past a limit or plain nonsense gets a ModelError."""

import contextlib
import pickle

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import odecomp as oc
from odecomp.compiler.printer import evaluate
from odecomp.language.limits import MAX_CHARACTERS, MAX_NESTING, MAX_STATES


def chain(count):
    return "dx0 = -x0\n" + "\n".join(f"dx{i} = k{i}*(x{i - 1} - x{i})" for i in range(1, count))


def nested_definitions(form, count):
    return f"a0 = x; dx = a{count}\n" + "\n".join(
        f"a{i + 1} = {form.format(f'a{i}')}" for i in range(count)
    )


TOO_MUCH = {
    "text": "dx = 1 #" + "." * MAX_CHARACTERS,
    "brackets": "dx = " + "(" * 10_000 + "x" + ")" * 10_000,
    "signs": "dx = " + "-" * 10_000 + "x",
    "powers": "dx = " + "x^" * 10_000 + "x",
    "states": chain(MAX_STATES + 1),
    "doubling definitions": nested_definitions("sin({0}) + cos({0})", 100),
    "deep definitions": nested_definitions("sin({0})", 2000),
    "factors": "dx = " + "*".join(f"(x + {i})" for i in range(2000)),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_past_a_limit(name):
    with pytest.raises(oc.ModelError, match="limit") as caught:
        oc.compile(TOO_MUCH[name])
    assert len(str(caught.value)) < 500


def test_the_most_states():
    model = oc.compile(chain(MAX_STATES))
    assert model.A[MAX_STATES - 1, MAX_STATES - 2] == sympy.Symbol(f"k{MAX_STATES - 1}")


def test_the_deepest_nesting_can_be_differentiated_printed_and_pickled():
    model = oc.compile("dx = " + "tanh(" * MAX_NESTING + "x" + ")" * MAX_NESTING)
    assert evaluate([*model.rhs, *model.A], {"x": 0}) == (0, 1)
    assert pickle.loads(pickle.dumps(model)).rhs == model.rhs


def test_long_sums_and_long_chains_of_definitions():
    model = oc.compile("dx = " + " + ".join(f"(t > {i})" for i in range(3500)))
    assert evaluate(model.rhs, {"t": 1000.5}) == (1001,)
    assert oc.compile(nested_definitions("{0} + 1", 2000)).b[0] == 2000


PIECES = """x y k a t e pi dx dy dt d x' sigma_x input vary hold log exp max sd precision lag
adhesion normal uniform wishart smooth flat 0 1 2.5 1e308 9 ( ( ) ) [ ] , ; ; + - * /
^ ** = = ~ < > == (t) (0) "m" ' # ² −"""
LEAVES = "x y k a(t) t u c 0 1 2 -1 0.5 pi 1e308 1e-308 99"
OPERATIONS = """({}+{}) ({}-{}) ({}*{}) ({}/{}) ({}^{}) max({},{}) ({}>{}) exp({}) log({}) sqrt({})
tan({}) abs({}) log10({}) cos({}) tanh({})"""
FORMS = (
    "dy = {}|c = {}|x(0) = {}|x(0) ~ normal({}, {})|k ~ uniform({}, {})|{} > {}|lag(x) = {}|"
    "z ~ normal({}, {})|adhesion(x) = {}|a(t) ~ smooth({})|input u|vary log(k)|{} = {}|"
    "{} ~ {}|sd(k) ~ gamma({}, {})|precision(k) ~ wishart({}, [[{}]])"
)
EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES.split()),
    lambda inner: st.builds(str.format, st.sampled_from(OPERATIONS.split()), inner, inner),
    max_leaves=8,
)
STATEMENTS = st.builds(str.format, st.sampled_from(FORMS.split("|")), EXPRESSIONS, EXPRESSIONS)
TEXTS = st.one_of(
    st.text(max_size=40),
    st.lists(st.sampled_from([*PIECES.split(), "\n"]), max_size=14).map(
        lambda p: "dx = -k*x\n" + " ".join(p)
    ),
    st.builds(
        lambda first, rest: "\n".join([f"dx = k*{first}", *rest]),
        EXPRESSIONS,
        st.lists(STATEMENTS, max_size=3),
    ),
)


def check(text):
    with contextlib.suppress(oc.ModelError):
        model = oc.compile(text)
        for value in (*model.rhs, *model.A, *model.b, *model.definitions.values()):
            assert not value.has(sympy.I, sympy.zoo, sympy.nan, sympy.oo, -sympy.oo)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(TEXTS)
def test_only_model_errors_come_out(text):
    check(text)

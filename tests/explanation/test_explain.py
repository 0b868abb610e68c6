import html
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import odecomp as oc
from odecomp.compiler.printer import evaluate
from odecomp.explanation import equations_html, picture, pieces
from odecomp.explanation.naming import Glyph, glyphs

ORAL = "dQa = -ka*Qa; dCe = ka/V*Qa - ke*Ce"


def rows(text):
    """The displayed equations of the text form, by their left side."""
    joined = re.sub(r"\n {9,}(?!\S+ =)", " ", oc.explain(text))
    return dict(re.findall(r"^ {4,}(\S+) = (.*)$", joined, re.MULTILINE))


def prose(text):
    return " ".join(oc.explain(text).split())


def test_the_three_models_of_jaeger_and_lambert():
    assert rows("dC = -ke*C")["R₁₁"] == "γ₁ (P¹¹ + k_e (P¹⁰ + P⁰¹) + k_e² P⁰⁰)"
    oral = rows(ORAL)
    assert oral["L₂"] == "C_e′ + k_e C_e − (k_a/V) Q_a"
    assert oral["R₁₁"] == "γ₁ (P¹¹ + k_a (P¹⁰ + P⁰¹) + k_a² P⁰⁰) + γ₂ (k_a²/V²) P⁰⁰"
    assert oral["R₂₁"] == "−γ₂ (k_a/V) (P¹⁰ + k_e P⁰⁰)"
    assert oral["R₂₂"] == "γ₂ (P¹¹ + k_e (P¹⁰ + P⁰¹) + k_e² P⁰⁰)"
    assert rows("dx = alpha*beta - beta*x")["PEN₁"] == (
        "c₁ᵀ (P¹¹ + β (P¹⁰ + P⁰¹) + β² P⁰⁰) c₁ − 2 α β c₁ᵀ (p¹ + β p⁰) + α² β² T"
    )


def read_back(formula, values):
    """A printed formula's value, by Python's own reading of it."""
    code = re.sub("[Pp][⁰¹]{1,2}(?=$|[^⁰¹])", lambda m: m[0].translate(DIGITS), formula)
    code = re.sub("[⁻⁰¹²³⁴-⁹]+", lambda m: f"**({m[0].translate(DIGITS)})", code.replace("ᵀ", ""))
    code = code.translate(DIGITS).replace("−", "-").replace("×", "*").replace("^", "**")
    code = re.sub(r"(?<=[\w)]) (?=[\w(])", "*", code)
    return eval(
        code, {name: getattr(np, name) for name in ("exp", "sqrt", "sin", "power")} | values
    )


DIGITS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉", "-01234567890123456789")


def random_coefficient(rng, depth):
    if depth == 0:
        return str(rng.choice(["u", "v", "w", "3", "0.25", "2e-7"]))
    forms = [
        "{} + {}",
        "{} - 5*{}",
        "-{}*{}",
        "{}/(7 + {})",
        "{}/3*sin({})",
        "(2 + sin({}))^sin({})",
    ]
    forms += ["sqrt(1 + {}^2)/(u*v)*{}", "(u/7)^0.75*{}^2/w^(2/3) + {}", "2*({} - {} + 9)"]
    return f"({rng.choice(forms).format(*(random_coefficient(rng, depth - 1) for _ in 'lr'))})"


@pytest.mark.parametrize("seed", range(30))
def test_printed_formulas_have_the_values_of_the_model(seed):
    rng = np.random.default_rng(seed)
    equations = [
        " + ".join(f"{random_coefficient(rng, rng.integers(3))}*{x}" for x in "xy1") for _ in "xy"
    ]
    model = oc.compile(f"x' = {equations[0]}; y' = {equations[1]}")
    names = ["u", "v", "w", "x", "y", "c1", "c2", "γ1", "γ2", "P11", "P10", "P00", "p1", "p0", "T"]
    values = dict(zip(names, rng.uniform(0.5, 1.5, len(names)), strict=True))
    A, b = np.reshape(evaluate(model.A, values), (2, 2)), evaluate(model.b, values)
    values |= {f"A{j + 1}{k + 1}": a for (j, k), a in np.ndenumerate(A)} | {"b1": b[0], "b2": b[1]}
    printed, whole = rows(model), pieces(model)

    def check(left, expected):
        assert read_back(printed[left], values) == pytest.approx(expected, rel=1e-9, abs=1e-9), left

    def value_of(expression):
        integrals = {symbol.name: values[name] for name, symbol in whole.integrals.items()}
        gamma = {"adhesion(x)": values["γ1"], "adhesion(y)": values["γ2"]}
        return evaluate([expression], values | integrals | gamma)[0]

    values["P01"] = rng.uniform()
    check("x′", evaluate(model.rhs, values)[0])
    for left, entry in {"R₁₁": whole.R[0, 0], "R₂₁": whole.R[1, 0], "r₂": whole.r[1]}.items():
        check(left, value_of(entry))
    check("l", value_of(whole.l))
    # With one basis function of value B and slope S, each PEN_j is plainly a square.
    B, S, c = 0.7, 1.9, np.array([values["c1"], values["c2"]])
    values |= {"P11": S * S, "P10": S * B, "P01": S * B, "P00": B * B, "p1": S, "p0": B, "T": 1}
    for left, residual in zip(["PEN₁", "PEN₂"], S * c - B * A @ c - b, strict=True):
        check(left, residual**2)


def test_the_verdict_names_its_term_and_each_role():
    said = prose("input u; dx = u - k*x; dy = a(t)*x - y")
    assert "States: x, y. Parameter: k. Input: u. Unknown function: a." in said
    assert "varying: the term a(t) x in the equation of y" in said
    assert "nonlinear: the term −(r/K) x² in the equation of x" in prose("dx = r*x*(1 - x/K)")
    assert "The model is affine" in prose(ORAL)


def test_equations_are_shown_as_written():
    shown = rows("input wt; CL = CL0*(wt/70)^0.75; dx = -CL*x + 2*(a - exp(-0.5*(t - 1900)))")
    assert shown["CL"] == "CL0 (wt(t)/70)^0.75"
    assert shown["x′"] == "2 (a − exp(−0.5 (t − 1900))) − CL x"


def test_moving_coefficients_stay_under_the_integrals():
    shown = rows("dx = a(t) - k*t*x")
    assert shown["R₁₁"] == "γ₁ (P¹¹ + k (P¹⁰[t] + P⁰¹[t]) + k² P⁰⁰[t²])"
    assert shown["r₁"] == "−γ₁ (p¹[a(t)] + k p⁰[t a(t)])"
    assert shown["α"] == "(Uᵀ W U + Ω)⁻¹ Uᵀ W (y − y₀)"
    assert "this one step is exact" in prose("dx = a(t) - k*t*x")
    assert "Gauss-Newton step" in prose("dx = -a(t)*x")


def test_a_nonlinear_model_is_linearised():
    assert rows("dx = -k*x^2")["L₁"] == "x′ + 2 k x̄ x − k x̄²"


def test_the_models_names_are_not_confused_with_the_derivations():
    shown = rows("dR = -gamma*R*c")
    assert shown["𝐑₁₁"] == "ω₁ (P¹¹ + γ c (P¹⁰ + P⁰¹) + γ² c² P⁰⁰)"
    assert shown["PEN₁"].startswith("𝐜₁ᵀ")


def test_how_names_are_set():
    expected = {
        "ka": ("k", "a"),
        "Vmax": ("V", "max"),
        "k.12": ("k", "12"),
        "beta1": ("β", "1"),
        "sigma_conc": ("σ", "conc"),
        "kappa": ("κ", ""),
        **{name: (name, "") for name in ("CL", "CD4", "dose", "wt")},
    }
    assert glyphs(expected) == expected
    alike = ["ka", "k_a", "beta", "β"]
    assert list(glyphs(alike).values()) == list(map(Glyph, alike))


def test_latex_compiles_and_stays_within_the_margins(model, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    (tmp_path / "model.tex").write_text(oc.explain(model, "latex"), encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "model.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="latin-1")
    assert result.returncode == 0, result.stdout
    assert "Overfull" not in result.stdout


def test_users_text_stays_text():
    level = r"\input{x} $ % & <script>"
    model = oc.compile(f'dx = (group == "{level}") # \\write18 <img>')
    for format in ("latex", "markdown"):
        assert not re.search(r"\\input|write18|<script|<img|%", oc.explain(model, format))
    assert html.escape(level) in equations_html(model)


def test_every_form_is_well_made(model):
    assert "\x1f" not in oc.explain(model)
    markdown = oc.explain(model, "markdown")
    assert markdown.count("$") % 2 == 0
    assert model._repr_markdown_() in markdown
    page = ElementTree.fromstring(equations_html(model).replace("<wbr>", ""))
    statements = (model.states, model.definitions, model.initial, model.observations)
    assert len(page.findall(".//tr")) == sum(map(len, statements))


def test_an_unknown_format():
    with pytest.raises(oc.ModelError, match="Did you mean 'latex'"):
        oc.explain(ORAL, format="LaTeX")


def test_the_picture_shows_where_R_is_not_zero():
    text, knots = "dx = -x; dy = x - 2*y; dz = y - 3*z", np.linspace(0, 2, 9) ** 2
    basis, by_state, _ = picture(text, knots=knots, order=3).axes
    R = oc.penalty(text, knots=knots, order=3)({}, gamma=[1, 2, 3])[0].toarray()
    np.testing.assert_array_equal(by_state.images[0].get_array(), R != 0)
    np.testing.assert_allclose(np.nansum([line.get_ydata() for line in basis.lines[:-1]], 0), 1)
    with pytest.raises(oc.ModelError, match="at most"):
        picture(text, knots=10_000)

"""Models as people save and paste them."""

import subprocess
import sys

import pytest

import odecomp as oc

CLEAN = "x' = -k*x^2 + 2*10^-3/V\nk >= 0\nx(0) = 1\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace(" ", "\t\u2009\u200b"),
        "x′ = −k·x² + 2×10⁻³÷V\nk ≥ 0\nx(0) = 1",
        "𝑥’ = –𝑘∗𝑥^2 + 2⋅10^−3∕𝑉 # für µg\u2028k ⩾ 0; x(0) = 1",
    ],
)
def test_typography_changes_nothing(text, tmp_path):
    path = tmp_path / "módel one.ode"
    path.write_bytes(text.encode())
    clean = oc.compile(CLEAN)
    for model in map(oc.compile, (text, path, str(path))):
        assert (model.states, model.parameters) == (clean.states, clean.parameters)
        assert (model.rhs, model.constraints) == (clean.rhs, clean.constraints)


def test_an_accent_is_the_same_however_it_is_encoded():
    assert oc.compile("dx = d\u00e9bit - de\u0301bit*x").parameters == ("d\u00e9bit",)


def test_an_edited_file_is_read_again(tmp_path):
    path = tmp_path / "model.ode"
    for name in "ab":
        path.write_text(f"dx = {name}")
        assert oc.compile(path).parameters == (name,)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot read"),
        (b" \r\n", "empty"),
        (b"# nothing yet\n", "no differential equation"),
        (b"\x89PNG\r\n\x1a\n", "UTF-8"),
        (b"dx = 1\x00\x00", "not plain text"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("dx = -µ*x".encode("cp1252"), "UTF-8"),
    ],
)
def test_unusable_files(content, words, tmp_path):
    path = tmp_path / "model.ode"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(oc.ModelError, match=words):
        oc.compile(path)


def test_things_that_are_no_model(tmp_path):
    for thing in ("", None, 3, b"dx = 1", tmp_path):
        with pytest.raises(oc.ModelError):
            oc.compile(thing)


def test_a_syntax_error_imports_no_heavy_library():
    script = """
import sys, odecomp
try:
    odecomp.compile("dx = -k x")
except odecomp.ModelError:
    print(sorted({"numba", "numpy", "scipy", "sympy"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "[]"

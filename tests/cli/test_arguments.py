import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from odecomp.cli import arguments
from odecomp.cli.formats import csv_text, json_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0:0.3:0.1", [0, 0.1, 0.2, 0.3]),
        ("0:1:0.3", [0, 0.3, 0.6, 0.9]),
        ("-1:1:1", [-1, 0, 1]),
        ("0:1:.5, 4,8.", [0, 0.5, 1, 4, 8]),
        ("1e-9:3e-9:1e-9", [1e-9, 2e-9, 3e-9]),
        ("5", [5]),
    ],
)
def test_times(text, expected):
    assert arguments.times(text) == expected


def test_ranges_give_the_decimals_that_one_would_type():
    rng = np.random.default_rng(1)
    for _ in range(200):
        start, step = (Decimal(int(n)).scaleb(-3) for n in rng.integers([-9999, 1], 9999))
        typed = [start + k * step for k in range(rng.integers(1, 200))]
        assert arguments.times(f"{start}:{typed[-1]}:{step}") == list(map(float, typed))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0:2", "start:stop:step"),
        ("2:0:1", "empty"),
        ("0:2:0", "empty"),
        ("0:1e300:1e-300", "limit"),
        ("0:1e999999999:1", "not a number"),
        ("nan", "not a number"),
        ("1,,2", "not a number"),
        ("absent.csv", "no file"),
    ],
)
def test_bad_times(text, cause):
    with pytest.raises(ValueError, match=cause):
        arguments.times(text)


def test_knots_are_a_count_or_reach_their_end():
    assert arguments.knots("21") == 21
    assert arguments.knots("0:1:0.5,3") == [0, 0.5, 1, 3]
    with pytest.raises(ValueError, match="misses its end"):
        arguments.knots("0:1:0.3")


def test_assignments_split_only_at_commas_between_them():
    typed = ["ka=8, corr(ka,CL)=0.5,x(0)=1", "a=max(t,1)", "b = min(exp(t),max(t,2))", "k=0,5"]
    assert arguments.assignments(None, None, typed) == {
        "ka": "8",
        "corr(ka,CL)": "0.5",
        "x(0)": "1",
        "a": "max(t,1)",
        "b": "min(exp(t),max(t,2))",
        "k": "0,5",
    }


def test_csv_has_no_formulas_and_keeps_numbers():
    labels = ["=1+1", "+a", "-b", "@c", " =d", "\te", "-1.5", "007", "a,b"]
    text = csv_text(pd.DataFrame({"=id": labels, "x": -1 / 3}))
    read = pd.read_csv(io.StringIO(text), dtype={"'=id": str})
    assert list(read["'=id"]) == [f"'{label}" for label in labels[:6]] + labels[6:]
    np.testing.assert_allclose(read.x, -1 / 3, rtol=1e-15)


def test_json_is_strict():
    text = json_text({"α": [np.nan, np.float64("inf"), 1.5], 7: {"sd": -np.inf}})
    assert json.loads(text) == {"α": [None, None, 1.5], "7": {"sd": None}}

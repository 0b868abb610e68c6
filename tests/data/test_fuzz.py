"""Whatever a table holds, only `DataError` or `ModelError` may come out."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import odecomp as oc
from odecomp.data import Cleaned, Timeline, read_data, read_design

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FUZZ = settings(max_examples=300, deadline=None, derandomize=True, database=None)

MODELS = st.sampled_from(
    [
        "dx = -k*x",
        "dx = -k*x; dy = x; y(0) = 0",
        "dx = -k*x; y ~ normal(x, s); lag(x) = L; rate(x) = r; duration(x) = d",
        'input u, g; dx = -u*x*(g == "a")*(t > u); x(0) = 0; x ~ poisson(x); y ~ normal(x, s)',
        "input next(u); dx = -u*x; y ~ lognormal(log(x), s)",
    ]
)
PLAUSIBLE = {
    "id": [1, 2, "a"],
    "x": [1, 2, None, "<1"],
    "y": [1, 0.5, None],
    "u": [1, 1, 2, None],
    "g": ["a", "b", None],
    "evid": [0, 0, 0, 1, 2, 3, 4, 101, 10101, 90110],
    "amt": [0, 0, None, 5, 5, -5],
    "rate": [0, 0, 0, -1, -2, 1],
    "ii": [0, 0, 2],
    "addl": [0, 0, 2],
    "ss": [0, 0, 1, 2],
    "cmt": [1, "x", None],
    "mdv": [0, 1, 101],
    "cens": [0, 0, 1],
    "dv": [1, 2, None],
    "dvid": [1, "x", "y", None],
    "name": ["x", "y", "u"],
    "value": [1, 2],
    "dose": [0, 1],
    "dur": [0, None, 2, "0:30"],
    "occ": [1, 2, None],
    "Subject": [1, 2, "C1"],
    "run": ["a", "b"],
    "loq": [0.5, None],
    "x.1": [1, None],
    "date": ["2024-03-01", "2024-03-02T08:00Z", "01/03/24", 45000, None],
}
TIMES = [
    *[[0, 1, 2, 5]] * 4,
    ["8:00", "9:30", "23:00"],
    ["2024-03-01", "2024-03-02 08:00", "2024-04-01"],
    ["13/03/2024", "01/04/2024"],
]
ODD = st.one_of(
    st.sampled_from(
        ["", ".", "NA", "1,5", "1,234", "<", ">2", "#", '"', "007", 1e308, -1e308, 1e-320]
    ),
    st.sampled_from([True, 10**400, 1j, b"x", (1, 2), {}, np.datetime64("2020"), "\ud800"]),
    st.sampled_from(["BLQ", "ND", "8:30", "25:00", "2 h", "1 Mar 2024", "2024-13-01", "C", "@1"]),
    st.floats(),
    st.text(max_size=3),
)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 6))
    names = draw(st.lists(st.sampled_from(sorted(PLAUSIBLE)), max_size=5))
    times = draw(st.sampled_from(TIMES))
    choices = {"time": times} | {name: PLAUSIBLE[name] for name in ("x", "y", "u", "g", *names)}
    table = {name: [draw(st.sampled_from(c)) for _ in range(rows)] for name, c in choices.items()}
    for name in draw(st.lists(st.sampled_from(sorted(table)), max_size=2)):
        table[name][draw(st.integers(0, rows - 1))] = draw(ODD)
    for name in draw(st.lists(st.sampled_from(["x", "y"]), max_size=2, unique=True)):
        del table[name]
    return table


def read_both_ways(text, source, assert_same):
    model = oc.compile(text)
    with suppress(oc.DataError, oc.ModelError):
        events = Timeline(model, read_design(model, source)).events(dict.fromkeys("Lrd", 1.5))
        assert np.isfinite(events.time).all()
    try:
        model, dataset = read_data(model, source)
    except (oc.DataError, oc.ModelError):
        return
    assert np.isfinite(dataset.observed.value).all()
    assert np.isfinite(dataset.pieces.value).all()
    assert_same(read_data(model, Cleaned(dataset.table))[1], dataset)


@FUZZ
@given(model=MODELS, table=tables())
def test_dicts(assert_same, model, table):
    read_both_ways(model, table, assert_same)


@FUZZ
@given(
    model=MODELS,
    table=tables(),
    separator=st.sampled_from([",", ";", "\t", " "]),
    damage=st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 3), st.binary(max_size=3)), max_size=2
    ),
)
def test_files(tmp_path_factory, assert_same, model, table, separator, damage):
    lines = [table, *zip(*table.values(), strict=True)]
    text = "".join(separator.join(map(str, line)) + "\n" for line in lines)
    content = text.replace("None", ".").encode(errors="replace")
    for at, length, inserted in damage:
        content = content[:at] + inserted + content[at + length :]
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_bytes(content)
    read_both_ways(model, path, assert_same)

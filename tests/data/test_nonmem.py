"""What NONMEM, rxode2 and Monolix mean by a table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import odecomp as oc
from odecomp.data import Cleaned

ONE = "dA = -k*A; DV ~ normal(A, s)"
CHAIN = "dgut = -ka*gut; dcen = ka*gut - k*cen; dmet = k*cen - met"
TWO = f"{CHAIN}; cm ~ normal(met, s); cp ~ normal(cen/V, s)"


def infused(rate, length, time, k=0.5):
    """One compartment, from a constant infusion that begins at 0."""
    time = np.maximum(time, 0)
    return (
        rate
        / k
        * (1 - np.exp(-k * np.minimum(time, length)))
        * np.exp(-k * (time - length).clip(0))
    )


def amounts(text, model="dA = -k*A", columns=None):
    header, *rows = (line.split(",") for line in text.split())
    frame = pd.DataFrame(rows, columns=header)
    return oc.simulate(model, {"k": 0.5}, frame, columns=columns).A.to_numpy()


@pytest.mark.parametrize("columns", [None, {"dvid": "CMT"}, {"dvid": "cmt", "cp": 2, "cm": "3"}])
@pytest.mark.parametrize("labels", [(2, 3), ("2.0000E+00", "3.0")])
def test_outputs_are_chosen_by_cmt_and_doses_keep_theirs(read, assert_same, columns, labels):
    text = "TIME,AMT,CMT,DV\n0,100,{0},.\n1,0,{0},7\n1,0,{1},2\n".format(*labels)
    data = read(TWO, text, columns)
    assert data.doses.state.tolist() == [1]
    assert data.observed.value.tolist() == [2, 7]
    assert data.observed.observation.tolist() == [0, 1]
    assert_same(read(TWO, data.table), data)


@pytest.mark.parametrize("labels", [("cen", "met"), ("cp", "cm"), (5, 4)], ids=str)
def test_outputs_by_name_or_as_nlmixr2_numbers_them(read, labels):
    text = "TIME,AMT,CMT,DV\n0,100,1,.\n1,0,{},7\n1,0,{},2\n".format(*labels)
    assert read(TWO, text).observed.value.tolist() == [2, 7]


def test_a_compartment_that_two_observations_read(read, cures):
    model = f"{CHAIN}; cp ~ normal(cen, s); effect ~ normal(cen/(1 + cen), s)"
    text = "TIME,AMT,CMT,DV\n0,100,1,.\n1,0,3,0.5\n1,0,2,7\n"
    columns = cures(model, text, "compartment '3'")[1]
    assert read(model, text, columns).observed.value.tolist() == [7, 0.5]


def test_more_compartments_than_observations(read, cures):
    model, text = f"{CHAIN}; cp ~ normal(cen, s)", "TIME,AMT,CMT,DV\n0,9,1,.\n1,0,2,7\n1,0,3,2\n"
    (columns,) = cures(model, text, "more than one CMT", row=4)
    assert read(model, text, columns).observed.value.tolist() == [7]
    wide = text.replace("DV", "cp")
    (columns,) = cures(model, wide, "more than one CMT")
    assert read(TWO, wide, columns).observed.value.tolist() == [2, 7]


def test_ytype_says_which_observation(read, cures):
    text = "TIME,DV,YTYPE\n1,7,2\n1,2,1\n"
    assert read(TWO, text).observed.value.tolist() == [2, 7]
    assert read(ONE, text, cures(ONE, text, "no observation '2'")[0]).observed.value == [2]


@pytest.mark.parametrize("rows", ["2,0,2,-2,.", "2,0,0,-2,5", "2,0,2,-U,."])
def test_a_compartment_that_is_emptied(cures, rows):
    model = "dA = -k*A; dU = fe*k*A; DV ~ normal(U, s)"
    cures(model, f"TIME,AMT,EVID,CMT,DV\n0,9,1,1,.\n1,0,0,2,4\n{rows}\n", "empties", row=4)


def test_the_cure_for_urine_collections():
    time = np.array([2, 4, 8, 12, 24])
    collected = -np.diff(60 * np.exp(-0.1 * np.append(0, time))) * [1, 1.001, 0.999, 1, 1]
    rows = [(0, 100, 1, 1, 0)]
    for t, total in zip(time, collected.cumsum(), strict=True):
        rows += [(t, 0, 0, 2, total), (t, 0, 2, 2, 0)]
    frame = pd.DataFrame(rows, columns=["TIME", "AMT", "EVID", "CMT", "DV"])
    model = "dA = -k*A; dU = fe*k*A; DV ~ normal(U, s)"
    found = oc.fit(model, frame, progress=False).summary().estimate
    assert [found.k, found.fe] == pytest.approx([0.1, 0.6], rel=0.01)


@pytest.mark.parametrize("more", ["", ",SS", ",ADDL"])
def test_an_interval_that_repeats_nothing(read, cures, more):
    cell = {"": "", ",SS": ",0", ",ADDL": ","}[more]
    text = f"TIME,AMT,II,DV{more}\n0,5,12,.{cell}\n30,0,0,1{cell}\n"
    steady, single = (read(ONE, text, c).doses for c in cures(ONE, text, "repeats nothing", row=2))
    assert (steady.steady, steady.interval, single.steady) == ([1], [12], [0])
    for further in (0, 2):
        cured = f"TIME,AMT,II,DV,ADDL\n0,5,12,.,{further}\n30,0,0,1,0\n"
        assert len(read(ONE, cured).doses.time) == further + 1


@pytest.mark.parametrize(
    ("header", "field", "values"),
    [("tau", "interval", [6, 0]), ("INFDUR", "duration", [6, 0]), ("Intervall", "steady", [1, 0])],
)
def test_a_column_that_only_doses_have(read, cures, header, field, values):
    text = f"time,amt,{header},dv\n0,5,6,\n1,,,2\n6,5,,\n"
    meant, aside = cures(ONE, text, "only on doses", row=2)
    assert getattr(read(ONE, text, meant).doses, field).tolist() == values
    assert not getattr(read(ONE, text, aside).doses, field).any()


def test_a_dot_in_a_flag(read, cures):
    model, text = "input FED; dA = -k*(1 + FED)*A", "TIME,AMT,FED,A\n0,5,1,.\n1,0,{},2\n2,0,{},1\n"
    for table in (text.format(".", 1), text.format(".", 0)):
        cures(model, table, "NONMEM reads '.' as 0", row=3)
    cures(model, {"time": [0, 1], "amt": [5, 0], "FED": [1, "."], "A": [None, 1]}, "reads '.'")
    assert read(model, text.format(0, 1)).observed.inputs[:, 0].tolist() == [0, 1]
    assert read(model, text.format("", 1)).observed.inputs[:, 0].tolist() == [1, 1]
    assert read(model, text.format(".", 3)).observed.inputs[:, 0].tolist() == [2, 3]


def test_a_dv_on_a_dose_row(read, cures):
    model = f"{CHAIN}; cp ~ normal(cen, s)"
    cures(model, "TIME,AMT,DV\n0,5,3\n1,0,2\n", "would ignore its DV", row=2)
    for text, values in {"0,5,\n": [2], "0,5,0\n": [2], "0,0,3\n0,5,\n": [3, 2]}.items():
        assert read(model, f"TIME,AMT,DV\n{text}1,0,2\n").observed.value.tolist() == values


def test_limit_alone(read, cures):
    text = "TIME,DV,LIMIT\n0,3,0.5\n1,BLQ,0.5\n"
    as_loq, _ = cures(ONE, text, "truncation", row=2)
    assert read(ONE, text, as_loq).observed.value.tolist() == [3, 0.5]
    text = text.replace("BLQ", "1")
    assert read(ONE, text, cures(ONE, text, "truncation")[1]).observed.value.tolist() == [3, 1]


@pytest.mark.parametrize(
    "table",
    [
        "time,amt,DUR 0,12,3 1,0,0 5,0,0",
        "time,amt,TINF 0,12,3 1,0,3 5,0,.",
        "time,amt,dur,rate 0,12,3,4 1,0,0,0 5,0,0,0",
        "time,amt,dur,rate 0,12,3,-2 1,0,0,0 5,0,0,0",
        "time(h),amt,dur(min) 0,12,180 1,0,0 5,0,0",
        "time(h),amt,duration 0,12,3:00 1,0, 5,0,",
        "time(h),amt,rate(mg/day) 0,12,96 1,0, 5,0,",
        "time,amt,evid 0,4,10101 1,0,0 5,0,0 3,-4,10101",
        "time,amt,evid 0,4,20101 1,0,0 5,0,0 3,-4,20101",
    ],
)
def test_infusions(table):
    assert_allclose(amounts(table)[1:3], infused(4, 3, np.array([1, 5])), rtol=1e-7)


def test_bioavailability_keeps_a_given_duration():
    model, time = "dA = -k*A; bioavailability(A) = 0.5", np.array([1, 5])
    assert_allclose(amounts("time,amt,dur 0,12,3 1,, 5,,", model)[1:], infused(2, 3, time), 1e-7)
    assert_allclose(amounts("time,amt,rate 0,12,4 1,, 5,,", model)[1:], infused(4, 1.5, time), 1e-7)


def test_a_given_duration_in_the_likelihood():
    time = np.array([1.0, 2, 5])
    table = {"time": [0, *time], "amt": [12, 0, 0, 0], "dur": 3, "DV": [None, *infused(4, 3, time)]}
    found = oc.log_likelihood(ONE, table)({"k": 0.5, "s": 1})
    assert found == pytest.approx(-1.5 * np.log(2 * np.pi), abs=1e-6)


def test_classic_event_ids(read, assert_same):
    model = f"{CHAIN}; cp ~ normal(cen, s); duration(gut) = d; rate(gut) = r"
    rows = [(0, 5, 201, 0), (1, 5, 110, 6), (2, 5, 320, 6), (3, 5, 80101, 0), (4, 5, 90101, 0)]
    rows += [(5, 0, 70101, 0), (6, 2, 10201, 0), (7, 2, 10201, 0), (8, -2, 10201, 0)]
    rows += [(9.5, -2, 10201, 0), (10, 0, 0, 0)]
    frame = pd.DataFrame(rows, columns=["time", "amt", "evid", "ii"]).assign(dv=1)
    data = read(model, frame)
    assert data.doses.state.tolist() == [1, 0, 2, 0, 0, 1, 1]
    assert data.doses.steady.tolist() == [0, 1, 2, 0, 0, 0, 0]
    assert data.doses.rate.tolist() == [0, 0, 0, -2, -1, 2, 2]
    assert data.doses.amount.tolist() == [5, 5, 5, 5, 5, 4, 5]
    assert_same(read(model, frame[::-1]), data)
    assert_same(read(model, Cleaned(data.table)), data)


def test_ss_3_is_a_steady_state():
    found = amounts("time,amt,ii,ss 0,5,4,3 1,,,")[1]
    assert found == pytest.approx(5 * np.exp(-0.5) / (1 - np.exp(-2)))


def test_rows_that_are_not_for_estimation(read):
    text = "TIME,AMT,MDV,DV,W\n0,5,1,.,1\n1,0,101,7,9\n2,0,100,6,9\n3,0,0,2,1\n"
    data = read(f"input W; {ONE}; A(0) = W", text)
    assert (data.observed.value.tolist(), data.pieces.value.tolist()) == ([2], [[1]])


def test_a_table_as_nonmem_prints_it(read, assert_same):
    header, rows = "ID TIME AMT EVID CMT DV", [(i, 0, 100, 1, 2, 0) for i in (2, 10)]
    rows += [(i, 1.5, 0, 0, cmt, 7.25) for i in (2, 10) for cmt in (2, 3)]
    printed = "".join("".join(f"{x:12.4E}" for x in row) + "\n" for row in rows)
    data = read(TWO, f"TABLE NO.  1\n {header}\n{printed}")
    assert_same(data, read(TWO, pd.DataFrame(rows, columns=header.split())))
    assert data.ids == (2, 10)

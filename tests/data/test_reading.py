"""Layouts, subjects, inputs, start times and the slips that need data."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import odecomp as oc
from odecomp.data import read_data, read_design, select

TWO = "dA = -k*A; dC = k*A - C; a ~ normal(A, s); c ~ lognormal(log(C), s)"
ONE = "dA = -k*A; dC = k*A - C; conc ~ normal(C, s)"


def test_the_three_layouts_agree(read, assert_same):
    wide = read(TWO, "time,a,c\n0,5,\n1,3,<0.5\n1,2,>9\n")
    long = "time,name,value\n1,c,>9\n0,a,5\n1,A,3\n1,a,2\n1,c,<0.5\n"
    nonmem = (
        "TIME,DV,DVID,CENS,MDV\n0,5,1,0,0\n0,0,2,0,1\n1,3,1,,0\n1,2,a,0,0\n1,.5,2,1,0\n1,9,c,-1,0\n"
    )
    assert wide.observed.value.tolist() == [5, 2, 3, 0.5, 9]
    assert wide.observed.observation.tolist() == [0, 0, 0, 1, 1]
    assert wide.observed.censored.tolist() == [0, 0, 0, 1, -1]
    assert_same(read(TWO, long.replace("A", "a")), wide, table=False)
    assert_same(read(TWO, nonmem), wide, table=False)
    assert read(TWO, nonmem).missing == wide.missing == {"a": 0, "c": 1}


def test_columns_named_like_states_are_observed():
    model = oc.compile("dS = -S; dT = S; dC = T; dR = T")
    table = {"t": [0, 1], "T": [1, 2], "s": [3, 4], "C": [".", "."]}
    model, data = read_data(model, table)
    assert [observation.name for observation in model.observations] == ["S", "T"]
    assert data.observed.value.tolist() == [3, 1, 4, 2]


def test_dv_is_the_only_observation_whatever_its_name(read):
    assert read("dC = -C; C ~ normal(C, s)", "C,TIME,DV\n.,0,4\n").observed.value == [4]
    assert read("dx = -x; DV ~ normal(x, s)", "TIME,DV,DVID\n0,4,2\n").observed.value == [4]


@pytest.mark.parametrize("times", [[], [0, np.nan], [[0, 1], [2, 3]], ["soon"], None])
def test_bad_times(times):
    with pytest.raises(oc.DataError):
        read_design(oc.compile(ONE), times)


def test_an_exact_name_wins_and_columns_maps_the_rest(read):
    table = {"Day": [0], "Subject": ["a"], "conc": [1], "CONC": [2], "y": [3]}
    columns = {"TIME": "day", "id": "Subject"}
    assert read(ONE, table, columns).observed.value == [1]
    assert read(ONE, table, columns | {"conc": "y"}).observed.value == [3]


def test_the_models_names_are_not_taken_for_dosing_columns(read):
    model = "input amt; dID = -ID; dSS = ID; ID(0) = amt; rate ~ normal(SS, s)"
    data = read(model, {"time": [0, 1], "amt": 5, "ID": [1, 2], "SS": [3, 4], "rate": [5, 6]})
    assert data.ids is None
    assert not data.dosed


def test_names_in_a_long_table_can_be_mapped_or_set_aside(read):
    table = "time,name,value\n0,drug,5\n0,other,6\n"
    assert read(ONE, table, {"conc": "drug", "other": None}).observed.value == [5]
    assert read(ONE, table.replace("other", "drug")).observed.value.tolist() == [5, 6]


@pytest.mark.parametrize(
    ("labels", "ids"),
    [
        (["10", "2"], (2, 10)),
        ([10.0, 2.0], (2, 10)),
        (["10.0", "2.0"], (2, 10)),
        (["7", "007"], ("007", "7")),
        (["S10", "S2"], ("S2", "S10")),
        (["1.10", "1.1"], ("1.1", "1.10")),
        (["None", "nan"], ("None", "nan")),
    ],
)
def test_ids_stay_as_written(read, labels, ids):
    found = read("dx = -x", {"id": labels, "time": [0, 1], "x": [1, 2]}).ids
    assert found == ids
    assert list(map(type, found)) == list(map(type, ids))


def population(rng):
    rows = 60
    time = rng.integers(0, 8, rows).astype(float)
    subject = rng.choice(["b", "007", "a10", "a9"], rows)
    samples = pd.DataFrame(
        {
            "id": subject,
            "time": time,
            "evid": 0,
            "a": np.where(rng.random(rows) < 0.3, np.nan, rng.integers(3, size=rows)),
            "c": rng.choice(["1", "2", "<1", ""], rows),
            "wt": np.where(rng.random(rows) < 0.3, np.nan, 60 + time**2),
            "se": rng.integers(1, 3, rows),
            "sex": np.where(subject == "b", "male", "female"),
        }
    )
    doses = {"id": ["b", "b", "a9"], "time": [0.5, 4.5, 2.5], "evid": [1, 4, 1], "amt": 5}
    return pd.concat([samples, pd.DataFrame(doses | {"ii": 1.5, "addl": 3})], ignore_index=True)


COVARIATES = """input wt, se, sex; dA = -k*wt*A; dC = k*A - C*(sex == "male")
    a ~ normal(A, se); c ~ lognormal(log(C), s)"""


@pytest.mark.parametrize("seed", range(8))
def test_row_order_and_the_stored_table_leave_the_dataset_alone(read, assert_same, seed):
    frame = population(np.random.default_rng(seed))
    untouched = frame.copy()
    data = read(COVARIATES, frame)
    pd.testing.assert_frame_equal(frame, untouched)
    assert_same(read(COVARIATES, frame.sample(frac=1, random_state=seed)), data)
    assert_same(read(COVARIATES, data.table), data)
    assert_same(read(COVARIATES, data.table.to_xarray().to_dataframe()), data)
    design = read_design(oc.compile(COVARIATES), data.table)
    assert len(design.requested.time) == len(frame)
    assert design.observed.time.tolist() == data.observed.time.tolist()


def test_the_dataset_does_not_change_with_the_callers_arrays(read):
    table = {"time": np.array([0.0, 1.0]), "x": np.array([1.0, 2.0])}
    data = read("dx = -x", table)
    table["x"][:] = table["time"][:] = 9
    assert data.table.to_dict("list") == {"time": [0, 1], "x": [1, 2]}


def test_selecting_subjects_is_like_reading_only_their_rows(assert_same):
    model, frame = oc.compile(COVARIATES), population(np.random.default_rng(1))
    data = read_data(model, frame)[1]
    for chosen in ([1], [0, 3], [1, 2, 3]):
        rows = frame[frame.id.isin([data.ids[i] for i in chosen])]
        assert_same(select(data, chosen), read_data(model, rows, whole=False)[1])
    assert select(data, [3, 0, 3]).ids == ("b", "007", "b")


def test_a_design_keeps_each_rows_position_and_what_it_plans():
    text = "time,amt,dvid,mdv\n2,,c,0\n0,,a,0\n0,5,,1\n1,,a,1\n"
    design = read_design(oc.compile(TWO), pd.read_csv(io.StringIO(text)))
    assert design.requested.source.tolist() == [2, 3, 4, 1]
    assert design.requested.order[0] < design.doses.order[0] < design.requested.order[1]
    assert design.observed.source.tolist() == [2, 1]
    assert design.observed.observation.tolist() == [0, 1]
    assert read_design(oc.compile(TWO), [3, 1]).observed.observation.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("declaration", "at_rows", "between", "pieces"),
    [
        ("u", [2, 2, 4, 6, 8, 8], [2, 3, 5, 7, 8], [0, 1, 4]),
        ("hold(u)", [2, 2, 2, 6, 8, 8], [2, 2, 2, 6, 8], [0, 3, 4]),
        ("next(u)", [2, 2, 6, 6, 8, 8], [2, 6, 6, 8, 8], [0, 1, 3]),
    ],
)
def test_interpolation(read, declaration, at_rows, between, pieces):
    table = {"time": range(6), "x": 1, "u": [None, 2, None, 6, 8, None]}
    data = read(f"input {declaration}; dx = u", table)
    assert data.observed.inputs[:, 0].tolist() == at_rows
    assert data.pieces.at(np.zeros(5, int), np.arange(5) + 0.5)[:, 0].tolist() == between
    assert data.pieces.time.tolist() == pieces


def test_linear_inputs_match_numpy_for_each_subject(read):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"id": rng.integers(5, size=200), "time": rng.uniform(1, 9, 200), "x": 1})
    frame["u"] = np.where(rng.random(200) < 0.5, rng.normal(size=200), np.nan)
    pieces, times = read("input u; dx = u; x(0) = 0", frame).pieces, np.linspace(0, 10, 50)
    for subject, rows in frame.dropna().sort_values("time").groupby("id"):
        found = pieces.at(np.full(50, subject), times)[:, 0]
        assert_allclose(found, np.interp(times, rows.time, rows.u), atol=1e-10)


def test_a_value_on_the_first_row_lasts_through_resets(read):
    table = "id,time,evid,amt,conc,wt\n1,0,1,5,,70\n1,1,0,,1,\n1,0,4,5,,\n1,1,0,,1,\n2,0,0,,1,50\n"
    model = f"input wt; {ONE}; kk = k*wt"
    assert read(model, table).pieces.value[:, 0].tolist() == [70, 70, 50]
    changing = read(model, table + "2,1,0,,1,60\n")
    assert changing.observed.inputs[:, 0].tolist() == [70, 70, 50, 60]


def test_start_times(read):
    table = {"id": [1, 1, 2], "time": [1, 4, 2], "x": [1, None, 1]}
    assert read("dx = -x", table).segments.start.tolist() == [1, 2]
    assert read("dx = -x; x(0) = 1", table).segments.start.tolist() == [0, 0]
    assert read("dx = -x", table).segments.end.tolist() == [4, 2]


@pytest.mark.parametrize(
    ("model", "text", "message", "row"),
    [
        (ONE, "time,con\n0,1\n", "no column 'conc'.*Did you mean 'con'", None),
        (ONE, "time,conc\n0,\n", "no measurements", None),
        ("dx = -x", "time,y\n0,1\n", "no column 'x'", None),
        ("dx = -x; dz = x", "time,dv\n0,1\n", "Add an observation", None),
        (TWO, "time,dv\n0,1\n", "needs a column DVID", None),
        (TWO, "time,dv,dvid\n0,1,1\n0,1,3\n", "no observation '3'", 3),
        (TWO, "time,dv,dvid\n0,1,1\n0,1,\n", "does not say which", 3),
        (ONE, "time,dv,dvid\n0,1,conc\n0,1,pca\n", "no observation 'pca'", 3),
        (ONE, "time,dv,cmt\n0,1,2\n0,1,1\n", "more than one CMT", 3),
        (ONE, "time,dv,cens\n0,1,2\n", "CENS is 0, 1", 2),
        (ONE, "time,dv,cens\n0,1,0\n1,,1\n", "needs its limit", 3),
        (ONE, "time,dv,cens\n0,<1,-1\n", "contradicts", 2),
        (ONE, "time,dv,cens,limit\n0,1,1,0\n", "within an interval", 2),
        (TWO, "time,a,c,cens\n0,1,1,1\n", "which of the row's", 2),
        (TWO, "time,a,c\n0,0,1\n1,1,0\n2,1,-1\n", r"log-normal.*also row 4", 3),
        ("dx = x; n ~ poisson(x)", "time,n\n0,1\n1,1.5\n", "count", 3),
        ("dx = x; n ~ negbinomial(x, r)", "time,n\n0,-1\n", "count", 2),
        ("dx = x; x(1) = 1", "time,x\n0.5,1\n", "before the model's start at 1", 2),
        ("dx = x; x(0) = 1", "time,x,amt\n-1,1,\n0,,5\n", "before the model's start", 2),
        ("dx = x; x(0) = 0", "time,x,amt\n-1,,5\n0,1,\n", "before the model's start", 2),
        ("dx = k*x; vary k", "time,x\n0,1\n", "only one subject.*'id'", None),
        ("dx = k*x; vary k", "id,time,x\n1,0,1\n", "only one subject", None),
        ("input wt; dx = wt", "time,x\n0,1\n", "no column 'wt'", None),
        ("input wt; dx = wt", "id,time,x,wt\nA,0,1,5\nB,0,1,\n", "'wt': subject B: ", 3),
        ("input wt; dx = wt", "time,x,wt\n0,1,5\n0,1,6\n", "different values at one time", 2),
        ('input g; dx = (g == "mle")', "time,x,g\n0,1,male\n", "Did you mean 'male'", None),
        ('input g; dx = (g == "m")', "time,x,g\n0,1,m\n1,1,M\n", "only in case", 3),
    ],
)
def test_what_is_refused(read, model, text, message, row):
    with pytest.raises(oc.DataError, match=message) as error:
        read(model, text)
    assert error.value.row == row


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Day": "time"}, r"Write it as \{'time': 'Day'\}"),
        ({"time": "Day", "idd": "x"}, "Did you mean 'id'"),
        ({"time": "Day", "id": "Subject"}, "no column 'Subject'"),
        ({"time": "Day", "x": "y"}, "no column 'y'"),
        ({"time": "Day", "z": "y"}, "no column 'y'"),
        (["time"], "must be a dict"),
    ],
)
def test_bad_mappings(read, columns, message):
    with pytest.raises(oc.DataError, match=message):
        read("dx = -x; dz = x", "Day,x\n0,1\n", columns)


@pytest.mark.parametrize(
    ("term", "message"),
    [("WT", "input WT"), ("wt", "input wt"), ("wt(t)", "input wt"), ("time", "written `t`")],
)
def test_a_name_that_is_also_a_column_is_a_slip(read, term, message):
    with pytest.raises(oc.ModelError, match=message):
        read(f"dx = -{term}*x", "time,x,WT\n0,1,70\n")


def test_a_column_with_another_meaning_is_no_slip(read):
    table = "time,X,WT\n0,1,70\n"
    assert read("dX = -x*X", table).observed.value == [1]
    assert read("dX = -WT*X", table, {"WT": None}).observed.value == [1]

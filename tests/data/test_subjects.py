"""Courses are never merged: ids under other names, clocks that start again, and slips of ids."""

import numpy as np
import pandas as pd
import pytest

import odecomp as oc
from odecomp.data import Cleaned

MODEL = "dA = -k*A; DV ~ lognormal(log(A/V), s)"
TIMES = [1, 2, 4, 8, 12]


def trial(subjects=6, jitter=0.0):
    """A bolus of 100 each, with k = 0.2 and V = 10."""
    rng = np.random.default_rng(1)
    time = np.tile([0.0, *TIMES], subjects)
    dose = time == 0
    time += jitter * rng.random(len(time)) * ~dose
    value = 10 * np.exp(-0.2 * time + 0.01 * rng.normal(size=len(time)))
    ids = np.repeat(np.arange(1, subjects + 1), 6)
    return pd.DataFrame({"ID": ids, "TIME": time, "AMT": 100 * dose, "DV": value * ~dose})


def crossover(column="OCC", labels=(1, 2), **options):
    frame = trial(**options)
    return frame.assign(ID=(frame.ID + 1) // 2, **{column: np.take(labels, (frame.ID + 1) % 2)})


def reused(column="STUDY"):
    frame = trial()
    return frame.assign(ID=(frame.ID - 1) % 3 + 1, **{column: 1 + (frame.ID > 3)})


ORDERS = {
    "as it is": lambda frame: frame,
    "shuffled": lambda frame: frame.sample(frac=1, random_state=2),
    "by time": lambda frame: frame.sort_values("TIME", kind="stable"),
}


def assert_apart(data, courses=6):
    assert np.bincount(data.doses.segment).tolist() == [1] * courses
    assert np.bincount(data.observed.segment).tolist() == [5] * courses


def test_a_crossover_gives_the_true_values():
    found = oc.fit(MODEL, crossover(), progress=False).summary().estimate
    assert [found.k, found.V] == pytest.approx([0.2, 10], rel=0.01)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "header", ["Subject", "SUBJ", "CID", "USUBJID", "Patient no.", "animal_id"]
)
def test_a_column_of_subjects_is_the_id(read, assert_same, header, order):
    frame = ORDERS[order](trial(jitter=0.3))
    assert_same(read(MODEL, frame.rename(columns={"ID": header})), read(MODEL, frame))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("header", ["run", "Maus", "L1"])
def test_any_other_column_that_tells_courses_apart(read, cures, assert_same, header, order):
    frame = ORDERS[order](trial(jitter=0.3))
    renamed = frame.assign(WT=60.5 + frame.ID, SEX=frame.ID % 2).rename(columns={"ID": header})
    as_id, as_one = cures(MODEL, renamed, "start again")
    assert_same(read(MODEL, renamed, as_id), read(MODEL, frame))
    assert read(MODEL, renamed, as_one).doses.segment.tolist() == [0] * 6


@pytest.mark.parametrize("order", ORDERS)
def test_runs_without_doses(read, cures, order):
    frame = ORDERS[order](trial().query("AMT == 0").drop(columns="AMT"))
    frame = frame.rename(columns={"ID": "run", "DV": "x"})
    as_id, as_one = cures("dx = -k*x", frame, "start again")
    assert read("dx = -k*x", frame, as_id).subjects == 6
    assert read("dx = -k*x", frame, as_one).subjects == 1
    # Where all must have the same curve, nothing depends on it.
    assert read("dx = -k*x; x(0) = x0", frame).subjects == 1
    assert read("dx = -k*x", frame.rename(columns={"run": "Replicate"})).subjects == 1
    assert read("dx = -k*x", frame.drop(columns="run")).subjects == 1


def test_experiments_that_only_an_input_tells_apart(read, cures):
    table = {"time": [1, 2, 4, 1.1, 2.1, 4.1], "dose": [5, 5, 5, 9, 9, 9], "x": 1}
    model = "input dose; dx = -k*x; x(0) = dose"
    data = read(model, table, cures(model, table, "start again")[0])
    assert data.pieces.value.tolist() == [[5], [9]]


def test_animals_that_give_one_sample_each_are_one_series(read):
    assert read("dx = -k*x", {"animal": range(6), "time": [1, 1, 2, 2, 4, 4], "x": 1}).ids is None


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("column", "labels"), [("OCC", (1, 2)), ("Period", ("fed", "fasted"))])
def test_an_occasion_with_its_own_clock_starts_afresh(read, assert_same, column, labels, order):
    data = read(MODEL, ORDERS[order](crossover(column, labels, jitter=0.3)))
    assert data.ids == (1, 2, 3)
    assert_apart(data)
    assert_same(read(MODEL, data.table), data)
    assert_same(read(MODEL, Cleaned(data.table)), data)


def test_each_occasion_starts_at_the_written_time_with_its_own_input(read):
    table = {"id": 1, "occ": [1, 1, 2, 2], "time": [1, 5, 1, 3], "D": [5, None, None, 9], "x": 1}
    data = read("input D; dx = -k*x; x(0) = D", table)
    assert data.segments.start.tolist() == [0, 0]
    assert data.observed.inputs[:, 0].tolist() == [5, 5, 9, 9]


def test_a_placebo_period_and_a_dropout(read):
    frame = crossover().query("not (ID == 1 and OCC == 2 and AMT > 0)")
    frame = frame.query("not (ID == 2 and OCC == 2 and AMT == 0)")
    assert read(MODEL, frame).doses.segment.tolist() == [0, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "occasions",
    [
        [1, 1, 1, 2, 2, 2, 3, 3],
        [1, 1, 1, 2, 1, 2, 3, 3],
        [1, 1, 1, 2, 2, 2, 1, 1],
        [0, 1, 1, 0, 1, 2, 0, 2],
    ],
    ids=["in turn", "a late trough", "morning and evening", "none for doses"],
)
def test_occasions_on_a_clock_that_runs_on_reset_nothing(read, occasions):
    time, amt = [0, 1, 6, 12, 12.1, 18, 24, 30], [5, 0, 0, 5, 0, 0, 5, 0]
    table = {"ID": 1, "TIME": time, "AMT": amt, "DV": np.equal(amt, 0) * 1.0, "OCC": occasions}
    assert len(read(MODEL, table).segments.start) == 1


def test_occasions_that_could_be_either(read, cures):
    frame = crossover()
    frame = ORDERS["shuffled"](frame.assign(TIME=frame.TIME + 0.1 * frame.OCC))
    restarting, running_on = cures(MODEL, frame, "overlaps another")
    assert_apart(read(MODEL, frame, restarting))
    assert len(read(MODEL, frame, running_on).segments.start) == 3


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("frame", [reused(), crossover("VISIT")], ids=["studies", "visits"])
def test_courses_within_one_id(read, cures, frame, order):
    frame = ORDERS[order](frame)
    subjects, occasions, merged = (read(MODEL, frame, c) for c in cures(MODEL, frame, "again"))
    assert subjects.ids == ("1/1", "1/2", "1/3", "2/1", "2/2", "2/3")
    assert (occasions.subjects, len(merged.segments.start)) == (3, 3)
    assert_apart(subjects)
    assert_apart(occasions)


@pytest.mark.parametrize(
    "frame",
    [
        reused().drop(columns="STUDY"),
        crossover().drop(columns="OCC"),
        trial(2).drop(columns="ID"),
        crossover().query("TIME < 2").drop(columns="OCC"),
    ],
)
def test_courses_that_only_the_order_of_rows_shows(read, cures, frame):
    (merged,) = cures(MODEL, frame, "a second course begins")
    assert len(read(MODEL, frame, merged).observed.time) == (frame.AMT == 0).sum()
    courses = (frame.AMT > 0).cumsum()
    for cured in (frame.assign(ID=courses), frame.assign(OCC=courses)):
        assert len(read(MODEL, cured).segments.start) == courses.max()


def test_reused_ids_without_doses(cures):
    frame = reused().query("AMT == 0").drop(columns=["AMT", "STUDY"])
    assert cures("dA = -k*A; A(0) = 100; DV ~ normal(A, s); vary log(k)", frame, "second course")


@pytest.mark.parametrize("seed", range(40))
def test_no_shuffle_is_taken_for_a_restart(read, assert_same, seed):
    rng = np.random.default_rng(seed)
    subjects, doses = rng.integers(1, 5), rng.integers(1, 8)
    one = [(0, 50, 10), *((12 * i, 100, 0) for i in range(doses))]
    one += [(time, 0, 0) for time in np.repeat(rng.uniform(0, 12 * doses, 5), rng.integers(1, 3))]
    rows = [(i, *row) for i in range(subjects) for row in sorted(one)]
    frame = pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "RATE"])
    frame = frame.assign(DV=1.0 * (frame.AMT == 0), DAY=frame.TIME // 24, WT=70 + frame.ID)
    frame["PLATE"] = rng.integers(3, size=len(frame)) * (frame.AMT == 0)
    right = read(MODEL, frame).observed
    shuffled = frame.sample(frac=1, random_state=seed)
    for other in (shuffled, shuffled.sort_values("ID"), frame[::-1], frame.sort_values("AMT")):
        found = read(MODEL, other).observed
        assert (found.segment == right.segment).all() and (found.time == right.time).all()


@pytest.mark.parametrize("ids", [["A", "A", "a"], ["S1", "S1", "s 1"], ["P-01", "P-01", "p_01"]])
def test_ids_that_differ_only_in_case_or_spacing(cures, ids):
    cures("dx = -x", {"id": ids, "time": [0, 1, 2], "x": 1}, f"{ids[2]!r} differs from", row=3)


def test_ids_that_differ(read):
    ids = ["1-11", "11-1", "C1", "T1", "C2"]
    assert read("dx = -x", {"id": ids, "time": 0, "x": 1}).subjects == 5


RECORDS = ["1,0,100,.", "1,1,0,8", "1,2,0,6.5", "2,0,100,.", "2,1,0,9"]


@pytest.mark.parametrize("mark", ["#", "# ", "C", "c", "C ", "@", ";"])
@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    ("header", "first"),
    [("", ""), ("ROW,", "{},"), ("C,", ","), ("C,", ".,"), ("STUDY,", "S12,"), ("WT,", "70,")],
)
def test_a_record_that_is_commented_out(read, cures, assert_same, header, first, mark, separator):
    lines = [f"{header}ID,TIME,AMT,DV", *(first.format(i) + x for i, x in enumerate(RECORDS))]
    clean = read(MODEL, "\n".join(lines))
    text = "\n".join([lines[0], mark + lines[1], *lines[1:], mark + lines[2]])
    text = text.replace(",", separator)
    try:
        data = read(MODEL, text)
    except oc.DataError:
        assert mark[0] not in "#@" and header not in ("ROW,", "C,")
        data = read(MODEL, text, cures(MODEL, text, "commented out", row=2)[0])
    assert_same(data, clean)
    assert data.account.remarks == ["Rows that are commented out: 2"]


def test_a_label_that_only_looks_like_a_comment(read, cures):
    text = "id,time,x\n1,0,1\nC1,0,2\n"
    left_out, kept = cures("dx = -x", text, "commented out", row=3)
    assert read("dx = -x", text, left_out).ids == (1,)
    assert read("dx = -x", text, kept).ids == ("1", "C1")
    assert read("dx = -x", "id,time,x\n#1,0,1\n#2,0,2\n").ids == ("#1", "#2")
    assert len(read("dx = -x", "note,time,x\n,0,1\ncloudy,1,2\n").observed.time) == 2
    assert len(read(MODEL, "C,TIME,AMT,DV\n,0,5,\nC,1,0,2\n", {"C": None}).observed.time) == 1


def test_two_kinds_of_mark(read, cures):
    text = "ID,TIME,DV\n1,0,1\n#1,1,2\nC1,0,3\n"
    left_out, kept = cures(MODEL, text, "commented out", row=4)
    assert read(MODEL, text, left_out).ids == (1,)
    assert read(MODEL, text, kept).ids == ("1", "C1")
    assert len(read(MODEL, "comment,TIME,DV\n,0,1\nchecked,1,2\n").observed.time) == 2


def test_periods_with_names_listed_latest_first(read):
    table = {"time": [9, 8, 2, 1], "period": ["late", "late", "early", "early"], "x": 1}
    assert len(read("dx = -k*x", table).segments.start) == 1


@pytest.mark.parametrize(
    "rows",
    ["a,0,5,. a,1,0,2 a,2,0,1 b,10,5,. b,11,0,2", "a,0,5,. b,0.5,0,2 a,1,0,2 b,2,0,1 a,3,0,1"],
    ids=["staggered", "interleaved"],
)
def test_runs_that_only_their_name_shows(read, cures, rows):
    text = "\n".join(["Run,TIME,AMT,DV", *rows.split()])
    assert [read(MODEL, text, c).subjects for c in cures(MODEL, text, "start again")] == [2, 1]


def test_a_placebo_under_another_header(read, cures):
    text = "{},TIME,AMT,DV\na,0,5,.\na,1,0,2\na,4,0,1\nb,1,0,0.1\nb,4,0,0.1\n"
    assert read(MODEL, text.format("Tier"), cures(MODEL, text.format("Tier"), "again")[0]).ids
    assert read(MODEL, text.format("Rep")).ids is None


def test_a_mark_before_labels_that_begin_like_one(read, cures):
    text = "ID,TIME,AMT,DV\nC1,0,5,.\nCC1,0,5,.\nC1,1,0,2\nC2,1,0,2\n"
    assert read(MODEL, text, cures(MODEL, text, "commented out", row=3)[0]).ids == ("C1", "C2")
    assert read(MODEL, "ID,TIME,DV\n1,0,5\nC see page 2, and 3\n1,1,2\n").ids == (1,)

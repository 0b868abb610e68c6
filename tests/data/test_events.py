"""The timeline's structure. The simulation's tests check what its events add up to."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import odecomp as oc
from odecomp.data import Timeline, read_design
from odecomp.data.events.kinds import BOLUS, BREAK, CYCLE, END, INFUSE, INPUT, REPEAT, START

FIELDS = ("kind", "time", "order", "target", "value")


def timeline(text, table, breaks=()):
    model = oc.compile(text)
    return Timeline(model, read_design(model, table), breaks)


def times_of(events, kind, column=0):
    return events.time[events.kind[:, column] == kind, column].tolist()


def test_a_fixed_timeline():
    table = {"time": [0, 2, 5], "amt": [6, 4, 0], "rate": [0, 2, 0], "u": [1, 2, 2]}
    line = timeline("input hold(u); dx = -k*u*x", table, breaks=[-1, 0, 3, 5, 7])
    events = line.events({})
    assert not line.moves
    assert line.events({"k": 2}) is events
    assert events.kind[:, 0].tolist() == [START, INPUT, BOLUS, INFUSE, INPUT, BREAK, INFUSE, END]
    assert events.time[:, 0].tolist() == [0, 0, 0, 2, 2, 3, 4, 5]
    assert events.value[:, 0].tolist() == [0, 0, 6, 2, 0, 0, -2, 0]


def test_inputs_that_no_equation_uses_make_no_knots():
    line = timeline("input se; dx = -x; y ~ normal(x, se)", {"time": [0, 1, 2], "se": [1, 3, 2]})
    assert times_of(line.events({}), INPUT) == [0]


def test_a_bioavailability_changes_only_the_values():
    table = {"id": [1, 2, 2], "time": [0, 0, 1], "amt": [10, 20, 30], "w": [1, 2, 3]}
    line = timeline("input w; dx = -x; bioavailability(x) = F*w", table)
    events = line.events({"F": np.array([[1.0, 2, -1], [3, 4, 5]])})
    assert not line.moves
    assert events.time.shape[1] == 1
    expected = [[10, 20, np.nan], [120, 160, 200], [270, 360, 450]]
    assert_array_equal(events.value[events.kind[:, 0] == BOLUS], expected)


def test_a_steady_state_with_a_lag_and_overlapping_infusions():
    table = {"time": [0, 40], "amt": [25, 0], "rate": [1, 0], "ii": [10, 0], "ss": [1, 0]}
    events = timeline("dx = -x; lag(x) = 7", table).events({})
    assert events.kind[2:7, 0].tolist() == [CYCLE, INFUSE, INFUSE, INFUSE, REPEAT]
    assert events.time[2:-1, 0].tolist() == [0, 0, 2, 7, 10, 0, 0, 0, 2, 7, 12, 22, 32]
    assert events.value[2:-1, 0].tolist() == [0, 3, -1, 1, 0, 1, 1, 1, -1, 1, -1, -1, -1]


MODIFIED = """dA = -A*(t > on); dC = A - C
    lag(A) = L; bioavailability(C) = F; rate(A) = r; duration(C) = d"""
RECORDS = {
    "id": [1, 1, 1, 1, 2, 2, 2, 2],
    "time": [0, 3, 9, 20, 0, 4, 6, 12],
    "amt": [5, 8, 4, 0, 6, 9, 2, 0],
    "cmt": [1, 2, 1, 1, 1, 2, 2, 1],
    "rate": [0, -2, -1, 0, 2, 1, 0, 0],
    "ii": [2, 3, 4, 0, 5, 2, 0, 0],
    "addl": [6, 1, 1, 0, 1, 0, 0, 0],
    "ss": [1, 2, 1, 0, 0, 1, 0, 0],
}


def test_each_column_of_a_batch_is_that_parameter_sets_own_timeline():
    rng, line = np.random.default_rng(1), timeline(MODIFIED, RECORDS)
    highs = {"L": 7, "F": 1, "r": 4, "d": 9, "on": 25}
    values = {name: rng.uniform(0.1, high, (2, 12)) for name, high in highs.items()}
    values["L"][:, 0] = 0
    batch = line.events(values)
    assert line.moves
    assert (batch.kind[batch.first[:-1]] == START).all()
    assert (batch.kind[batch.first[1:] - 1] == END).all()
    for column in range(12):
        alone = line.events({name: value[:, [column]] for name, value in values.items()})
        ends = np.repeat([20, 12], np.diff(batch.first))
        real = (batch.kind[:, column] != BREAK) | (batch.time[:, column] < ends)
        for field in FIELDS:
            array = getattr(batch, field)
            assert array.flags.c_contiguous and array.dtype in ("int64", "float64")
            assert_array_equal(array[real, column], getattr(alone, field)[:, 0])


@pytest.mark.parametrize("name", ["L", "F", "r", "d"])
@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_an_impossible_proposal_spoils_only_its_column(name, bad):
    values = dict.fromkeys(["L", "F", "r", "d", "on"], 1.0) | {name: np.array([1, bad])}
    events = timeline(MODIFIED, RECORDS).events(values)
    assert np.isnan(events.value).any(axis=0).tolist() == [False, True]
    assert np.isfinite(events.time).all()


def test_an_impossible_modifier_in_the_data_names_its_row():
    with pytest.raises(oc.DataError, match=r"row 2: .*lag"):
        timeline("input L; dx = -x; lag(x) = L", {"time": [0, 1], "amt": 1, "L": [0, -1]})


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("(t > 5)", [5]),
        ("(t >= 5)*(2*t < 14) + (5 > t)", [5, 7]),
        ("max(0, t - 3) + abs(t - 11)", [3]),
        ("(abs(t - 5) < 1)", [4, 5, 6]),
        ("(t > t0)", [2]),
        ("(u > 1)", [2.5]),
        ("(x > t)", []),
        ("(t^2 > 4)", []),
    ],
)
def test_switches_in_time_become_breaks(term, expected):
    table = {"time": [0, 10], "t0": 2, "u": [0, 4]}
    line = timeline(f"input t0, u; dx = {term} - x + t0*u", table)
    assert_allclose(times_of(line.events({}), BREAK), expected)


def test_a_switch_on_a_constant_input_moves_nothing():
    assert not timeline("input wt; dx = max(0, wt - p)", {"time": [0, 9], "wt": 70}).moves


def test_a_switch_follows_its_parameter_in_each_subject():
    line = timeline("dx = (t > on)", {"id": [1, 1, 2, 2], "time": [0, 9, 0, 9]})
    events = line.events({"on": np.array([[1.0, 20], [3, 4]])})
    assert [times_of(events, BREAK, column) for column in (0, 1)] == [[1, 3], [9, 4]]

"""Dose records and resets."""

import pytest

import odecomp as oc
from odecomp.data import initial_values

MODEL = "dA = -k*A; dC = k*A - C; conc ~ normal(C, s)"


def test_additional_doses_are_written_out_until_a_steady_state_cancels_them(read):
    text = "time,amt,ii,addl,ss,cmt,dv\n0,5,2,9,1,c,\n3,7,,,,,\n5,9,2,1,1,1,\n6,,,,,2,1\n"
    doses = read(MODEL, text).doses
    assert doses.time.tolist() == [0, 2, 3, 4, 5, 7]
    assert doses.amount.tolist() == [5, 5, 7, 5, 9, 9]
    assert doses.state.tolist() == [1, 1, 0, 1, 0, 0]
    assert doses.steady.tolist() == [1, 0, 0, 0, 1, 0]
    assert doses.source.tolist() == [2, 2, 3, 2, 4, 4]


def test_which_rows_are_measurements(read):
    text = "time,evid,amt,mdv,dv\n0,101,5,0,0\n1,0,0,0,2\n2,2,0,0,3\n3,0,0,1,BLQ\n4,0,0,0,0\n"
    data = read(MODEL, text)
    assert data.observed.value.tolist() == [2, 0]
    assert data.missing == {"conc": 1}


def test_without_evid_an_amount_makes_a_dose(read, assert_same):
    text = "Subject,time,dose,conc\n1,0,25,0\n1,2,,17\n1,12,3.5,9\n"
    data = read(MODEL, text, {"amt": "dose", "id": "Subject"})
    assert data.doses.amount.tolist() == [25, 3.5]
    assert data.observed.value.tolist() == [17, 9]
    assert_same(read(MODEL, data.table), data)


@pytest.mark.parametrize(
    ("times", "evids", "segments"),
    [
        ([0, 1, 2, 0, 1], [1, 0, 0, 4, 0], [(0, 2), (0, 1)]),
        ([0, 2, 1, 0, 3, 1], [1, 0, 0, 4, 0, 0], [(0, 2), (0, 3)]),
        ([0, 1, 5, 6], [4, 0, 3, 0], [(0, 1), (5, 6)]),
        ([6, 5, 1, 0], [0, 4, 0, 1], [(0, 1), (5, 6)]),
        ([6, 1, 0, 5], [0, 0, 1, 4], [(0, 1), (5, 6)]),
        ([2, 1, 0], [0, 0, 4], [(0, 2)]),
        ([1, 6, 0, 5], [0, 0, 4, 4], [(0, 1), (5, 6)]),
    ],
)
def test_segments(read, assert_same, times, evids, segments):
    amounts = [5 * (evid in (1, 4)) for evid in evids]
    data = read(MODEL, {"time": times, "evid": evids, "amt": amounts, "dv": 1})
    assert list(zip(data.segments.start, data.segments.end, strict=True)) == segments
    assert_same(read(MODEL, data.table), data)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"evid": 5}, "code '5' is not supported"),
        ({"evid": 10101}, "never ends"),
        ({"evid": 101, "cmt": 2}, "first state"),
        ({"evid": 0}, "not a dose"),
        ({"evid": 1, "amt": None}, "no amount"),
        ({"amt": -1}, "negative"),
        ({"cmt": 3}, "no compartment '3'. It has 1 or A, 2 or C"),
        ({"cmt": -1}, "no compartment"),
        ({"cmt": "gut"}, "no compartment"),
        ({"rate": -3}, "RATE '-3'"),
        ({"rate": -1}, r"rate\(A\)"),
        ({"rate": -2, "cmt": 2}, r"duration\(C\)"),
        ({"amt": 0, "rate": 2}, "not a dose"),
        ({"evid": 1, "amt": 0, "rate": 2}, "AMT above 0"),
        ({"addl": 2}, "needs an interval"),
        ({"addl": 1.5, "ii": 1}, "whole number"),
        ({"addl": 1e12, "ii": 1}, "100,000"),
        ({"ii": -1}, "negative"),
        ({"ss": 4, "ii": 1}, "SS is 0, 1, 2 or 3"),
        ({"ss": 1}, "needs an interval"),
        ({"ss": 1, "amt": 0, "rate": 1, "ii": 2}, "needs II 0"),
        ({"mdv": 2}, "MDV"),
        ({"dur": 2, "rate": 1}, "contradicts"),
        ({"TINF": -2}, "negative"),
        ({"evid": 40101}, "replace"),
        ({"evid": 301}, "beyond the model's 2"),
        ({"mdv": 101}, "without this dose"),
        ({"ii": 12}, "repeats nothing"),
        ({"ADM": 2}, "not supported"),
        ({"DATE": "1/2/20"}, "not supported"),
        ({"cmt": 2, "dv": 3}, "which came first"),
    ],
)
def test_a_bad_record_is_refused_with_its_subject_and_row(read, cells, message):
    record = {"id": "P7", "time": 1, "amt": 5, "dv": None} | cells
    sample = dict.fromkeys(record) | {"id": "P7", "time": 0, "dv": 1}
    with pytest.raises(oc.DataError, match=f"subject P7: .*{message}") as error:
        read(MODEL, {name: [sample[name], record[name]] for name in record})
    assert error.value.row == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,dose,conc\n0,25,\n2,,17\n", "looks like doses"),
        ("time,rate,conc\n0,2,1\n", "'rate': None"),
        ("C,time,amt,dv\n.,0,5,.\nC,1,.,2\n", "comment"),
        ("time,amt,ii,addl,dv\n0,,,,1\n" + "0,1,1,99999,\n" * 51, "limit is 5,000,000"),
        ("time,evid,amt,dv\n0,1,5,\n9,0,,1\n0,4,5,\n-1,0,,1\n", "earlier than the reset"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_tables(read, text, message):
    with pytest.raises(oc.DataError, match=message):
        read(MODEL, text)


@pytest.mark.parametrize(
    ("equations", "zero"),
    [
        ("dx = -x; dy = x - y", "xy"),
        ("dx = -x; dy = 1 - x*y", "x"),
        ("dx = -x^n/(K^n + x^n); dy = sqrt(x) - y", "xy"),
        ("dx = y - x; dy = 1 - y", ""),
        ("dx = -x*y; dy = -y; y(0) = 2", "x"),
        ("dx = y - x; dy = -y; y(0) ~ normal(0, 1)", ""),
        ("dx = a(t) - x; dy = -y/(1 + x)", "y"),
        ("e = x - R - K; dx = -(e + sqrt(e^2 + 4*K*x))/2; dR = 1 - R - x*R", "x"),
        ("e = x - R - K; c = 0.5*e + 0.5*(e^2 + 4*K*x)^0.5; dx = -c^n; dR = 1 - R", "x"),
        ("s = x + R + K; b = s - sqrt(s^2 - 4*x*R); dx = -k*x - max(b, 0); dR = 1 - R", "x"),
        ("dx = -x; dR = a - b*R*(1 + x); R(0) = a/b; dy = R - a/b - y", "xy"),
        ("dx = -x; dR = a - b*R; R(0) = c; dy = R - c - y", "x"),
        ("dx = a - b + sqrt((a - b)^2) - x", ""),
        ("dx = t - 500 + sqrt((t - 500)^2) - x", ""),
        ("dx = abs(y) - y - x; dy = cos(t)", ""),
        ("dx = k*(t > 1e9) - x", ""),
    ],
)
def test_states_that_would_stay_at_zero_start_there(read, equations, zero):
    model = oc.compile(equations)
    dosed = initial_values(model, read(model, "time,amt,x\n0,1,\n1,,1\n"))
    assert "".join(state for state, value in dosed.items() if value == 0) == zero
    assert initial_values(model, read(model, "time,x\n0,1\n"))["x"] is None

"""Dates, clock times and durations as time."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import odecomp as oc
from odecomp.data import read_design

MODEL = "dx = -k*x; x(0) = 10"
DAYS = [0, 1, 15, 40]
DATES = pd.Timestamp("2024-02-28") + pd.to_timedelta(DAYS, "D")


def text(times, header="time"):
    return f"{header};x\n" + "".join(f"{time};1\n" for time in times)


@pytest.mark.parametrize("header", ["time", "date", "Date"])
@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y"),
        *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%a, %d %b %Y", "%G-W%V-%u"),
        *("%Y-%m-%dT00:00:00", "%m/%d/%Y 12:00 AM"),
    ],
)
def test_dates_count_in_days_from_the_first(read, form, header):
    data = read(MODEL, text(DATES.strftime(form)[::-1], header))
    assert data.observed.time.tolist() == DAYS
    assert data.clock.counting == "days since 2024-02-28"


def test_dates_in_frames_and_workbooks(read, tmp_path):
    frame = pd.DataFrame({"date": DATES, "x": 1})
    frame.to_excel(tmp_path / "book.xlsx", index=False)
    zoned = pl.DataFrame({"date": DATES.to_numpy(), "x": [1] * 4})
    sources = [frame, frame.set_index("date"), frame.set_index("date").rename_axis(None)]
    sources += [frame.assign(date=x) for x in (DATES.date, DATES.to_period("D"), DATES.astype(str))]
    sources += [frame.assign(date=DATES.tz_localize("UTC")), frame.assign(date=np.add(45350, DAYS))]
    sources += [zoned, zoned.cast({"date": pl.Date}), tmp_path / "book.xlsx"]
    sources += [zoned.with_columns(pl.col("date").dt.replace_time_zone("Asia/Tokyo"))]
    for source in sources:
        data = read(MODEL, source)
        assert data.observed.time.tolist() == DAYS
        assert str(data.clock.first_date).startswith("2024-02-28 00:00")


def test_summer_time_is_no_jump(read):
    stamps = ["2024-03-31T01:00+01:00", "2024-03-31T04:00+02:00"]
    zoned = pd.to_datetime(stamps, utc=True).tz_convert("Europe/Berlin")
    for source in (text(stamps), {"time": zoned, "x": 1}):
        assert read(MODEL, source, {"time_unit": "h"}).observed.time.tolist() == [0, 2]
    assert oc.simulate(MODEL, {"k": 1}, {"time": zoned}).date.tolist() == zoned.tolist()


def test_an_ambiguous_day_and_month(read, cures):
    table = text(["01/02/2024", "01/03/2024"])
    day_first, month_first = cures(MODEL, table, "order of day, month and year", row=2)
    assert read(MODEL, table, day_first).observed.time.tolist() == [0, 29]
    assert read(MODEL, table, month_first).observed.time.tolist() == [0, 1]
    assert len(cures(MODEL, text(["24-03-01", "24-03-02"]), "order of day")) == 2


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-02-28", "2024-02-30"], "no such date"),
        (["2024-02-01", "2024-13-01"], "no such date"),
        (["13/02/2024", "13/01/2024", "02/14/2024"], "no such date"),
        (["13/02/2024", "2024-01-03"], "swapped"),
        (["2024-02-28", "7"], "not a date"),
        (["2024-02-28T08:00Z", "2024-02-28T09:00"], "no time zone"),
        (["8:30", "9.5"], "not a clock time"),
        (["22:00", "23:30", "01:00"], "later day"),
        (["08:00", "12:00", "08:00"], "later day"),
    ],
)
def test_times_that_are_refused(cures, times, message):
    cures(MODEL, text(times), message, row=len(times) + 1)


@pytest.mark.parametrize(
    ("header", "times", "numbers", "counting"),
    [
        ("time", ["08:00", "08:30", "14:15"], [0, 0.5, 6.25], "hours since 08:00:00"),
        ("time", ["11:30 AM", "12:00 PM", "1:00 pm"], [0, 0.5, 1.5], "hours since 11:30:00"),
        ("Time (s)", ["08:00:00", "08:00:30"], [0, 30], "seconds since 08:00:00"),
        ("time", ["0:15", "1:00:36", "8:00"], [0.25, 1.01, 8], "hours"),
        ("time", ["12:00", "36:30"], [12, 36.5], "hours"),
        ("time (mm:ss)", ["0:30", "10:15"], [0.5, 10.25], "minutes"),
        ("time", ["0", "30 min", "2 h", "1 day"], [0, 0.5, 2, 24], "hours"),
        ("time", ["5 min", "7,5min"], [5, 7.5], "minutes"),
        ("time", ["0 days 00:30:00", "1 days 02:00:00"], [0.5, 26], "hours"),
        ("time", ["PT30M", "P1DT2H"], [0.5, 26], "hours"),
    ],
)
def test_clock_times_and_durations(read, header, times, numbers, counting):
    data = read(MODEL, text(times, header))
    assert_allclose(data.observed.time, numbers)
    assert data.clock.counting == counting


def test_clock_times_and_durations_in_frames(read):
    lengths = [dt.timedelta(minutes=30), dt.timedelta(hours=26)]
    for table in (
        {"time": lengths, "x": [1, 1]},
        {"time": [dt.time(0, 30), dt.time(2)], "x": [1, 1]},
    ):
        for source in (table, pd.DataFrame(table), pl.DataFrame(table)):
            assert (read(MODEL, source).observed.time % 24).tolist() == [0.5, 2]
    assert read(MODEL, {"time": lengths, "x": 1}, {"time_unit": "min"}).observed.time[0] == 30


def test_shuffled_clock_times(read, cures):
    table = text(["15:00", "9:00", "20:00", "8:00"])
    assert read(MODEL, table, *cures(MODEL, table, "later")).observed.time.tolist() == [0, 1, 7, 12]
    assert read(MODEL, text(["2:00", "0:30", "8:00"])).observed.time.tolist() == [0.5, 2, 8]


def test_a_clock_time_that_may_have_elapsed(read, cures):
    table = text(["4:00", "8:00"])
    of_day, elapsed = cures(MODEL, table, "time of day")
    assert read(MODEL, table, of_day).observed.time.tolist() == [0, 4]
    assert read(MODEL, table, elapsed).observed.time.tolist() == [4, 8]


def test_a_date_beside_the_time(read, cures):
    table = "DATE,TIME,x\n2024-03-01,{},1\n2024-03-01,{},1\n2024-03-02,{},1\n"
    hours = {"time_unit": "hours"}
    data = read(MODEL, table.format("8:00", "20:30", "8:00"), hours)
    assert (data.observed.time.tolist(), data.clock.origin) == (
        [0, 12.5, 24],
        "2024-03-01T08:00:00",
    )
    table = table.format(8, 20.5, 8)
    meant, aside = cures(MODEL, table, "hours of that day", hours)
    assert read(MODEL, table, meant).observed.time.tolist() == [0, 12.5, 24]
    assert read(MODEL, table, aside).observed.time.tolist() == [8, 8, 20.5]
    numbered = "DATE,TIME,x\n1,8:00,1\n2,9:00,1\n"
    data = read(MODEL, numbered)
    assert (data.observed.time.tolist(), data.clock.origin) == ([0, 25], "day 1, 08:00:00")
    later = read_design(oc.compile(MODEL), {"date": [3], "time": ["8:30"]}, fitted=data.clock)
    assert later.requested.time == [48.5]
    assert read(MODEL, "date,time,x\n2024-03-01,0,1\n2024-03-03,2,1\n").observed.time[1] == 2


def test_a_given_unit_and_origin(read):
    columns = {"time_unit": "weeks", "time_origin": "2024-02-21"}
    assert_allclose(read(MODEL, text(DATES), columns).observed.time, np.add(DAYS, 7) / 7)
    assert read(MODEL, text([90], "Time (min)"), {"time_unit": "h"}).observed.time == [1.5]


def test_an_interval_beside_dates_needs_its_unit(read, cures):
    table = "date,amt,ii,addl,x\n2024-03-01,5,12,1,\n2024-03-20,,,,1\n"
    in_hours, in_days = cures("dx = -k*x", table, "needs a unit", row=2)
    assert read("dx = -k*x", table, in_hours).observed.time == [19 * 24]
    assert read("dx = -k*x", table, in_days).doses.time.tolist() == [0, 12]
    assert read("dx = -k*x", table.replace("ii", "II (h)")).doses.time.tolist() == [0, 0.5]


def test_subjects_that_begin_on_different_dates(read, cures):
    table = {"id": [1, 1, 2, 2], "date": DATES, "x": 1}
    own, shared = cures(MODEL, table, "later than others", row=3)
    assert read(MODEL, table, own).observed.time.tolist() == [0, 1, 0, 25]
    assert read(MODEL, table, shared).observed.time.tolist() == DAYS
    assert read("dx = -k*x", table).segments.start.tolist() == [0, 15]


def test_years_with_a_start_at_zero(read, cures):
    years = np.arange(1990, 2001)
    table = {"time": years, "x": 10 * np.exp(-0.3 * (years - 1990)) + 0.001 * (-1) ** years}
    (as_written,) = cures(MODEL, table, r"write them like `x\(1990\)`", row=1)
    assert read(MODEL, table, as_written).segments.start == [0]
    estimate = oc.fit("dx = -k*x; x(1990) = 10", table, progress=False)
    assert estimate.summary().estimate.k == pytest.approx(0.3, rel=1e-3)
    assert read(MODEL, {"time": [24, 25, 26, 28], "x": 1}).segments.start == [0]

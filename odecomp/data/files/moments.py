"""Dates, clock times and durations, from whatever form a table holds them in."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from odecomp.arrays import Bools, Floats
from odecomp.data.clock import seconds_in, time_unit
from odecomp.data.files.table import MISSING_NUMBER, NUMBER, Labels, Table, distinct, passing

DATE_ORDERS = ("dmy", "mdy", "ymd")

_CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?(?:\s*([ap])\.?m\.?)?"
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)?)\s*([a-z]+)\.?,?\s*", re.I)
_DURATION = re.compile(rf"(-?)((?:{_AMOUNT.pattern})*)\+?(?:{_CLOCK})?", re.I)
_ISO_DURATION = re.compile(r"P(?=.*\d)(\d+W)?(\d+D)?(?:T([\d.]+H)?([\d.]+M)?([\d.]+S)?)?")
_HOUR = r"(?:[T\s,_]+\d{1,2}:\d\d.{0,25})?"
_ISO_DATE = re.compile(rf"\d{{4}}-\d\d(?:-\d\d{_HOUR})?")
_ISO_WEEK = re.compile(r"(\d{4})-?W(\d\d)(?:-?([1-7]))?")
_NUMERIC_DATE = re.compile(rf"(\d{{4}}|\d\d?)([./-]) ?(\d\d?)\2 ?(\d{{4}}|\d\d?)\.?({_HOUR})")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _GAP = r"\d\d?(?:st|nd|rd|th|\.)?", r"[\s,/-]*"
_NAMED_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},?\s+)?(?:(?:{_DAY}{_GAP}{_MONTH}{_GAP}|{_MONTH}{_GAP}{_DAY}[\s,/-]+)"
    rf"(?:\d{{4}}|\d\d)|{_MONTH}{_GAP}\d{{4}}|\d{{4}}{_GAP}{_MONTH}{_GAP}{_DAY}){_HOUR}",
    re.I,
)
_OFFSET = re.compile(r":\d\d(?:\.\d+)?\s*(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$")
_ZONE_NAME = re.compile(r":\d\d\s*(?![AP]M$|Z$|UTC$|GMT$)[A-Z]{2,5}$")
#: Enough cells to show what a column holds.
_SAMPLE = 50


@dataclass(frozen=True)
class Moments:
    """A column of times, with NaN where it is empty."""

    #: A "clock" is written like 8:30 and stays under a day, so it may be a time of day.
    kind: Literal["number", "date", "clock", "duration"]
    #: Numbers as they are, and everything else in seconds.
    values: Floats
    #: The date from which the seconds count.
    base: pd.Timestamp | None = None
    #: The one unit in which all the durations are written.
    unit: str | None = None
    date_order: str | None = None

    def keeping(self, kept: Bools) -> "Moments":
        return replace(self, values=self.values[kept])


def is_time(text: str) -> bool:
    """Whether the text is a number, a date, a clock time or a duration."""
    return bool(NUMBER.fullmatch(text)) or _is_date(text) or _duration(text) is not None


def _is_date(text: str) -> bool:
    return any(form.fullmatch(text) for form in (_ISO_DATE, _NUMERIC_DATE, _NAMED_DATE, _ISO_WEEK))


def read_moments(table: Table, column: str, date_order: str | None = None) -> Moments:
    cells = table.cells(column)
    if cells.dtype.kind == "M":
        return from_dates(pd.DatetimeIndex(cells))
    if cells.dtype.kind == "m":
        return Moments("duration", np.asarray(cells) / np.timedelta64(1, "s"))
    filled = cells[~pd.isna(cells)][:_SAMPLE] if cells.dtype.kind == "O" else cells[:0]
    first = [text for text in distinct(filled)[1] if text not in MISSING_NUMBER]
    sample = [text for text in first if is_time(text) and not NUMBER.fullmatch(text)]
    if first and not any(is_time(text.lstrip("<>−")) for text in first):
        table.refuse(
            table.filled(column),
            column,
            "{cell} is not a number, a date with its year or a clock time. Write it like 1.5, "
            "2024-03-01 or 14:30",
        )
    if not sample:
        return Moments("number", table.numbers(column))
    codes, texts = distinct(cells)
    present = [i for i, text in enumerate(texts) if text not in (*MISSING_NUMBER, "NaT")]
    places = np.full(len(texts) + 1, -1)
    places[present] = np.arange(len(present))
    labels = Labels(places[codes], [texts[i] for i in present])
    if _is_date(sample[0]):
        found = _read_dates(table, column, labels, date_order)
    else:
        found = _read_durations(table, column, labels)
    return replace(found, values=np.append(found.values, np.nan)[labels.codes])


def numbered_dates(values: Floats, serial: bool) -> Moments | None:
    """Dates written like 20240301 or, if `serial`, as a spreadsheet's days from 1954 to 2119."""
    low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=-np.inf)
    if serial and 20_000 <= low <= high <= 80_000:
        return Moments("date", np.round(values * 86_400, 3), pd.Timestamp("1899-12-30"))
    if not 1800_00_00 < low <= high < 2200_00_00 or (values % 1 > 0).any():
        return None
    dates = pd.to_datetime([f"{value:.0f}" for value in values], format="%Y%m%d", errors="coerce")
    return from_dates(dates) if (dates.isna() == np.isnan(values)).all() else None


def from_dates(dates: pd.DatetimeIndex) -> Moments:
    base = dates.min()
    if pd.isna(base):
        return Moments("number", np.full(len(dates), np.nan))
    return Moments("date", np.array((dates - base) / pd.Timedelta(seconds=1), float), base)


def _read_dates(table: Table, column: str, labels: Labels, order: str | None) -> Moments:
    """The moments of `labels.levels`."""

    def refuse(bad: Any, message: str) -> None:
        table.refuse(labels.lookup(list(bad), False), column, message)

    texts = labels.levels
    refuse(
        [not _is_date(text) or bool(_ZONE_NAME.search(text)) for text in texts],
        "{cell} is not a date, as others in the column are. Write it like 2024-03-01 or "
        "2024-03-01 14:30",
    )
    zoned = np.array([bool(_OFFSET.search(text)) for text in texts])
    if zoned.any():
        refuse(~zoned, "{cell} has no time zone, as other dates have. Give all one, or none")
    numeric = [_NUMERIC_DATE.fullmatch(text) for text in texts]
    unclear = np.array([parts is not None and len(parts[1]) < 4 for parts in numeric])
    if unclear.any():
        refuse(
            [bool(_ISO_DATE.fullmatch(text)) for text in texts],
            "{cell} is written in another way than other dates. A spreadsheet may have swapped its "
            "day and month. Check it, and write all dates like 2024-03-01",
        )
    orders = [order] if order else DATE_ORDERS if unclear.any() else ["ymd"]
    readings = {
        each: _dates([_as_iso(*pair, each) for pair in zip(texts, numeric, strict=True)], zoned[0])
        for each in orders
    }
    best = min(readings, key=lambda each: readings[each].isna().sum())
    refuse(readings[best].isna(), "there is no such date as {cell}. Correct it")
    spans = {each: x.max() - x.min() for each, x in readings.items() if x.notna().all()}
    # Days that are read as years spread weeks over decades.
    if "ymd" in spans and spans["ymd"] > 10 * min(spans.values()):
        del spans["ymd"]
    best, *others = spans
    for other in others:
        refuse(
            readings[other] != readings[best],
            "the order of day, month and year in {cell} is not clear. Pass "
            + " or ".join(passing(date_order=each) for each in spans),
        )
    return replace(from_dates(readings[best]), date_order=best if unclear.any() else None)


def _as_iso(text: str, numeric: re.Match[str] | None, order: str) -> str:
    if week := _ISO_WEEK.fullmatch(text):
        with suppress(ValueError):
            return str(pd.Timestamp.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1)))
    if numeric is None:
        return text
    part = dict(zip("ymd" if len(numeric[1]) == 4 else order, numeric.group(1, 3, 4), strict=True))
    year, month, day = (int(part[letter]) for letter in "ymd")
    if len(part["y"]) == 2:
        year += 1900 if year > 68 else 2000  # as POSIX has it
    if year < 1000 or month > 12:  # pandas would swap the day and month
        return ""
    return f"{year}-{month:02}-{day:02} {numeric[5].lstrip('T ,_')}".rstrip()


def _dates(texts: list[str], zoned: bool) -> pd.DatetimeIndex:
    """Dates with one offset keep it. Several offsets become UTC."""
    utc = bool(zoned) and len({found[1] for found in map(_OFFSET.search, texts) if found}) > 1
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=utc)
        if dates.isna().any():  # the slow way, for months by name and for AM and PM
            dates = pd.to_datetime(texts, format="mixed", errors="coerce", utc=utc)
    return dates


def _duration(text: str) -> tuple[float, set[str | None]] | None:
    """The seconds, and the units in which they are written. None stands for h:mm."""
    if iso := _ISO_DURATION.fullmatch(text):
        text = "".join(filter(None, iso.groups()))
    found = _DURATION.fullmatch(text) if len(text) < 60 else None
    if not found:
        return None
    sign, amounts, *_, hours, minutes, seconds, fraction, half = found.groups()
    total, units = 0.0, set[str | None]()
    for amount, unit in _AMOUNT.findall(amounts):
        if (length := seconds_in(unit)) is None:
            return None
        total += float(amount.replace(",", ".")) * length
        units.add(time_unit(unit))
    # pandas writes minus an hour as -1 days +23:00:00, with the sign on the days alone.
    total, turn = (-total, 1 if amounts else -1) if sign else (total, 1)
    if hours:
        hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
        rest = float((fraction or "0").replace(",", ".")) * (1 if seconds else 60)
        total += turn * (3600 * hour + 60 * int(minutes) + int(seconds or 0) + rest)
        units.add(None)
    return (total, units) if units else None


def _read_durations(table: Table, column: str, labels: Labels) -> Moments:
    """The moments of `labels.levels`. Zero needs no unit."""
    found = [(0.0, set()) if text == "0" else _duration(text) for text in labels.levels]
    table.refuse(
        labels.lookup([one is None for one in found], False),
        column,
        "{cell} is not a clock time or a duration, as others in the column are. Write it like "
        "14:30 or 90 min",
    )
    seconds = np.array([one[0] for one in found if one])
    units = set().union(*(one[1] for one in found if one))
    unit = table.unit(column) or ""
    if units == {None} and (time_unit(unit) == "minutes" or re.match("m(m|in)?:s", unit, re.I)):
        short = np.array([text.count(":") == 1 for text in labels.levels])
        return Moments("duration", np.where(short, seconds / 60, seconds), unit="minutes")
    if units == {None} and 0 <= seconds.min() <= seconds.max() < 86_400:
        return Moments("clock", seconds)
    return Moments("duration", seconds, unit=units.pop() if len(units) == 1 else None)

"""From a table's dates, clock times and durations to the model's numbers."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from odecomp.arrays import Floats, Ints
from odecomp.data.clock import EACH_SUBJECT, Clock, seconds_in, time_unit
from odecomp.data.events.zero_starts import rests_until_dosed
from odecomp.data.files.frames import read_frame
from odecomp.data.files.moments import Moments, from_dates, numbered_dates, read_moments
from odecomp.data.files.names import loose
from odecomp.data.files.table import NUMBER, Table, passing
from odecomp.data.records.classic import gives_rate
from odecomp.data.records.layout import Layout
from odecomp.data.sorting import starts
from odecomp.errors import DataError
from odecomp.language.model import Model

_HOUR, _DAY = 3600.0, 86_400.0
#: Times written h:mm that begin before the first of these have elapsed since a start, and those
#: that begin at the second or later are times of day. Nobody starts work in between.
_ELAPSED, _MORNING = 3 * _HOUR, 6 * _HOUR


def read_time_column(table: Table, layout: Layout, fitted: Clock | None) -> tuple[Layout, Moments]:
    """The times. The layout comes back without a column of dates that they do not need."""
    layout, moments = _with_dates(table, layout, fitted)
    first = fitted and fitted.first_date
    if first and first.tz and moments.base and not moments.base.tz:
        dates = pd.to_timedelta(moments.values, "s") + moments.base
        moments = from_dates(_in_zone(dates, first.tz))
    return layout, moments


def _in_zone(dates: Any, zone: Any) -> Any:
    return dates.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")


def _with_dates(table: Table, layout: Layout, fitted: Clock | None) -> tuple[Layout, Moments]:
    """The time column, joined with the dates if it holds times of day."""
    column, date, options = layout.roles["time"], layout.roles.get("date"), layout.options
    order = options.date_order or (fitted and fitted.date_order) or None
    dated = re.search(r"\bdate", loose(column)) is not None or options.columns.get("date") == column
    moments = _moments(table, column, order, dated)
    if date is None:
        return layout, moments
    if moments.kind != "clock" and not options.columns.get("date"):
        return layout.without("date"), moments
    if moments.kind == "date":
        raise DataError("the times have dates already. Leave out 'date'", table.file, column=column)
    days = _moments(table, date, order, True)
    hours = moments.values * (_HOUR if moments.kind == "number" else 1)
    table.refuse(np.isnan(days.values) & ~np.isnan(hours), date, "the row has no date. Give it one")
    if days.kind != "date" or days.base is None:  # NONMEM allows the number of the day
        length = _DAY if days.kind == "number" else 1
        return layout, Moments("clock", days.values * length + hours)
    into_day = (days.base - days.base.normalize()).total_seconds()
    whole = np.floor((days.values + into_day) / _DAY) * _DAY
    return layout, replace(days, values=whole + hours, base=days.base.normalize())


def _moments(table: Table, column: str, order: str | None, dated: bool) -> Moments:
    moments = read_moments(table, column, order)
    return (moments.kind == "number" and numbered_dates(moments.values, dated)) or moments


@dataclass(frozen=True)
class Counting:
    """A table's times, and all that bears on what they count from."""

    model: Model
    table: Table
    layout: Layout
    moments: Moments
    subject: Ints
    #: The clock of the data, if the table is a regimen for a fitted model.
    fitted: Clock | None

    def times(self) -> tuple[Floats, Clock]:
        moments, options = self.moments, self.layout.options
        header = self.table.unit(self.layout.roles["time"])
        unit = self.fitted.unit if self.fitted and self.fitted.unit else options.time_unit
        if moments.kind == "number":
            return self._numbers(header, unit)
        unit = unit or self._usual_unit(header)
        if (length := seconds_in(unit)) is None or (self.fitted and not self.fitted.unit):
            raise self._error("the times of the data were plain numbers. Give numbers here too")
        origin, name = self._origin()
        zone = moments.base and moments.base.tz and _zone_name(moments.base.tz)
        clock = Clock(unit, name, zone or None, moments.date_order)
        return (moments.values - origin) / length, self.fitted or clock

    @property
    def _undated(self) -> bool:
        return self.moments.kind == "clock" and "date" not in self.layout.roles

    def _error(self, message: str) -> DataError:
        return DataError(message, self.table.file, column=self.layout.roles["time"])

    def _numbers(self, header: str | None, unit: str | None) -> tuple[Floats, Clock]:
        values, given = self.moments.values, self.layout.options.time_origin
        if (own := seconds_in(header)) and (wanted := seconds_in(unit)) and own != wanted:
            values = values * own / wanted
        clock = Clock(unit or header)
        if given == EACH_SUBJECT:
            values = values - self._firsts(values)
            clock = Clock(clock.unit or "time", EACH_SUBJECT)
        elif given is not None and _as_number(given) != 0 and not self.fitted:
            raise self._error(
                f"the times are numbers, so time_origin can be 0 or {EACH_SUBJECT!r}, not {given!r}"
            )
        return values, self.fitted or clock

    def _usual_unit(self, header: str | None) -> str:
        moments, roles = self.moments, self.layout.roles
        unit = time_unit(header) or moments.unit or ("days" if moments.kind == "date" else "hours")
        if unit == "days" and moments.kind == "date":
            cures = f"Pass {passing(time_unit='hours')} or {passing(time_unit='days')}"
            if "evid" in roles:
                self.table.refuse(
                    gives_rate(self.table.numbers(roles["evid"])),
                    roles["evid"],
                    f"the times are dates, so this infusion's rate needs a unit of time. {cures}",
                )
            # NONMEM would count in hours, and nothing shows which the dosing columns assume.
            for column in (roles[role] for role in ("ii", "dur", "rate") if role in roles):
                found = read_moments(self.table, column)
                if found.kind == "number" and not self.table.unit(column):
                    self.table.refuse(
                        found.values > 0,
                        column,
                        f"the times are dates, so {{cell}} needs a unit of time. {cures}",
                    )
        return unit

    def _firsts(self, values: Floats) -> Floats:
        first = np.full(self.subject.max() + 1, np.inf)
        np.minimum.at(first, self.subject, values)
        return first[self.subject]

    def _origin(self) -> tuple[Floats | float, str | None]:
        """The seconds at time 0, and the `Clock`'s name for them."""
        moments, given = self.moments, self.layout.options.time_origin
        if self._undated and given in (None, EACH_SUBJECT):
            self._check_midnight()
        if self.fitted is not None:
            dated = moments.kind == "date"
            if dated and not self.fitted.first_date and self.fitted.origin != EACH_SUBJECT:
                raise self._error("the data had no dates to count from. Give the times as numbers")
            if moments.kind == "clock" and self.fitted.first_date:
                raise self._error("the data had dates. Give dates with these times, or numbers")
            elapsed = moments.kind == "duration" or self.fitted.origin is None
            given = 0 if elapsed else self.fitted.origin
        if given == EACH_SUBJECT:
            return self._firsts(moments.values), EACH_SUBJECT
        if given is not None:
            return self._given_origin(given)
        first = float(moments.values.min())
        if moments.kind == "duration" or (self._undated and first < _ELAPSED):
            return 0.0, None
        self._check_start(first)
        return first, self._name(first)

    def _name(self, seconds: float) -> str:
        moment = (self.moments.base or pd.Timestamp(0)) + pd.Timedelta(round(seconds * 1e6), "us")
        if self.moments.base:
            return moment.isoformat()
        return f"day {seconds // _DAY:.0f}, " * ("date" in self.layout.roles) + str(moment.time())

    def _given_origin(self, given: Any) -> tuple[float, str | None]:
        moments, base = self.moments, self.moments.base
        if _as_number(given) == 0 and base is None:
            return 0.0, None
        try:
            order = self.layout.options.date_order or moments.date_order
            spelt = re.sub(r"day (\S+),", r"\1 days", given) if isinstance(given, str) else given
            origin = read_moments(read_frame({"time_origin": [spelt]}), "time_origin", order)
        except DataError:
            origin = Moments("number", np.empty(0))
        if base is None and origin.kind in ("clock", "duration"):
            return origin.values[0], self._name(origin.values[0])
        if base is None or origin.base is None:
            example = "'2024-03-01'" if base else "'08:00'"
            raise self._error(f"time_origin must be like {example}, or {EACH_SUBJECT!r}: {given!r}")
        start = origin.base
        if not (base.tz and start.tz):
            start = _in_zone(start.tz_localize(None), base.tz)
        seconds = (start - base).total_seconds()
        return seconds, self._name(seconds)

    def _check_start(self, first: float) -> None:
        """Where the model starts at a written time, a guess at the origin would move that start."""
        model, values = self.model, self.moments.values
        if model.start is None or ("amt" in self.layout.roles and rests_until_dosed(model)):
            return
        column, name = self.layout.roles["time"], self._name(first).removesuffix("T00:00:00")
        if self._undated and first < _MORNING:
            self.table.refuse(
                values == first,
                column,
                "{cell} may be a time of day, or the time since the start. Pass "
                f"{passing(time_origin=name)} or {passing(time_origin=0)}",
            )
        if self.moments.kind == "date" and model.start != 0:
            raise self._error(
                f"dates count from 0, but the model starts at {model.start:.15g}. Write its "
                "initial values for time 0"
            )
        firsts = self._firsts(values)
        self.table.refuse(
            (values == firsts) & (firsts > first),
            column,
            "the subject begins at {cell}, later than others, so it is not clear when its initial "
            f"values hold. To count from each subject's first row, pass "
            f"{passing(time_origin=EACH_SUBJECT)}. To count from one moment, pass "
            f"{passing(time_origin=name)}",
        )

    def _check_midnight(self) -> None:
        """A time of day that goes back may have passed midnight, or noon on a 12-hour clock."""
        values, roles = self.moments.values, self.layout.roles
        if values.min() < _HOUR and values.max() < _DAY / 2:
            return
        keys = [self.table.labels(roles[r]).codes for r in ("occasion", "dvid") if r in roles]
        order = np.lexsort((*keys, self.subject))
        back = ~starts(*(key[order] for key in (*keys, self.subject)))
        back[1:] &= np.diff(values[order]) < 0
        if back.any():
            origin = 0 if values.min() < _ELAPSED else self._name(values.min())
            self.table.fail(
                order[back],
                roles["time"],
                "the clock goes back to {cell}. If that is on a later day, add a column `date`. If "
                f"the rows are only out of order, pass {passing(time_origin=origin)}",
            )


def _as_number(given: Any) -> float | None:
    return float(str(given).replace(",", ".")) if NUMBER.fullmatch(str(given)) else None


def _zone_name(zone: Any) -> str | None:
    """A zone with summer time has a name. A plain offset is part of the origin."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def in_time_units(table: Table, column: str, clock: Clock, per: bool = False) -> Floats:
    """A column of lengths of time, or of rates if `per`, in the unit of the times."""
    moments, unit = read_moments(table, column), table.unit(column) or ""
    wanted = seconds_in(clock.unit)
    if moments.kind == "number":
        own = seconds_in(unit.rpartition("/")[2] if per else unit)
        if not own or not wanted or own == wanted:
            return moments.values
        scaled = moments.values * wanted / own if per else moments.values * own / wanted
        return np.where(moments.values > 0, scaled, moments.values)  # a negative rate is a code
    if per or moments.kind == "date":
        return table.numbers(column)
    if wanted is None:
        raise DataError(
            f"the column holds durations, but the times have no unit. Give one, as in "
            f"{passing(time_unit='hours')}",
            table.file,
            column=column,
        )
    return moments.values / wanted


def check_late_start(model: Model, table: Table, layout: Layout, time: Floats, dosed: bool) -> None:
    """Refuse times, such as years, that plainly do not count from the model's written start."""
    if model.start is None or layout.options.time_origin is not None:
        return
    first, span = time.min(), np.ptp(time)
    # A calendar's numbers are large. Anything else must be much further from the start.
    times_the_span = 3 if first >= 1000 and model.start == 0 else 20
    if 0 < times_the_span * span < first - model.start and not (dosed and rests_until_dosed(model)):
        state = next(iter(model.initial))
        table.fail(
            np.array([time.argmin()]),
            layout.roles["time"],
            f"the times begin at {{cell}}, long after the model's start at {model.start:.15g}. If "
            f"the initial values hold at the first row, write them like `{state}({first:.15g})`. "
            f"If they do hold at {model.start:.15g}, pass {passing(time_origin=0)}",
        )

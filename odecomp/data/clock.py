"""What a table's times count, and from when."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from odecomp.arrays import Floats

_DAY = 86_400.0
#: Each unit's length in seconds, and its other spellings.
_UNITS = {
    "milliseconds": (1e-3, "ms msec millisecond"),
    "seconds": (1.0, "s sec secs second"),
    "minutes": (60.0, "m min mins minute"),
    "hours": (3600.0, "h hr hrs hour"),
    "days": (_DAY, "d day"),
    "weeks": (7 * _DAY, "w wk wks week"),
    "months": (365.25 / 12 * _DAY, "mo month"),
    "years": (365.25 * _DAY, "y yr yrs year"),
}
UNIT_NAMES = tuple(_UNITS)
_BY_SPELLING = {
    word: name for name, (_, others) in _UNITS.items() for word in (name, *others.split())
}

#: The `origin` of times that count from each subject's own first row.
EACH_SUBJECT = "id"


def time_unit(text: str | None) -> str | None:
    """The full name of a unit of time, or None if the text spells none."""
    return _BY_SPELLING.get((text or "").strip().rstrip(".").lower())


def seconds_in(unit: str | None) -> float | None:
    name = time_unit(unit)
    return _UNITS[name][0] if name else None


@dataclass(frozen=True)
class Clock:
    #: As the table spells it, if it has one.
    unit: str | None = None
    #: The date at time 0 in ISO form, a time of day such as 08:00:00, or `EACH_SUBJECT`. None
    #: where the table gave elapsed times.
    origin: str | None = None
    zone: str | None = None
    #: How the table wrote dates whose order is not plain: "dmy", "mdy" or "ymd".
    date_order: str | None = None

    @property
    def first_date(self) -> pd.Timestamp | None:
        if self.origin is None or not self.origin[:4].isdecimal():
            return None
        date = pd.Timestamp(self.origin)
        return date.tz_convert(self.zone) if self.zone else date

    @property
    def counting(self) -> str | None:
        """Words such as "days since 2024-03-01", or the unit alone."""
        if self.origin is None:
            return self.unit
        if self.origin == EACH_SUBJECT:
            return f"{self.unit} since each subject's first row"
        return f"{self.unit} since {self.origin.replace('T', ' ').removesuffix(' 00:00:00')}"

    def labelled(self, time: Floats) -> dict[str, Floats | pd.DatetimeIndex]:
        """The columns by which a result gives these times: `time`, and `date` if there are any."""
        first, length = self.first_date, seconds_in(self.unit)
        if first is None or length is None:
            return {"time": time}
        microseconds = np.round(time * length * 1e6)
        microseconds[np.abs(microseconds) > 2.0**62] = np.nan  # beyond any calendar
        return {"time": time, "date": pd.TimedeltaIndex(microseconds.astype("m8[us]")) + first}

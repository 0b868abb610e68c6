"""The checked data: flat arrays for all subjects together, so that cost is linear in rows.

A *segment* is a stretch of one subject's time that begins at the start, at a reset, or where the
clock starts again. Segments are numbered through all subjects. Rows and doses are sorted by
(segment, time, order), where `order` breaks ties at one time: a row sees the doses of lower order.
At each time the dose records count 1, 3, 5, ... and the rows around them 0, 2, 4, ...
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.clock import Clock
from odecomp.data.sorting import pair, soonest, sort_ties, starts
from odecomp.language.model import Modifier

#: The order of an additional or lagged dose. As in NONMEM, every row at its time sees it.
EARLY = -1
#: The order of what happens after every row and dose at its time.
LATE = 2**30
#: The values of `Doses.rate` that take a modifier from the model.
MODELLED: dict[Modifier, int] = {"rate": -1, "duration": -2}

Record = TypeVar("Record", bound=Any)


def take(record: Record, chosen: Ints | Bools, **changes: Any) -> Record:
    """The chosen entries of a record of parallel arrays."""
    index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
    names = (part.name for part in fields(record) if part.name not in changes)
    return replace(
        record, **{name: getattr(record, name).take(index, axis=0) for name in names}, **changes
    )


@dataclass(frozen=True)
class Segments:
    subject: Ints
    start: Floats
    #: The time of the last row or dose record, and no less than `start`.
    end: Floats


@dataclass(frozen=True)
class Rows:
    """Moments at which curves are read. A row may precede its segment's first dose."""

    segment: Ints
    time: Floats
    order: Ints
    #: (row, input), in the order of `model.inputs`.
    inputs: Floats
    #: The row's number in the user's table, as `DataError` counts.
    source: Ints


@dataclass(frozen=True)
class Observed(Rows):
    """One entry for each measurement that is not missing."""

    #: Index into `model.observations`.
    observation: Ints
    value: Floats
    #: 1 if the truth is below `value`, -1 if above, else 0.
    censored: Ints


@dataclass(frozen=True)
class Doses(Rows):
    """One entry for each dose, with `ADDL` written out. `inputs` are those of its record."""

    state: Ints
    amount: Floats
    #: 0 for a bolus; -1 and -2 take the rate or the duration from the model.
    rate: Floats
    #: NONMEM's `SS`: 0, 1 or 2.
    steady: Ints
    interval: Floats
    #: Above 0 where the table gives an infusion's length. The rate is then -2.
    duration: Floats


def cancellations(doses: Doses) -> np.ndarray:
    """The (time, order) of the next `SS` 1 record, which cancels what is pending of each dose."""
    following = np.append(soonest(doses.steady == 1)[1:], len(doses.time))[: len(doses.time)]
    within = np.append(doses.segment, -1)[following] == doses.segment
    return np.where(within, np.append(pair(doses.time, doses.order), 0)[following], np.inf)


@dataclass(frozen=True)
class InputPieces:
    """From `time` to the segment's next piece, the inputs are value + slope * (t - time).

    Each segment has a piece at its start, and others only where some input jumps or kinks. The
    record that opens a segment or a steady state gets a piece of no length if its own inputs
    differ from those that follow it, as they do under `next`.
    """

    segment: Ints
    time: Floats
    value: Floats
    slope: Floats
    order: Ints

    def changes(self, inputs: Bools | slice) -> Bools:
        """Which pieces open a segment, or do not continue the line of one of these inputs."""
        value, slope = self.value[:, inputs], self.slope[:, inputs]
        rise = slope[:-1] * np.diff(self.time)[:, None]
        jumps = np.abs(value[:-1] + rise - value[1:]) > 1e-13 * (np.abs(value[1:]) + np.abs(rise))
        changed = starts(self.segment)
        changed[1:] |= (jumps | (slope[1:] != slope[:-1])).any(axis=1)
        return changed

    def locate(self, segment: Ints, time: Floats) -> Ints:
        """The piece in force at each moment."""
        # Complex numbers sort by real and then imaginary part, which is the order of the pieces.
        keys = self.segment + 1j * self.time
        first = np.searchsorted(self.segment, segment)
        return np.maximum(np.searchsorted(keys, segment + 1j * time, "right") - 1, first)

    def at(self, segment: Ints, time: Floats) -> Floats:
        """The inputs at each moment, as (moment, input)."""
        piece = self.locate(segment, time)
        return self.value[piece] + self.slope[piece] * (time - self.time[piece])[:, None]


@dataclass(frozen=True)
class Cells:
    """The cleaned columns in the user's row order, from which `Dataset.table` is made."""

    columns: Mapping[str, np.ndarray]
    #: The labels that a column's entries stand for, if it holds codes.
    levels: Mapping[str, np.ndarray]
    #: The rows by (segment, time, order); for each of them its subject and its rank in that order.
    index: Ints
    subject: Ints
    rank: Ints
    #: (subject, observation): the cells that were left empty.
    missing: Ints

    def frame(self) -> pd.DataFrame:
        """Rows that tie are sorted by content, so that the user's order leaves no trace."""
        columns = dict(self.columns)
        columns |= {name: levels[columns[name]] for name, levels in self.levels.items()}
        keys = (
            pd.factorize(column, sort=True)[0] if column.dtype == object else column
            for column in columns.values()
        )
        index = sort_ties(self.index, self.rank, keys)
        return pd.DataFrame({name: column[index] for name, column in columns.items()})


@dataclass(frozen=True)
class Account:
    """How the user's table was read, in a form that JSON can hold."""

    sheet: str | None = None
    #: What each column that was used means, in words.
    roles: dict[str, str] = field(default_factory=dict)
    #: By observation.
    units: dict[str, str] = field(default_factory=dict)
    #: The columns of numbers that were not used.
    unused: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Dataset:
    #: The subjects' labels as the user wrote them, or None for one series with no id column.
    ids: tuple[object, ...] | None
    segments: Segments
    #: In a design, the measurements that the table plans. Their values are NaN.
    observed: Observed
    #: For a design (`read_design`): one entry for each row of the user's table. Else empty.
    #: `argsort(source)` restores the user's order.
    requested: Rows
    doses: Doses
    pieces: InputPieces
    #: For each observation's name, the cells that were left empty.
    missing: Mapping[str, int]
    cells: Cells
    file: str | None
    #: Whether the table has dose records. That holds for its placebo subjects too.
    dosed: bool = False
    clock: Clock = field(default_factory=Clock)
    account: Account = field(default_factory=Account)
    #: For each column that `vary … by` names, the labels for which its input's codes stand.
    occasions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The columns that were used, cleaned and sorted. As `Cleaned`, it gives this dataset."""
        return self.cells.frame()

    @property
    def subjects(self) -> int:
        return 1 if self.ids is None else len(self.ids)

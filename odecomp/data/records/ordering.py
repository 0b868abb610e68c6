"""Segments, and the order of the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.dataset import Segments
from odecomp.data.events.zero_starts import rests_until_dosed
from odecomp.data.files.table import Table
from odecomp.data.records.dosing import Dosing
from odecomp.data.sorting import ends, latest, numbered, soonest, stable_order, starts
from odecomp.language.model import Model


@dataclass(frozen=True)
class Ordering:
    """The table's rows, sorted by (segment, time, order)."""

    #: Each one's position in the table.
    index: Ints
    subject: Ints
    segment: Ints
    time: Floats
    order: Ints
    #: Counts up wherever the segment, time or order changes.
    rank: Ints
    #: Where a subject begins, or an occasion with a clock of its own.
    begins: Bools

    @cached_property
    def _unmoved(self) -> bool:
        return _is_identity(self.index)

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """A column of the table in this order. Most tables are in order, and need no copy."""
        return values if self._unmoved else values[self.index]


def _is_identity(index: Ints) -> bool:
    return bool((index[1:] > index[:-1]).all())


def order_rows(
    table: Table, subject: Ints, restarts: Ints | None, time: Floats, dosing: Dosing | None
) -> Ordering:
    course = subject
    if restarts is not None:
        course = np.unique(subject * (restarts.max() + 1) + restarts, return_inverse=True)[1]
    resets = dosing is not None and dosing.resets.any()
    index = stable_order(
        _clock_runs(table, course, time, dosing) if dosing and resets else course, time
    )
    if not _is_identity(index):
        subject, time = subject[index], time[index]
    begins = starts(subject if restarts is None else course[index])
    opens = begins | dosing.resets[index] if dosing and resets else begins
    segment = numbered(opens)
    new = opens | starts(time)
    order = np.zeros(len(time), np.int64)
    if dosing is not None:
        marks = (dosing.doses | dosing.resets)[index]
        order[marks] = 1
        # Only rows that share their time need counting.
        tied = np.flatnonzero(~(new & ends(new)))
        before = np.cumsum(marks[tied], dtype=np.int64) - marks[tied]
        order[tied] += 2 * (before - before[latest(new[tied])])
        new |= starts(order)
    return Ordering(index, subject, segment, time, order, numbered(new), begins)


def _clock_runs(table: Table, subject: Ints, time: Floats, dosing: Dosing) -> Ints:
    """Number the stretches of rows within which time alone decides the order.

    A reset cuts its subject's rows where it stands if they are in order, or if it repeats the
    time of the subject's first record. In a table that was shuffled it takes its place by time.
    """
    index = np.argsort(subject, kind="stable")
    subject, time, resets = subject[index], time[index], dosing.resets[index]
    marks = resets | dosing.doses[index]
    new = starts(subject)
    first = np.flatnonzero(new)
    # A reset may set the clock back, but not with all of the subject's samples above it.
    sampled = np.append(subject, -1)[soonest(~marks)] == subject
    backwards = ~new & ~(resets & sampled) & (np.diff(time, prepend=time[0]) < 0)
    earliest = np.minimum.reduceat(np.where(marks, time, np.inf), first)[subject]
    opening = marks & (time == earliest)
    repeats = np.append(-1, latest(opening)[:-1]) >= first[subject]
    bare = ~dosing.doses[index] & (time == np.minimum.reduceat(time, first)[subject])
    restarts = resets & opening & (repeats | bare) & ~new
    positional = ~np.logical_or.reduceat(backwards, first) | np.logical_or.reduceat(restarts, first)
    cuts = new | (resets & positional[subject])
    opener = latest(cuts)
    early: Bools = resets[opener] & positional[subject] & (time < time[opener])
    if early.any():
        table.fail(
            index[early],
            None,
            "the row follows a reset (EVID 3 or 4) that sets the clock back, but its time is "
            "earlier than the reset's. Put each occasion's rows after its reset",
        )
    runs = np.empty_like(index)
    runs[index] = np.cumsum(cuts)
    return runs


def find_segments(
    model: Model, table: Table, column: str, rows: Ordering, dosing: Dosing | None
) -> Segments:
    opens = starts(rows.segment)
    subject, start, end = rows.subject[opens], rows.time[opens], rows.time[ends(opens)]
    if model.start is None:
        return Segments(subject, start, end)
    written = rows.begins[opens]
    early = rows.time < model.start
    if dosing is not None:
        written &= ~dosing.resets[rows.index[opens]]
        # A sample just before the first dose is harmless if nothing moves until that dose.
        if early.any() and dosing.doses.any() and rests_until_dosed(model):
            early &= dosing.doses[rows.index]
    early &= written[rows.segment]
    if early.any():
        table.fail(
            rows.index[early],
            column,
            f"the time {{cell}} is before the model's start at {model.start:.15g}. Write the "
            "initial values for an earlier time, or remove the row",
        )
    return Segments(subject, np.where(written, np.minimum(start, model.start), start), end)

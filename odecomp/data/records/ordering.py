"""Subjects, segments and the order of the rows."""

import re
from dataclasses import dataclass

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.dataset import Segments
from odecomp.data.events.zero_starts import rests_until_dosed
from odecomp.data.files.table import Table
from odecomp.data.records.dosing import Dosing
from odecomp.data.sorting import ends, latest, soonest, stable_order, starts
from odecomp.language.model import Model

# pandas writes the ids of a column of floats as 1.0, 2.0, ...
_PLAIN_INTEGER = re.compile(r"(?:0|-?[1-9][0-9]{0,17})(?:\.0)?")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_DIGITS = re.compile(r"[0-9]+")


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


def read_subjects(table: Table) -> tuple[np.ndarray | None, Ints]:
    """The sorted labels, and each row's index into them."""
    column = table.id_column
    if column is None:
        return None, np.zeros(len(table), np.int64)
    cells = table.cells(column)
    if cells.dtype.kind in "iu" or (cells.dtype.kind == "f" and np.isfinite(cells).all()):
        labels, subject = np.unique(cells, return_inverse=True)
        whole = (np.abs(labels) < 1e18).all() and (labels % 1 == 0).all()
        return labels.astype(np.int64) if whole else labels, subject
    texts = table.labels(column)
    table.refuse(texts.codes < 0, column, "the row has no id. Give the id on every row")
    if all(map(_PLAIN_INTEGER.fullmatch, texts.levels)):
        numbers = [int(level.removesuffix(".0")) for level in texts.levels]
        labels, subject = np.unique(numbers, return_inverse=True)
        return labels, subject[texts.codes]
    _check_labels(table, column)
    labels = np.array(texts.levels, object)
    keys = [(_DIGITS.sub(lambda m: m[0].zfill(20), text), text) for text in texts.levels]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))  # S2 before S10
    return labels[order], np.argsort(order)[texts.codes]


def _check_labels(table: Table, column: str) -> None:
    """Refuse rows that only look like another subject's."""
    texts = table.labels(column)
    last = texts.codes == texts.codes[-1]
    if len(table) > 1 and last.sum() == 1 and texts.levels[texts.codes[-1]].lower() in _TOTALS:
        table.refuse(last, column, "the row {cell} seems to sum up the others. Remove it")
    marked = [level.startswith("#") for level in texts.levels]
    if not all(marked):
        message = "the row may be commented out, or belong to a subject {cell}. Remove it or its #"
        table.refuse(texts.lookup(marked, False), column, message)


def order_rows(table: Table, subject: Ints, time: Floats, dosing: Dosing | None) -> Ordering:
    index = stable_order(subject, time)
    if dosing is not None and dosing.resets.any():
        index = stable_order(_clock_runs(table, subject, time, dosing), time)
    subject, time = subject[index], time[index]
    opens = starts(subject) if dosing is None else starts(subject) | dosing.resets[index]
    segment = np.cumsum(opens) - 1
    new = starts(segment, time)
    order = np.zeros(len(time), np.int64)
    if dosing is not None:
        marks = (dosing.doses | dosing.resets)[index]
        order[marks] = 1
        # Only rows that share their time need counting.
        tied = np.flatnonzero(~(new & ends(new)))
        before = np.cumsum(marks[tied], dtype=np.int64) - marks[tied]
        order[tied] += 2 * (before - before[latest(new[tied])])
        new |= starts(order)
    return Ordering(index, subject, segment, time, order, np.cumsum(new) - 1)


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
    written = starts(subject)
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

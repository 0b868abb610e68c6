"""Clocks that start again within one id: another occasion, or in truth another subject.

Rows may come in any order, so a time that goes back proves nothing. The rows are cut into groups,
by a column or by the file's ascending runs, and two groups that each hold a whole course over
the same stretch of time are the evidence.
"""

import re
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
from scipy.special import gammaln

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.dataset import take
from odecomp.data.events.formulas import deciding_inputs
from odecomp.data.files.names import loose
from odecomp.data.files.table import Table, distinct, passing, plain_numbers
from odecomp.data.records.dosing import Dosing
from odecomp.data.records.layout import Layout
from odecomp.data.records.measurements import Measurements
from odecomp.data.sorting import starts
from odecomp.language.model import Model, Prior

#: Columns are examined on this many rows at most, those of the most suspect subjects.
_EXAMINED = 200_000
#: Rows that a shuffle would leave so well ordered less often than this were not shuffled.
_CHANCE = 1e-4
_REPLICATES = ("rep", "repl", "replicate", "replicates", "duplicate", "aliquot", "repeat")
_SERIES = re.compile(r"(run|exp|expt|experiment|series|trial)[\W_]*(id|no|nr|number)?\W*")


@dataclass(frozen=True)
class Course:
    """What each row of the table holds, in the table's order."""

    subject: Ints
    time: Floats
    dose: Bools
    reset: Bools
    #: A bit for each observation that the row measures.
    outputs: Ints
    position: Ints


def course_of(
    subject: Ints, time: Floats, dosing: Dosing | None, measured: Measurements, design: bool
) -> Course:
    none = np.zeros(len(time), bool)
    dose, reset = (none, none) if dosing is None else (dosing.doses, dosing.resets)
    names = [one.name for one in measured.series.values()]
    outputs = np.zeros(len(time), np.int64) if names else (~dose).astype(np.int64)
    for name, present in zip(names, measured.present(design), strict=True):
        np.bitwise_or(outputs, 1 << names.index(name) % 63, out=outputs, where=present)
    return Course(subject, time, dose, reset, outputs, np.arange(len(time)))


def find_restarts(
    model: Model, table: Table, layout: Layout, rows: Course, design: bool
) -> Ints | None:
    """How often the subject's clock has started again by each row, or None if none does.

    Only a column of occasions can say so. Other signs of a restart are refused.
    """
    restarts = _by_occasion(table, layout, rows) if "occasion" in layout.roles else None
    if restarts is not None:
        rows = replace(rows, subject=rows.subject * (restarts.max() + 1) + restarts)
    if rows.reset.any():  # those say where the clock starts again
        rows = take(rows, ~np.isin(rows.subject, rows.subject[rows.reset]))
    _check_unmarked(model, table, layout, rows, design)
    return restarts


@dataclass(frozen=True)
class _Groups:
    label: Ints
    subject: Ints
    first: Floats
    last: Floats
    #: Infinite if there is no dose.
    first_dose: Floats
    outputs: Ints
    size: Ints
    #: The sum of the times, which tells one schedule from another.
    total: Floats
    #: The positions of its first and last row.
    top: Ints
    bottom: Ints

    @property
    def dosed(self) -> Bools:
        return np.isfinite(self.first_dose)

    def neighbours(self, key: np.ndarray) -> tuple["_Groups", "_Groups"]:
        """Each group that another of its subject follows in the order of `key`, and that other."""
        order = np.lexsort((self.top, key, self.subject))
        follows = np.flatnonzero(~starts(self.subject[order]))
        return take(self, order[follows - 1]), take(self, order[follows])


def _grouped(rows: Course, label: Ints) -> tuple[_Groups, Ints]:
    """The groups of one subject and label, and each row's."""
    key = rows.subject * (label.max() + 2) + (label + 1)
    if key.max() < 4 * len(key):  # counting takes a fifth of the time of sorting
        member = (np.cumsum(np.bincount(key) > 0) - 1)[key]
    else:
        member = np.unique(key, return_inverse=True)[1]
    top = np.full(member.max() + 1, len(key))
    np.minimum.at(top, member, np.arange(len(key)))

    def reduced(how: np.ufunc, values: np.ndarray) -> np.ndarray:
        result = values[top]
        how.at(result, member, values)
        return result

    groups = _Groups(
        label[top],
        rows.subject[top],
        reduced(np.minimum, rows.time),
        reduced(np.maximum, rows.time),
        reduced(np.minimum, np.where(rows.dose, rows.time, np.inf)),
        reduced(np.bitwise_or, rows.outputs),
        np.bincount(member),
        np.bincount(member, rows.time).astype(float),
        rows.position[top],
        reduced(np.maximum, rows.position),
    )
    return groups, member


def _goes_back(a: _Groups, b: _Groups) -> Bools:
    """Whether b begins early in a. A trough sample that is a little late does not count."""
    return (b.first < (a.first + a.last) / 2) | _dosed_together(a, b)


def _dosed_together(a: _Groups, b: _Groups) -> Bools:
    return a.dosed & (a.first_dose == b.first_dose)


def _rivals(a: _Groups, b: _Groups, dosed: bool) -> Bools:
    """Whether both are courses of one observation, over the same stretch of time."""
    whole = a.dosed & b.dosed if dosed else (a.last > a.first) & (b.last > b.first)
    overlap = (_goes_back(a, b) & (a.first < b.last)) | _dosed_together(a, b)
    return whole & overlap & ((a.outputs & b.outputs) != 0)


def _in_blocks(groups: _Groups) -> bool:
    """Whether each group's rows end before those of its subject's next group begin."""
    a, b = groups.neighbours(groups.top)
    return bool((a.bottom < b.top).all())


def _is_plain(rows: Course) -> bool:
    """Whether each subject's rows stand together, in order, with nothing done twice at a time."""
    new = starts(rows.subject)
    if not len(new) or np.count_nonzero(new) > rows.subject.max() + 1:
        return not len(new)
    within, time = ~new[1:], rows.time
    if (within & (time[1:] < time[:-1])).any() or np.bincount(rows.subject[new]).max() > 1:
        return False
    if not (within & (time[1:] == time[:-1])).any():
        return True
    marked = rows.dose if rows.dose.any() else rows.outputs != 0
    return bool(starts(rows.subject[marked], time[marked]).all())


def _by_occasion(table: Table, layout: Layout, rows: Course) -> Ints | None:
    if _is_plain(rows):
        return None
    column = layout.roles["occasion"]
    labels = table.labels(column)
    numbers = plain_numbers(np.array(labels.levels, object))
    groups, member = _grouped(rows, labels.codes)
    named = take(groups, groups.label >= 0)
    numbered = not np.isnan(numbers).any()
    a, b = named.neighbours(numbers[named.label] if numbered else named.top)
    sampled = (a.outputs != 0) & (b.outputs != 0)
    back = _dosed_together(a, b) | (sampled & _goes_back(a, b) & (numbered | (a.first < b.last)))
    if not back.any():
        return None
    together = _dosed_together(a, b) | (~a.dosed & ~b.dosed & (a.first == b.first))
    in_turn = _in_blocks(named) and (back & (a.top < b.top)).any()
    if not ((back & together).any() or in_turn or layout.options.columns.get("occasion")):
        # Labels that come round again, as morning and evening do, on a clock that runs on.
        order = np.argsort(rows.subject, kind="stable")
        if (starts(rows.subject[order])[1:] | (np.diff(rows.time[order]) >= 0)).all():
            return None
        table.fail(
            b.top[back],
            column,
            "the occasion {cell} overlaps another in time. If each has a clock of its own, pass "
            f"{passing(occasion=column)}. If the clock runs on, pass {passing(occasion=None)}",
        )
    table.refuse(
        (labels.codes < 0) & np.isin(rows.subject, b.subject[back]),
        column,
        "the clock starts again with each occasion, but the row has none. Give it on every row",
    )
    # The pairs are in order, so the count runs on within each subject.
    counted = np.cumsum(back)
    counted -= np.maximum.accumulate(np.where(starts(b.subject), counted - back, 0))
    by_group = np.zeros(len(groups.top), np.int64)
    by_group[member[b.top]] = counted
    return by_group[member]


def _check_unmarked(model: Model, table: Table, layout: Layout, rows: Course, design: bool) -> None:
    """Refuse courses that would be merged. `rows.subject` counts each known restart as another."""
    options, has_id = layout.options, "id" in layout.roles
    dosed = bool(rows.dose.any())
    if options.columns.get("occasion", "") is None or (not has_id and "id" in options.columns):
        return
    if not len(rows.time) or not (dosed or (not design and _pooling_matters(model))):
        return
    if not has_id:
        _check_named_series(table, layout, rows)
    if _is_plain(rows):
        return
    driving = {model.inputs[name].column for name in deciding_inputs(model)}
    columns = [c for c in layout.spare(table) if dosed or loose(c) not in _REPLICATES]
    columns += [column for name, column in layout.inputs.items() if name in driving]
    new = starts(rows.subject)
    new[1:] |= rows.time[1:] < rows.time[:-1]
    if columns and len((suspects := _suspects(rows, new, dosed)).time):
        found = [(_split_by(table, column, suspects, dosed), column) for column in columns]
        if found := [(split, column) for split, column in found if split is not None]:
            # Covariates tell subjects apart too, but less well than their labels.
            split, column = max(found, key=lambda pair: (len(pair[0]), _is_label(table, pair[1])))
            _refuse_column(table, layout, column, split)
    if (dosed or has_id) and len(again := _runs_again(rows, new, dosed)):
        table.fail(
            again,
            layout.roles["time"],
            "the time goes back to {cell}, and a second course begins. If it is another subject's, "
            "give it an id of its own. If it is another occasion, number the occasions in a column "
            f"OCC. If all these rows are one course, pass {passing(occasion=None)}",
        )


def _check_named_series(table: Table, layout: Layout, rows: Course) -> None:
    """A column called `run` or the like needs no other evidence than a series under each label."""
    for column in layout.spare(table):
        if _SERIES.fullmatch(loose(column)):
            groups, _ = _grouped(rows, table.labels(column).codes[rows.position])
            series = groups.top[(groups.last > groups.first) & (groups.label >= 0)]
            if len(series) > 1:
                _refuse_column(table, layout, column, np.sort(series)[1:])


def _pooling_matters(model: Model) -> bool:
    """Whether two subjects without doses could have different curves."""
    exact = [value for value in model.initial.values() if not isinstance(value, Prior)]
    return bool(model.blocks or deciding_inputs(model) or len(exact) < len(model.states))


def _is_scattered(new: Bools) -> bool:
    """Whether the ascending runs are too short to be courses."""
    return bool(2 * np.count_nonzero(new) > len(new))


def _suspects(rows: Course, new: Bools, dosed: bool) -> Course:
    """The rows of subjects that repeat a moment, and of those that are not one ascending run."""
    subjects = rows.subject.max() + 1
    marked = np.flatnonzero(rows.dose if dosed else rows.outputs != 0)
    owner = rows.subject[marked]
    repeats = np.bincount(owner[~starts(owner, rows.time[marked])], minlength=subjects)
    suspect = np.bincount(owner, minlength=subjects) > (1 if _is_scattered(new) else 0)
    if not suspect.any():
        return take(rows, marked[:0])
    suspect &= (repeats > 0) | (np.bincount(rows.subject[new], minlength=subjects) > 1)
    order = np.flatnonzero(suspect)[np.argsort(repeats[suspect] == 0, kind="stable")]
    sizes = np.bincount(rows.subject, minlength=subjects)[order]
    suspect[order[np.cumsum(sizes) - sizes >= _EXAMINED]] = False
    return take(rows, np.flatnonzero(suspect[rows.subject])[:_EXAMINED])


def _split_by(table: Table, column: str, rows: Course, dosed: bool) -> Ints | None:
    """The first rows of the second and later courses that the column tells apart, if it does."""
    cells = table.cells(column)
    if cells.ndim != 1:
        return None
    groups, member = _grouped(rows, distinct(cells[rows.position])[0])
    if 2 * groups.size[groups.last > groups.first].sum() < len(member):
        return None  # a measurement of some other kind
    if _in_blocks(groups):
        a, b = groups.neighbours(groups.top)
        found = _rivals(a, b, dosed)
        ascending = (starts(member)[1:] | (np.diff(rows.time) >= 0)).all()
        if ascending and loose(column) not in _REPLICATES:  # one of the two may be a placebo
            found |= _rivals(a, b, dosed=False)
        if found.any():
            return b.top[found]
    groups = take(groups, groups.label >= 0)
    a, b = groups.neighbours(groups.first_dose if dosed else groups.first)
    found = _rivals(a, b, dosed)
    if dosed:
        found &= _dosed_together(a, b)
    elif not _explains_repeats(rows, member):
        alike = (a.size == b.size) & (a.first == b.first) & np.isclose(a.total, b.total, 1e-12, 0)
        found &= alike.all()
    return b.top[found] if found.any() else None


def _explains_repeats(rows: Course, member: Ints) -> bool:
    """Whether some times are measured repeatedly, but none within one group."""

    def repeats(owner: Ints) -> int:
        keys = [key[rows.outputs != 0] for key in (rows.outputs, rows.time, owner)]
        order = np.lexsort(keys)
        return int((~starts(*(key[order] for key in keys))).sum())

    return repeats(rows.subject) > 0 and repeats(member) == 0


def _is_label(table: Table, column: str) -> bool:
    return not (plain_numbers(table.cells(column)[:100]) % 1 > 0).any()


def _refuse_column(table: Table, layout: Layout, column: str, split: Ints) -> NoReturn:
    if (known := layout.roles.get("id")) is None:
        cures = (
            f"If it names the subjects or experiments, pass {passing(id=column)}. If all rows are "
            f"one series, pass {passing(id=None)}"
        )
    else:
        parts = [column, *(layout.options.id_parts or [known])]
        cures = (
            f"If these are different subjects, pass {passing(id=parts)}. If they are occasions of "
            f"one, pass {passing(occasion=column)}. If they are one course, pass "
            f"{passing(occasion=None)}"
        )
    table.fail(split, column, f"the series seems to start again where this is {{cell}}. {cures}")


def _runs_again(rows: Course, new: Bools, dosed: bool) -> Ints:
    """The first rows of the ascending runs that repeat a course, if the table was not shuffled."""
    if _is_scattered(new) or (np.bincount(rows.subject[new]) <= 1).all():
        return np.empty(0, np.int64)
    runs, member = _grouped(rows, np.cumsum(new) - 1)
    whole = runs.dosed & (runs.outputs != 0) & (runs.last > runs.first_dose) if dosed else None
    courses = runs if whole is None else take(runs, whole)
    a, b = courses.neighbours(courses.top)
    # Without doses, runs in a row are replicates, but an id that returns after others is reused.
    above = rows.subject[np.searchsorted(rows.position, b.top) - 1]
    found = _rivals(a, b, dosed) & (dosed | (above != b.subject))
    per_subject = np.bincount(runs.subject)
    several = per_subject[runs.subject] > 1
    # Of the n! orders of n different times, fewer than k^n have k ascending runs or fewer.
    n = np.bincount(rows.subject[starts(member, rows.time)])[per_subject > 1]
    ordered = (n * np.log(per_subject[per_subject > 1]) - gammaln(n + 1)).sum() < np.log(_CHANCE)
    regular = whole is not None and (
        (whole[several].all() and _dosed_together(a, b).all())
        or (whole.all() and len(per_subject) > 1)
    )
    return b.top[found & (ordered or regular)]

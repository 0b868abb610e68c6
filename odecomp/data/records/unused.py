"""Columns that the model does not name, but without which the table would be misread."""

import re
from itertools import takewhile
from typing import NoReturn

import numpy as np
import pandas as pd

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.files.moments import read_moments
from odecomp.data.files.names import is_unnamed, loose, split_unit
from odecomp.data.files.table import Table, passing, plain_numbers
from odecomp.data.records.dosing import Dosing
from odecomp.data.records.layout import Layout, is_repeat, numbered_like
from odecomp.data.records.options import measurable, own_names
from odecomp.data.sorting import stable_order, starts
from odecomp.errors import DataError
from odecomp.language.model import Model

#: What other programs read from a dosing table and this one does not, with what to do instead.
_UNSUPPORTED = {
    **dict.fromkeys(("adm", "admid"), "Give the state that receives each dose in CMT"),
    **dict.fromkeys(("pcmt", "call", "cont", "l2", "xvid1"), "Remove the column"),
}
_NONMEM_DATES = ("DATE", "DAT1", "DAT2", "DAT3")
_DOSES = re.compile(r"(dos|dose|doses|dosage|amount|amt|bolus)([\W_].*)?")
_FLAGS = re.compile(r"(is)?[\W_]*(blq|bql|bloq|blloq|censor|censored|censoring)[\W_]*(flag|fl)?")
#: What a column that is filled only on doses may be, by its name.
_DETAILS = {
    "ii": re.compile(r"interv|tau|freq|every"),
    "rate": re.compile(r"rate"),
    "dur": re.compile(r"dur|inf"),
    "addl": re.compile(r"add"),
    "ss": re.compile(r"steady"),
}


def check_unused(
    model: Model, table: Table, layout: Layout, dosing: Dosing | None, design: bool
) -> None:
    """Refuse columns that would change the answer if they mean what they seem to."""
    own = own_names(model)
    spare = [name for name in layout.spare(table) if split_unit(name)[0] not in own]
    if not spare:
        return
    _check_repeats(table, layout, spare)
    for column in spare:
        key = loose(split_unit(column)[0])
        if dosing is not None:
            _check_dosing(table, layout, column, key, dosing.doses)
        elif _DOSES.fullmatch(key) and _holds_doses(table, layout, column):
            _refuse(table, column, f"looks like doses. If it is, pass {passing(amt=column)}")
        if not design:
            _check_censoring(table, layout, column, key)
    if not design:
        _check_replicates(model, table, layout, spare)
        if not model.observations and "dv" not in layout.roles:
            _check_states(model, table, layout, spare)


def _aside(*columns: str) -> str:
    verb = "it does" if len(columns) == 1 else "they do"
    return f"If {verb} not matter, pass {passing(dict.fromkeys(columns))}"


def _refuse(table: Table, column: str, message: str) -> NoReturn:
    raise DataError(f"the column {message}. {_aside(column)}", table.file, column=column)


def _is_set(table: Table, column: str) -> Bools:
    return table.filled(column) & (plain_numbers(table.cells(column)) != 0)


def _check_repeats(table: Table, layout: Layout, spare: list[str]) -> None:
    """A header that stands twice over different cells, other than a measurement's."""
    for name, column in (*layout.roles.items(), *layout.inputs.items()):
        if column in layout.values or name in layout.options.columns:
            continue
        for other in (other for other in spare if is_repeat(other, column)):
            if not pd.Series(table.cells(other)).equals(pd.Series(table.cells(column))):
                raise DataError(
                    f"{column!r} and {other!r} could each be {name!r}. Choose one, as in "
                    f"{passing({name: column})}. If tables stand side by side, put one below the "
                    "other",
                    table.file,
                )


def _check_dosing(table: Table, layout: Layout, column: str, key: str, doses: Bools) -> None:
    if key in _UNSUPPORTED:
        message = f"this dosing column is not supported. {_UNSUPPORTED[key]}. {_aside(column)}"
        table.refuse(_is_set(table, column), column, message)
    elif column in _NONMEM_DATES:
        table.refuse(_is_set(table, column), column, _unsupported_date(column))
    elif table.holds_numbers(column):
        given = plain_numbers(table.cells(column)) > 0
        if not given.any() or (given & ~doses).any():
            return
        named = [role for role, form in _DETAILS.items() if form.search(key)]
        # What all doses have, such as their number, needs a telling name to be suspect.
        some = (given != doses).any() and not (table.filled(column) & ~doses).any()
        if not named and (not some or key.startswith("dos")):
            return
        if named and named[0] in layout.roles:
            return
        cures = {
            "ii": f"the interval of doses at steady state, pass {passing(ii=column, ss=column)}",
            "rate": f"the rate of an infusion, pass {passing(rate=column)}",
            "dur": f"the length of an infusion, pass {passing(dur=column)}",
            "addl": f"a number of additional doses, pass {passing(addl=column)}",
            "ss": f"a flag for steady state, pass {passing(ss=column)}",
        }
        said = ". ".join(f"If it is {cures[role]}" for role in named[:1] or ("ii", "dur"))
        message = f"the column is filled only on doses, so it seems to describe them. {said}"
        table.refuse(given, column, f"{message}. {_aside(column)}")


def _unsupported_date(column: str) -> str:
    return (
        f"a date beside times that are plain numbers is not supported without being told. If they "
        f"are hours of that day, pass {passing(date=column)}. {_aside(column)}"
    )


def check_dates(table: Table, layout: Layout, subject: Ints, time: Floats) -> None:
    """Refuse hours of the day, which go back or stand still while an unused date goes on."""
    columns = [name for name in layout.spare(table) if loose(name) in ("date", "day")]
    # Runs that each count from 0 were only made on different days.
    if not columns or "occasion" in layout.roles or time.min() <= 0 or time.max() > 24:
        return
    for column in columns:
        try:
            days = read_moments(table, column, layout.options.date_order).values
        except DataError:  # their order is not known, but they still differ
            days = table.labels(column).codes.astype(float)
        order = stable_order(subject, np.nan_to_num(days))
        later = ~starts(subject[order]) & (np.diff(days[order], prepend=np.nan) > 0)
        if (back := later & (np.diff(time[order], prepend=np.nan) <= 0)).any():
            table.fail(order[back], column, _unsupported_date(column))


def _holds_doses(table: Table, layout: Layout, column: str) -> bool:
    """Whether the column is positive on rows of its own, which hold no measurement."""
    given = plain_numbers(table.cells(column)) > 0
    measured = [plain_numbers(table.cells(value)) > 0 for value in layout.values]
    return bool(measured and given.any() and not given.all() and not (given & measured).any())


def _check_censoring(table: Table, layout: Layout, column: str, key: str) -> None:
    if key == "limit":
        table.refuse(
            table.filled(column),
            column,
            "truncation, and censoring within an interval, are not supported. If the column is "
            f"the limit of cells such as BLQ, pass {passing(loq=column)}. {_aside(column)}",
        )
    elif _FLAGS.fullmatch(key) and "cens" not in layout.roles:
        labels = table.labels(column)
        flagged = labels.lookup(
            [loose(x) in ("1", "true", "y", "yes") for x in labels.levels], False
        )
        if "mdv" in layout.roles:
            flagged &= ~_is_set(table, layout.roles["mdv"])
        # Cells such as <0.05 say it themselves.
        flagged &= np.any([~np.isnan(plain_numbers(table.cells(c))) for c in layout.values], axis=0)
        table.refuse(
            flagged,
            column,
            "the column seems to mark censored values. If 1 means that the truth is below the "
            f"row's value, pass {passing(cens=column)}. {_aside(column)}",
        )


def _check_replicates(model: Model, table: Table, layout: Layout, spare: list[str]) -> None:
    """Further columns of an observation may as well be its SD and count, so the user must say."""
    owners = {name: layout.measured[name] for name in measurable(model) if name in layout.measured}
    if "dv" in layout.roles:
        single = len(model.observations) == 1 and "dvid" not in layout.roles
        owners = {model.observations[0].name if single else "": layout.roles["dv"]}
    for name, column in owners.items():
        blank = list(takewhile(is_unnamed, table.names[table.names.index(column) + 1 :]))
        numbered = numbered_like(column, spare)
        found = [
            other
            for other in spare
            if (other in blank or other in numbered)
            and table.holds_numbers(other)
            and (other in blank or is_repeat(other, column) or _alike(table, column, other))
        ]
        if found:
            given = [layout.measured.get(key, column) for key in layout.replicates(name)]
            cure = f"pass {passing({name: given + found})}" if name else "give each value a row"
            raise DataError(
                f"{', '.join(map(repr, given + found))} could each be {name or column!r}. If they "
                f"are replicates, {cure}. {_aside(*found)}",
                table.file,
                column=column,
            )


def _alike(table: Table, column: str, other: str) -> bool:
    """Whether two columns are as near to each other as replicates are."""
    a, b = (plain_numbers(table.cells(name)) for name in (column, other))
    both = ~np.isnan(a + b)
    return not both.any() or bool(np.abs(a - b)[both].sum() <= np.abs(a + b)[both].sum() / 3)


def _check_states(model: Model, table: Table, layout: Layout, spare: list[str]) -> None:
    """With no observation written, a state whose header is not recognised would go unmeasured."""
    for state in model.states:
        if state in layout.measured or layout.options.sets_aside(state):
            continue
        word = re.compile(rf"(?<![^\W_]){re.escape(loose(state))}(?![^\W_])")
        named = [name for name in spare if word.search(loose(split_unit(name)[0]))]
        if found := [name for name in named if table.holds_numbers(name)]:
            several = len(found) > 1 and numbered_like(state, found) == found
            raise DataError(
                f"the column seems to measure the state {state}. If it does, pass "
                f"{passing({state: found if several else found[0]})}. {_aside(*found)}",
                table.file,
                column=found[0],
            )

"""Mistakes that show only when a model meets its data."""

import numpy as np
import sympy

from odecomp.data.files.table import Table, loose, plain_numbers
from odecomp.data.records.dosing import Dosing
from odecomp.data.records.layout import Layout, own_names
from odecomp.data.records.measurements import Measurements
from odecomp.errors import DataError, ModelError
from odecomp.language.model import Model

_DURATION = "Give the rate of an infusion in RATE, as the amount over the duration"
_DATES = "Give TIME as a number that runs on from day to day, and remove the column"
#: What other programs read from a dosing table and this one does not, with what to do instead.
_UNSUPPORTED = {
    **dict.fromkeys(("dur", "duration", "tinf"), _DURATION),
    **dict.fromkeys(("adm", "admid"), "Give the state that receives each dose in CMT"),
    **dict.fromkeys(("pcmt", "call", "cont", "l2", "xvid1"), "Remove the column"),
    "ytype": "If it says which observation a row holds, pass columns={'dvid': 'YTYPE'}",
}


def check_names(model: Model, table: Table, layout: Layout) -> None:
    """A parameter or unknown function named like a column was surely meant to be that column."""
    unknowns = {loose(name): name for name in (*model.parameters, *model.functions)}
    explained = layout.used | own_names(model)
    for column in table.names:
        exact = column in model.parameters or column in model.functions
        if not exact and (loose(column) not in unknowns or column in explained):
            continue
        if layout.sets_aside(column) or not table.filled(column).any():
            continue
        name = column if exact else unknowns[loose(column)]
        kind = "an unknown function" if name in model.functions else "a parameter"
        cure = f"Add `input {name}` to use the column, or rename one of the two."
        raise ModelError(
            f"{name!r} is {kind} in the model, but the data have a column {column!r}",
            model.places.get(name),
            "Time is written `t`." if column == layout.roles["time"] else cure,
        )


def check_unused(model: Model, table: Table, layout: Layout, dosing: Dosing | None) -> None:
    """Refuse columns that would change the answer in the program that the table was made for."""
    if dosing is not None and table.names[0] == "C" and "C" not in layout.used:
        _check_comments(table, layout)
    explained = layout.used | own_names(model)
    for column in table.names:
        key = loose(column)
        if column in explained or layout.sets_aside(column):
            continue
        aside = f"If it does not matter, pass columns={{{column!r}: None}}"
        if dosing is None:
            if key in ("dose", "amount") and _holds_doses(table, layout, column):
                message = (
                    f"the column looks like doses. If it is, pass columns={{'amt': {column!r}}}"
                )
                raise DataError(f"{message}. {aside}", table.file, column=column)
        elif key in _UNSUPPORTED or column in ("DATE", "DAT1", "DAT2", "DAT3"):
            message = (
                f"this dosing column is not supported. {_UNSUPPORTED.get(key, _DATES)}. {aside}"
            )
            table.refuse(
                table.filled(column) & (plain_numbers(table.cells(column)) != 0), column, message
            )
        if key == "limit" and "cens" in layout.roles:
            message = f"censoring within an interval is not supported. {aside}"
            table.refuse(table.filled(column), column, message)


def _check_comments(table: Table, layout: Layout) -> None:
    """By custom, NONMEM is told to skip the rows that have a C in a first column C."""
    if not layout.sets_aside("C"):
        labels = table.labels("C")
        table.refuse(
            labels.lookup([level.startswith("C") for level in labels.levels], False),
            "C",
            "the row is marked as a comment. Remove it, or keep it with columns={'C': None}",
        )


def _holds_doses(table: Table, layout: Layout, column: str) -> bool:
    """Whether the column is positive on rows of its own, which hold no measurement."""
    given = plain_numbers(table.cells(column)) > 0
    values = [*layout.measured.values(), *filter(None, [layout.roles.get("dv")])]
    measured = [plain_numbers(table.cells(value)) > 0 for value in values]
    return bool(measured and given.any() and not given.all() and not (given & measured).any())


def check_subjects(model: Model, table: Table, subjects: int) -> None:
    if model.blocks and subjects < 2:
        cure = (
            ""
            if table.id_column
            else "name the column of subjects with columns={'id': 'its name'}, or "
        )
        raise DataError(
            f"`vary {model.blocks[0].names[0]}` describes differences between subjects, but the "
            f"data have only one subject. To go on, {cure}remove `vary` from the model",
            table.file,
            column=table.id_column,
        )


def check_values(model: Model, table: Table, measured: Measurements, dosing: Dosing | None) -> None:
    """Refuse measurements that their observation's family cannot produce."""
    for observation in model.observations:
        series = measured.series[observation.name]
        value, column = series.value, series.column
        exact = True if series.censored is None else series.censored == 0
        if observation.family == "lognormal":
            table.refuse(
                value <= 0,
                column,
                f"{observation.name} has log-normal noise, so it cannot be {{cell}}. Write a value "
                "below a detection limit like <0.05, leave the cell empty, or use normal noise",
            )
        elif observation.family != "normal":
            table.refuse(
                (value < 0) | ((value > np.floor(value)) & exact),
                column,
                f"{observation.name} is a count, so it must be a whole number from 0, not {{cell}}",
            )
        if dosing is not None:
            read = observation.location.free_symbols
            direct = np.array([sympy.Symbol(state) in read for state in model.states])
            sudden = (direct[dosing.state] & (dosing.rate == 0)) | (dosing.ss > 0)
            table.refuse(
                dosing.doses & sudden & ~np.isnan(value),
                column,
                "the row holds both a dose and the measurement {cell}, and does not say which came "
                "first. Give each a row of its own, in the order in which they happened",
            )

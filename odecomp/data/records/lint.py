"""Mistakes that show only when a model meets its data."""

import numpy as np
import sympy

from odecomp.arrays import Bools
from odecomp.data.files.names import loose, split_unit
from odecomp.data.files.table import Table, passing, plain_numbers
from odecomp.data.records.dosing import Dosing
from odecomp.data.records.layout import Layout, absent
from odecomp.data.records.measurements import Measurements
from odecomp.data.records.options import own_names
from odecomp.errors import DataError, ModelError
from odecomp.language.model import Model


def check_names(model: Model, table: Table, layout: Layout) -> None:
    """A parameter or unknown function named like a column was surely meant to be that column."""
    unknowns = {loose(name): name for name in (*model.parameters, *model.functions)}
    explained = layout.used | own_names(model)
    # Where the clock runs on, nothing reads the occasions.
    explained -= {layout.roles.get("occasion")} - {*layout.inputs.values()}
    for column in table.names:
        stem = split_unit(column)[0]
        exact = stem in model.parameters or stem in model.functions
        # One letter in another case, as in T (°C), is another quantity.
        near = loose(stem) in unknowns and (stem == column or len(stem) > 1)
        if not exact and (not near or column in explained or stem in explained):
            continue
        if stem != column and column in layout.used and column != layout.roles["time"]:
            continue
        if layout.options.sets_aside(column) or not table.filled(column).any():
            continue
        name = stem if exact else unknowns[loose(stem)]
        kind = "an unknown function" if name in model.functions else "a parameter"
        cure = f"Add `input {name}` to use the column, or rename one of the two."
        raise ModelError(
            f"{name!r} is {kind} in the model, but the data have a column {column!r}",
            model.places.get(name),
            "Time is written `t`." if column == layout.roles["time"] else cure,
        )


def check_ignored(table: Table, layout: Layout, ignored: Bools) -> None:
    if "amt" in layout.roles:
        table.refuse(
            ignored & (plain_numbers(table.cells(layout.roles["amt"])) > 0),
            layout.roles["mdv"],
            "with MDV {cell}, NONMEM would estimate without this dose. Remove the row if it was "
            "not given, and write MDV 1 if it was",
        )


def check_doses(table: Table, layout: Layout, dosing: Dosing | None) -> None:
    """Refuse records that say more than would be done."""
    roles = layout.roles
    if "cmt" in roles:
        labels = table.labels(roles["cmt"])
        table.refuse(
            labels.lookup(
                [level[0] in "-−" and level[1:2].isalnum() for level in labels.levels], False
            ),
            roles["cmt"],
            "CMT {cell} empties a compartment, which is not supported. Write CMT without the "
            "minus, and as each measurement give the total of the collections so far",
        )
    if dosing is None or "ii" not in roles:
        return
    single = (dosing.ii > 0) & (dosing.addl == 0) & (dosing.ss == 0)
    if single.any():
        # A 0 that was written says that the dose is not repeated.
        for role in ("addl", "ss") if dosing.ss.any() else ("addl",):
            single &= ~table.filled(roles[role]) if role in roles else True
        table.refuse(
            single,
            roles["ii"],
            "the interval {cell} repeats nothing without ADDL or SS. Give the number of further "
            "doses in ADDL, which may be 0. If each dose with an interval is at steady state, pass "
            f"{passing(ii=roles['ii'], ss=roles['ii'])}. If the column does not matter, pass "
            f"{passing(ii=None)}",
        )


def check_dose_rows(
    table: Table, layout: Layout, measured: Measurements, dosing: Dosing | None
) -> None:
    """NONMEM ignores the DV of a dose, where a wide table would mean it."""
    if dosing is None or "evid" in layout.roles or "mdv" in layout.roles:
        return
    for series in measured.series.values():
        if series.column and loose(split_unit(series.column)[0]) == "dv":
            table.refuse(
                dosing.doses & ~np.isnan(series.value),
                series.column,
                "the row is a dose, so NONMEM would ignore its DV of {cell}. Empty the cell, or "
                "give the measurement a row of its own",
            )


def check_subjects(model: Model, table: Table, subjects: int) -> None:
    varied = [block.names[0] for block in model.blocks if block.by is None]
    if varied and subjects < 2:
        cure = (
            ""
            if table.id_column
            else f"name the column of subjects with {passing(id='its name')}, or "
        )
        raise DataError(
            f"`vary {varied[0]}` describes differences between subjects, but the "
            f"data have only one subject. To go on, {cure}remove `vary` from the model",
            table.file,
            column=table.id_column,
        )


def check_occasion_columns(model: Model, table: Table, layout: Layout) -> None:
    for name in model.occasion_columns:
        if name not in layout.inputs:
            raise absent(table, name, layout.options, f"the occasions of `vary … by {name}`")


def check_occasion_counts(model: Model, file: str | None) -> None:
    for name, count in model.occasions.items():
        if count < 2:
            raise DataError(
                f"`vary … by {name}` describes differences between a subject's occasions, but "
                f"every subject has only one occasion. Remove `by {name}`, or name a column that "
                "changes within subjects",
                file,
                column=name,
            )


def check_values(model: Model, table: Table, measured: Measurements, dosing: Dosing | None) -> None:
    """Refuse measurements that their observation's family cannot produce."""
    observations = {observation.name: observation for observation in model.observations}
    for series in measured.series.values():
        observation = observations[series.name]
        value, column = series.value, series.column
        exact = True if series.censored is None else series.censored == 0
        impossible, why = observation.distribution.impossible(value, exact)
        table.refuse(impossible, column, f"{observation.name} {why}")
        if dosing is not None:
            read = observation.location.free_symbols
            direct = np.array([sympy.Symbol(state) in read for state in model.states])
            sudden = (direct[dosing.state] & (dosing.rate == 0) & (dosing.dur == 0)) | (
                dosing.ss > 0
            )
            table.refuse(
                dosing.doses & sudden & ~np.isnan(value),
                column,
                "the row holds both a dose and the measurement {cell}, and does not say which came "
                "first. Give each a row of its own, in the order in which they happened",
            )

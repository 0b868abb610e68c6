"""Which observation each row of a long or NONMEM table holds."""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Bools, Ints
from odecomp.data.events.formulas import names_in
from odecomp.data.files.table import Labels, Table, passing
from odecomp.data.records.dosing import position, whole_number
from odecomp.data.records.layout import Layout, Matcher
from odecomp.data.records.options import measurable
from odecomp.errors import did_you_mean
from odecomp.language.model import Model

UNLABELLED, SET_ASIDE = -1, -2


def labelling_column(model: Model, table: Table, layout: Layout, matters: Bools) -> str | None:
    """DVID, or else CMT where one of several observations must be told from the others."""
    column = layout.roles.get("dvid")
    if column or "cmt" not in layout.roles or not model.observations:
        return column
    if len(model.observations) > 1:
        return layout.roles["cmt"]
    return layout.roles["cmt"] if len(compartments(table, layout, matters)) > 1 else None


def compartments(table: Table, layout: Layout, measured: Bools) -> set[str]:
    """Those that the measurements name. NONMEM's CMT of 0 is the default, and names none."""
    if "amt" in layout.roles and "evid" not in layout.roles:  # a dose's CMT is about the dose
        measured = measured & ~(table.numbers(layout.roles["amt"]) > 0)
    labels = table.labels(layout.roles["cmt"])
    return {_plain(labels.levels[code]) for code in _codes_in(labels, measured)} - {"0"}


def _codes_in(labels: Labels, rows: Bools) -> list[int]:
    return np.flatnonzero(np.bincount(labels.codes[rows] + 1)[1:]).tolist()


def _plain(level: str) -> str:
    """2.0000E+00 is 2."""
    return level if (number := whole_number(level)) is None else str(number)


def identify(
    model: Model,
    table: Table,
    layout: Layout,
    column: str,
    names: list[str],
    matters: Bools,
    design: bool,
) -> Ints:
    """Each row's index into `names`, or `UNLABELLED` or `SET_ASIDE`."""
    observed, labels = measurable(model), table.labels(column)
    by_cmt = column == layout.roles.get("cmt")
    levels = list(map(_plain, labels.levels))
    spelt = {key: to and _plain(to) for key, to in layout.options.columns.items()}
    options = replace(layout.options, columns={_plain(key): to for key, to in spelt.items()})
    match = Matcher(list(dict.fromkeys(levels)), model, options, table.file)
    by_level = {match.name(name): i for i, name in enumerate(names)}
    numbers = [
        SET_ASIDE if options.sets_aside(level) else by_level.get(level, UNLABELLED)
        for level in levels
    ]
    used = _codes_in(labels, matters)
    open_levels = [levels[code] for code in used if numbers[code] == UNLABELLED]
    if by_cmt:
        found = _by_compartment(model, open_levels, {numbers[code] for code in used})
    else:  # an observation that was given its label is not also found by its number
        found = {level: position(level, observed) for level in levels}
        found = {k: i for k, i in found.items() if not layout.options.columns.get(observed[i])}
    numbers = [
        found.get(x, n) if n == UNLABELLED else n for x, n in zip(levels, numbers, strict=True)
    ]
    which = labels.lookup(numbers, UNLABELLED)
    unknown = matters & (which == UNLABELLED)
    alone = len(observed) == 1 and not (matters & (which == 0)).any()
    if alone and len(np.unique(labels.codes[unknown])) == 1:  # under any name, that is the one
        return np.where(labels.codes == labels.codes[unknown][0], 0, which)
    unknown &= labels.codes >= 0
    if unknown.any() and not (design and not model.observations):
        code = labels.codes[unknown][0]
        claimed = {numbers[code] for code in used}
        free = [name for i, name in enumerate(observed) if i not in claimed]
        table.refuse(
            matters & (labels.codes == code), column, _unknown(model, levels[code], free, by_cmt)
        )
    return np.where(unknown, SET_ASIDE, which)


def _unknown(model: Model, level: str, free: list[str], by_cmt: bool) -> str:
    observed = measurable(model)
    problem = "the model has no observation {cell}"
    if by_cmt and len(observed) == 1:
        problem = "the measurements have more than one CMT, such as {cell}, and one observation"
    elif by_cmt:
        problem = "no one observation of the model is that of the compartment {cell}"
    said = " or ".join(passing({name: level}) for name in free)
    cures = f"Say which it is with {said}, or leave" if free else "Add one for it, or leave"
    hint = f"{did_you_mean(level, observed)} ".lstrip()
    return (
        f"{problem}. It has {', '.join(observed)}. {hint}{cures} these rows out with "
        f"{passing({level: None})}"
    )


def _by_compartment(model: Model, levels: list[str], claimed: set[int]) -> dict[str, int]:
    """A compartment's observation is the one that reads its state."""
    states, levels = model.states, list(dict.fromkeys(levels))
    if not model.observations:
        return {level: position(level, states) for level in levels}
    beyond = [(whole_number(level) or 0) - len(states) - 1 for level in levels]
    # nlmixr2 numbers the observations after the states.
    if len(levels) == len(model.observations) and sorted(beyond) == list(range(len(levels))):
        return dict(zip(levels, beyond, strict=True))
    reads = [names_in([one.location]) & set(states) for one in model.observations]
    found: dict[str, int] = {}
    for level in levels:
        if (state := position(level, states)) >= 0:
            readers = [i for i, read in enumerate(reads) if states[state] in read]
            readers = [i for i in readers if i not in claimed]
            readers = [i for i in readers if len(reads[i]) == 1] or readers
            if len(readers) == 1 and readers[0] not in found.values():
                found[level] = readers[0]
    return found

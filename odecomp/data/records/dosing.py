"""NONMEM's dosing columns: checking them, and writing out additional doses."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.clock import Clock
from odecomp.data.dataset import EARLY, MODELLED, Doses, Rows, cancellations, take
from odecomp.data.files.names import loose
from odecomp.data.files.table import NUMBER, Table, passing
from odecomp.data.records.classic import read_classic
from odecomp.data.records.layout import Layout
from odecomp.data.records.options import DOSE_DETAILS
from odecomp.data.records.times import in_time_units
from odecomp.data.sorting import pair, snap, spread
from odecomp.errors import DataError
from odecomp.language.model import Model

MAX_DOSES = 5_000_000
MAX_ADDL = 100_000


@dataclass(frozen=True)
class Dosing:
    """The dosing columns, with an entry for each row of the table."""

    #: 0 to 4.
    evid: Ints
    amt: Floats
    state: Ints
    rate: Floats
    ii: Floats
    addl: Ints
    #: 0 to 2.
    ss: Ints
    #: Above 0 only where the rate is 0.
    dur: Floats

    @cached_property
    def doses(self) -> Bools:
        return (self.evid == 1) | (self.evid == 4)

    @cached_property
    def resets(self) -> Bools:
        return self.evid >= 3


def codes(table: Table, column: str | None, allowed: tuple[int, ...], meaning: str) -> Ints:
    """A column of whole-number codes, in which an empty cell is 0."""
    if column is None:
        return np.zeros(len(table), np.int64)
    values = _zero_filled(table, column)
    known = np.logical_or.reduce([values == code for code in allowed])
    table.refuse(~known, column, f"the code {{cell}} is not supported. {meaning}")
    return values.astype(np.int64)


def _zero_filled(table: Table, column: str | None) -> Floats:
    if column is None:
        return np.zeros(len(table))
    return _zeroed(table.numbers(column))


def _zeroed(values: Floats) -> Floats:
    values[np.isnan(values)] = 0.0
    return values


def read_dosing(
    model: Model, table: Table, layout: Layout, subject: Ints, time: Floats, clock: Clock
) -> Dosing | None:
    roles = layout.roles
    if not any(role in roles for role in ("evid", "amt", *DOSE_DETAILS[1:])):
        return None
    amt, addl = (_zero_filled(table, roles.get(role)) for role in ("amt", "addl"))
    rate, ii, dur = (
        _zeroed(in_time_units(table, roles[role], clock, per=role == "rate"))
        if role in roles
        else np.zeros(len(table))
        for role in ("rate", "ii", "dur")
    )
    ss: Ints
    if "ss" in roles and roles["ss"] == roles.get("ii"):
        ss = (ii > 0).astype(np.int64)
    else:
        ss = codes(table, roles.get("ss"), (0, 1, 2, 3), "SS is 0, 1, 2 or 3")
        ss[ss == 3] = 1  # 3 only tells NONMEM where to begin its search
    if "evid" in roles:
        evid = _event_ids(table, roles["evid"])
    else:
        evid = ((amt != 0) | ((ss > 0) & (rate != 0))).astype(np.int64)
    doses = (evid == 1) | (evid == 4) | (evid > 100)
    for role, values in {"amt": amt, "rate": rate, "ii": ii, "addl": addl, "ss": ss}.items():
        if role in roles:
            table.refuse(~doses & (values != 0), roles[role], _stray(role, layout))
    state = _compartments(model, table, roles.get("cmt"), doses)
    table.refuse(
        (addl < 0) | (addl > MAX_ADDL) | (addl != np.floor(addl)),
        roles.get("addl"),
        f"ADDL must be a whole number from 0 to {MAX_ADDL:,}, not {{cell}}",
    )
    dosing = Dosing(evid, amt, state, rate, ii, addl.astype(np.int64), ss, dur)
    if (classic := np.flatnonzero(evid > 100)).size:
        _translate(model, table.keeping(evid > 100), layout, dosing, classic, subject, time)
    if "dur" in roles:
        dosing = _with_durations(model, table, roles["dur"], dosing)
    if (doses := dosing.doses).any():
        table, records = table.keeping(doses), take(dosing, doses)
        _check_amounts(model, table, layout, records)
        _check_repeats(table, layout, records)
    return dosing


def _event_ids(table: Table, column: str) -> Ints:
    values = _zero_filled(table, column)
    evid = values.clip(-1, 1e7).astype(np.int64)
    table.refuse(
        (evid != values) | (evid < 0) | ((evid > 4) & (evid <= 100)),
        column,
        "the code {cell} is not supported. EVID is 0 (a measurement), 1 (a dose), 2 (neither), 3 "
        "(a reset), 4 (a reset and a dose), or one of rxode2's classic codes such as 101",
    )
    return evid


def _translate(
    model: Model,
    table: Table,
    layout: Layout,
    dosing: Dosing,
    at: Ints,
    subject: Ints,
    time: Floats,
) -> None:
    """Rewrite the rows with a classic event id, in place."""
    column = layout.roles["evid"]
    course = subject[at]
    if occasion := layout.roles.get("occasion"):
        course = course * (len(table) + 1) + table.labels(occasion).codes
    found = read_classic(table, column, dosing.evid[at], dosing.amt[at], course, time[at])
    message = f"the code {{cell}} names a compartment beyond the model's {len(model.states)}"
    table.refuse(found.state >= len(model.states), column, message)
    if cmt := layout.roles.get("cmt"):
        labels = table.labels(cmt)
        stated = labels.lookup([whole_number(level) != 0 for level in labels.levels], False)
        table.refuse(
            stated & (dosing.state[at] != found.state),
            cmt,
            "a classic EVID names the compartment, as 101 does the first state, but CMT is {cell}. "
            "Make them agree",
        )
    dosing.evid[at] = np.where(found.dose, 1, 2)
    dosing.amt[at], dosing.state[at] = found.amt, found.state * found.dose
    dosing.rate[at] = np.where(np.isnan(found.rate), dosing.rate[at], found.rate)
    dosing.dur[at] = np.where(found.dur > 0, found.dur, dosing.dur[at])
    dosing.ss[at] = np.where(found.ss > 0, found.ss, dosing.ss[at])
    for values in (dosing.ii, dosing.addl, dosing.ss):
        values[at[~found.dose]] = 0


def _with_durations(model: Model, table: Table, column: str, dosing: Dosing) -> Dosing:
    """Check the lengths of infusions, and keep those that no rate gives already."""
    dur, rate = np.where(dosing.doses, dosing.dur, 0.0), dosing.rate
    table.refuse(dur < 0, column, "the duration {cell} is negative. For the model's, give RATE -2")
    modelled = np.array([state in model.modifiers.get("duration", {}) for state in model.states])
    coded = (rate == MODELLED["duration"]) & ~modelled[dosing.state]
    with np.errstate(all="ignore"):
        agrees = np.isclose(rate * dur, dosing.amt, 0.01, 0)  # as far as either is rounded
    table.refuse(
        (dur > 0) & (rate != 0) & ~coded & ~agrees,
        column,
        "the duration {cell} contradicts the row's RATE. Empty one of the two, or pass "
        f"{passing(dur=None)}",
    )
    rate = np.where(coded & (dur > 0), 0.0, rate)
    return replace(dosing, rate=rate, dur=np.where(rate == 0, dur, 0.0))


def _stray(role: str, layout: Layout) -> str:
    cure = "Set EVID to 1, or empty the cell" if "evid" in layout.roles else "Give the row an AMT"
    return (
        f"{role.upper()} is {{cell}} on a row that is not a dose. {cure}. If the column is not "
        f"about dosing, pass {passing({role: None})}"
    )


def _compartments(model: Model, table: Table, column: str | None, doses: Bools) -> Ints:
    if column is None:
        return np.zeros(len(table), np.int64)
    labels = table.labels(column)
    # NONMEM's CMT of 0 is the default compartment.
    numbers = [
        0 if whole_number(level) == 0 else position(level, model.states) for level in labels.levels
    ]
    state = np.where(doses, labels.lookup(numbers, 0), 0)
    listed = ", ".join(f"{number} or {name}" for number, name in enumerate(model.states, 1))
    table.refuse(state < 0, column, f"the model has no compartment {{cell}}. It has {listed}")
    return state


def position(label: str, names: tuple[str, ...]) -> int:
    """The index of the name that a label spells or counts to, or -1."""
    if label in names:
        return names.index(label)
    near = [i for i, name in enumerate(names) if loose(name) == loose(label)]
    number = whole_number(label) or 0
    return near[0] if len(near) == 1 else number - 1 if 0 < number <= len(names) else -1


def whole_number(label: str) -> int | None:
    """The number that a label such as 2, 2.0 or 2.0000E+00 spells."""
    value = float(label.replace(",", ".")) if NUMBER.fullmatch(label) else 0.5
    return int(value) if value.is_integer() else None


def _check_amounts(model: Model, table: Table, layout: Layout, records: Dosing) -> None:
    amt, rate = layout.roles.get("amt"), layout.roles.get("rate")
    given = table.filled(amt) if amt else np.zeros(len(table), bool)
    table.refuse(
        ~given & ~((records.ss > 0) & (records.rate != 0)),
        amt,
        "the dose has no amount. Give it in a column AMT, or name that column with "
        f"{passing(amt='its name')}",
    )
    table.refuse(records.amt < 0, amt, "the dose {cell} is negative")
    table.refuse(
        (records.rate < 0) & (records.rate != -1) & (records.rate != -2),
        rate,
        "RATE {cell} is not supported. It is a positive rate, 0 for a bolus, -1 for the model's "
        "rate or -2 for the model's duration",
    )
    for modifier, code in MODELLED.items():
        for state in np.unique(records.state[records.rate == code]):
            name = model.states[state]
            if name not in model.modifiers.get(modifier, {}):
                message = f"RATE {code} needs a line `{modifier}({name}) = ...` in the model"
                table.refuse((records.rate == code) & (records.state == state), rate, message)


def _check_repeats(table: Table, layout: Layout, records: Dosing) -> None:
    ii, addl, ss = (layout.roles.get(role) for role in ("ii", "addl", "ss"))
    constant = (records.ss > 0) & (records.amt == 0) & (records.rate != 0)
    table.refuse(records.ii < 0, ii, "the interval {cell} is negative")
    table.refuse((records.addl > 0) & (records.ii == 0), addl, "ADDL needs an interval II above 0")
    table.refuse(
        (records.ss > 0) & (records.ii == 0) & ~constant,
        ss,
        "a steady state needs an interval II above 0, or AMT 0 and a RATE for a constant infusion",
    )
    table.refuse(
        constant & ((records.ii > 0) | (records.rate == -2)),
        ss,
        "a constant infusion at steady state (AMT 0) needs II 0, and a RATE above 0 or of -1",
    )
    table.refuse(
        (records.amt == 0) & (records.rate > 0) & ~constant,
        layout.roles.get("rate"),
        "an infusion needs an AMT above 0, which sets its length",
    )
    total = int(records.addl.sum()) + len(table)
    if total > MAX_DOSES:
        raise DataError(
            f"the records make {total:,} doses, and the limit is {MAX_DOSES:,}. Use SS for long "
            "regular dosing",
            table.file,
            int(table.rows[records.addl.argmax()]),
            addl,
        )


def write_out(rows: Rows, records: Dosing, row_times: Floats) -> Doses:
    """The doses of sorted dose records, with one entry for each additional dose."""
    doses = Doses(
        **vars(rows),
        state=records.state,
        amount=records.amt,
        rate=np.where(records.dur > 0, MODELLED["duration"], records.rate),
        steady=records.ss,
        interval=records.ii,
        duration=records.dur,
    )
    if not records.addl.any():
        return doses
    record, number = spread(records.addl + 1)
    extra = number > 0
    time = doses.time[record]
    time[extra] = snap((time + number * doses.interval[record])[extra], np.unique(row_times))
    doses = take(
        doses,
        record,
        time=time,
        order=np.where(extra, EARLY, doses.order[record]),
        steady=np.where(extra, 0, doses.steady[record]),
    )
    kept = np.flatnonzero(pair(time, doses.order) < cancellations(doses))
    return take(doses, kept[np.lexsort((doses.order[kept], time[kept], doses.segment[kept]))])

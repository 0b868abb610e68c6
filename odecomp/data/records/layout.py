"""Which column of a table means what."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count, takewhile

from odecomp.data.files.names import Vocabulary, is_unnamed, loose, may_be_time, split_unit
from odecomp.data.files.table import Table, passing, shown
from odecomp.data.records.options import (
    DOSE_DETAILS,
    LIMITS,
    ROLES,
    Options,
    censoring_name,
    input_columns,
    measurable,
    own_names,
    replicate_name,
)
from odecomp.errors import DataError, did_you_mean
from odecomp.language.model import Model

#: A cleaned table's column that counts how often the subject's clock has started again.
RESTART = "restart(time)"
SUBJECTS = (
    *("usubjid", "subject", "subjid", "subj", "patient", "patid", "participant", "individual"),
    *("volunteer", "animal", "cid", "pid", "sid"),
)
#: Other headers for a role, best first.
_ALIASES = {
    "date": ("datetime", "date time", "date_time", "date/time", "timestamp"),
    "occasion": ("occ", "period"),
    "dur": ("duration", "tinf"),
    "dvid": ("ytype",),
    "loq": ("lloq",),
}
_NAMES_SHOWN = 20


def vocabulary(model: Model, options: Options) -> Vocabulary:
    columns = options.columns

    def keys(*names: str) -> frozenset[str]:
        return frozenset(loose(columns.get(name) or name) for name in names)

    texts = [source.column for source in model.inputs.values() if source.level is not None]
    measured = keys(*measurable(model), *(key for key in columns if key.startswith("replicate")))
    mapped = columns.get("time")
    dates = (loose(columns.get("date") or "date"), *_ALIASES["date"])
    return Vocabulary(
        time=(loose(mapped),) if mapped else ("time", "t", *dates),
        dates=frozenset(() if mapped else dates),
        known=keys("t", *ROLES, *dates, *input_columns(model), *columns) | measured,
        labels=keys("id", "name", "dvid", "cmt", *SUBJECTS, *options.id_parts, *texts) - measured,
        amounts=measured | keys("dv", "value", "amt", "evid", "addl", "ss"),
        aside=frozenset(loose(name) for name, to in columns.items() if to is None),
    )


@dataclass(frozen=True)
class Layout:
    #: The table's column for each role that it has. In the long layout, `dvid` and `dv` stand
    #: for `name` and `value`.
    roles: Mapping[str, str]
    #: The columns of the measurable names that have their own, by `replicate_name`.
    measured: Mapping[str, str]
    inputs: Mapping[str, str]
    options: Options

    @property
    def used(self) -> set[str]:
        return {*self.roles.values(), *self.measured.values(), *self.inputs.values()}

    @property
    def values(self) -> list[str]:
        """The columns that hold measurements."""
        return [*self.measured.values(), *filter(None, [self.roles.get("dv")])]

    def replicates(self, name: str) -> list[str]:
        return _replicates(name, self.measured)

    def spare(self, table: Table) -> list[str]:
        """The columns that are neither used nor set aside."""
        used = self.used
        return [n for n in table.names if n not in used and not self.options.sets_aside(n)]

    def having(self, **roles: str) -> "Layout":
        return replace(self, roles={**self.roles, **roles})

    def without(self, *roles: str) -> "Layout":
        return replace(self, roles={r: name for r, name in self.roles.items() if r not in roles})


def _replicates(name: str, among: Iterable[str]) -> list[str]:
    """The name, and those of its further columns."""
    further = (replicate_name(name, number) for number in count(2))
    return [name, *takewhile(set(among).__contains__, further)]


class Matcher:
    """Finds names among a table's columns, or among the labels in its `name` column."""

    def __init__(self, names: list[str], model: Model, options: Options, file: str | None) -> None:
        self.options, self.columns, self.file = options, options.columns, file
        self.own = own_names(model)
        #: Each name as it stands, and then without its unit, under its `loose` form.
        self._spellings: list[dict[str, dict[str, str]]] = [{}, {}]
        for name in names:
            for spellings, spelt in zip(self._spellings, (name, split_unit(name)[0]), strict=True):
                spellings.setdefault(loose(spelt), {})[name] = spelt
        self.mapped: set[str] = set()
        self.mapped = {name for to in self.columns.values() if to for name in self._like(to, ())}

    def _like(self, wanted: str, reserved: Iterable[str]) -> list[str]:
        for spellings in self._spellings:
            near = spellings.get(loose(wanted), {})
            if wanted in near:
                return [wanted]
            near = {n: spelt for n, spelt in near.items() if n == spelt or self._is_free(n)}
            found = [
                name
                for name, spelt in near.items()
                if spelt == wanted or (name not in reserved and spelt not in reserved)
            ]
            if found:
                return found
        return []

    def _is_free(self, name: str) -> bool:
        return name not in self.mapped and not self.options.sets_aside(name)

    def _only(self, wanted: str, found: list[str]) -> str | None:
        if len(found) > 1:
            raise DataError(
                f"{' and '.join(map(repr, found))} could each be {wanted!r}. Choose one, as in "
                f"{passing({wanted: found[0]})}",
                self.file,
            )
        return found[0] if found else None

    def name(self, wanted: str, taken: Iterable[str] = ()) -> str | None:
        """An exact match, else the one that differs in case or by a unit and means nothing else."""
        if wanted in self.columns:
            to = self.columns[wanted]
            return None if to is None else self._only(wanted, self._like(to, ()))
        return self._only(wanted, self._like(wanted, {*self.own, *self.mapped, *taken}))

    def role(self, role: str, shareable: Iterable[str] = ()) -> str | None:
        """The model's own names take a role only if they are `shareable` and nothing else does."""
        if role in self.columns and role not in self.own:
            return self.name(role)
        for header in (role, *_ALIASES.get(role, ())):
            for spellings in self._spellings:
                near = {
                    name: spelt
                    for name, spelt in spellings.get(header, {}).items()
                    if (self._is_free(name) or self._doubles(role, name)) and may_be_time(name)
                }
                free = [name for name, spelt in near.items() if spelt not in self.own]
                found = [name for name in free if name == header] or free
                if found := found or [name for name, spelt in near.items() if spelt in shareable]:
                    return self._only(role, found)
        return None

    def _doubles(self, role: str, name: str) -> bool:
        """A column that was given one of these roles keeps the one that its header names."""
        other = {"cmt": "dvid", "ii": "ss"}.get(role)
        return other is not None and loose(self.columns.get(other) or "") == loose(name)


def find_layout(model: Model, table: Table, options: Options) -> Layout:
    columns = options.columns
    match = Matcher(table.names, model, options, table.file)
    sources, observed = input_columns(model), measurable(model)
    time = match.role("time", match.own) or ("time" not in columns and match.role("t"))
    date = match.role("date")
    if not (time := time or ("time" not in columns and date)):
        raise absent(table, "time", options, "the times")
    roles = {"time": time, "id": match.role("id", sources), **_dosing_roles(match, observed)}
    roles |= {role: match.role(role, sources) for role in ("mdv", "cens", "occasion", *LIMITS)}
    roles["date"] = date if date != time else None
    taken = [column for column in roles.values() if column]
    measured = {name: match.name(name, taken) for name in observed}
    roles |= _stacked_roles(match, table, measured, bool(model.observations))
    own_limits = {f"{limit}({name})": None for limit in LIMITS for name in observed}
    roles |= {key: match.name(key) for key in own_limits}
    further = [key for name in observed for key in _replicates(name, [*columns, *table.names])[1:]]
    if roles["dv"] and not further:
        measured = {}
    else:
        measured |= {key: match.name(key) for key in further}
        roles["dv"] = None
    inputs = {name: match.name(name, [time]) for name in sources}
    for name in model.occasion_columns:
        if columns.get("occasion") and name not in columns:
            inputs[name] = inputs[name] or roles["occasion"]
        elif "occasion" not in columns and inputs[name] != roles["id"]:
            roles["occasion"] = roles["occasion"] or inputs[name]
    for key, to in columns.items():
        needed = key in further or key in own_limits or (key in ROLES and key not in match.own)
        if to and needed and not match.name(key):
            raise absent(table, key, options, key)
    roles |= {key: key for key in (*map(censoring_name, measured), RESTART) if key in table.names}
    layout = Layout(_found(roles), _found(measured), _found(inputs), options)
    _check_computed(table, layout)
    return layout


def _found(columns: Mapping[str, str | None]) -> dict[str, str]:
    return {name: column for name, column in columns.items() if column}


def _dosing_roles(match: Matcher, observed: tuple[str, ...]) -> dict[str, str | None]:
    """Without EVID, `input amt` makes that column an input and not a dose as well."""
    shareable = match.own - set(observed)
    evid = match.role("evid", shareable)
    amt = match.role("amt", shareable if evid else ())
    details = {
        role: match.role(role, shareable if amt and role != "dur" else ()) for role in DOSE_DETAILS
    }
    if not amt:  # without doses, `duration` and `Rate (1/s)` are about something else
        details = {
            role: column
            for role, column in details.items()
            if role in match.columns or (role != "dur" and loose(column or "") == role)
        }
    return {"evid": evid, "amt": amt, **details}


def _stacked_roles(
    match: Matcher, table: Table, measured: Mapping[str, str | None], written: bool
) -> dict[str, str | None]:
    """The one column that holds all measurements, and the one that says which each row is."""
    dvid, dv = match.role("dvid"), match.role("dv", measured)
    name, value = match.role("name"), match.role("value", measured)
    # DVID goes with either column of values. A lone `name` may well be a patient's.
    values = value if name and value and not (dvid and dv) else dv or value
    paired = name if values == value or "name" in match.columns else None
    label = dvid or paired
    own = [column for column in measured.values() if column and column != values]
    if values:
        own = [column for column in own if table.filled(column).any()]
    if (written and len(own) == len(measured)) or (own and not (label and values)):
        return {"dv": None, "dvid": dvid}
    return {"dv": values, "dvid": label}


def _check_computed(table: Table, layout: Layout) -> None:
    if column := min(layout.used & table.uncomputed.keys(), default=None):
        raise DataError(
            "the workbook holds no value for this formula. Open it in a spreadsheet program and "
            "save it again, or replace the formulas by their values",
            table.file,
            table.uncomputed[column],
            column,
        )


def numbered_like(name: str, names: Iterable[str]) -> list[str]:
    """The names that add only a replicate's number or letter to this one, as conc_2 does."""
    stem = re.escape(loose(split_unit(name)[0]))
    tag = r"[\W_]*(?:duplicated|replicate|repl?|run|r)?[\W_]*\d+\W*|[\W_]+[a-f]\W*"
    form = re.compile(rf"{stem}(?:{tag})")
    return [
        other
        for other in names
        if form.fullmatch(loose(split_unit(other)[0])) or is_repeat(other, name)
    ]


def is_repeat(other: str, name: str) -> bool:
    """Whether `other` is what pandas, R or polars makes of a header that stands twice."""
    return bool(re.fullmatch(rf"{re.escape(name)}(\.|\.\.\.|_duplicated_)\d+", other))


def absent(table: Table, name: str, options: Options, meaning: str) -> DataError:
    """The error for a column that the table lacks."""
    wanted = options.columns.get(name) or name
    names = [name for name in table.names if not is_unnamed(name)]
    listed = ", ".join(map(shown, names[:_NAMES_SHOWN])) + ", …" * (len(names) > _NAMES_SHOWN)
    cure = f"{did_you_mean(wanted, names)} Rename one, or pass {passing({name: 'its name'})}"
    if name not in ROLES and len(numbered := numbered_like(wanted, names)) > 1:
        cure = f"If these are its replicates, pass {passing({name: numbered})}"
    return DataError(
        f"there is no column {wanted!r} for {meaning}. The columns are {listed or 'unnamed'}. "
        f"{cure.lstrip()}",
        table.file,
        column=wanted,
    )

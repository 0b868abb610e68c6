"""Which column of a table means what."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from odecomp.data.files.header import Vocabulary, clean_name
from odecomp.data.files.table import Table, loose, shown
from odecomp.errors import DataError, did_you_mean
from odecomp.language.model import Model

Columns = Mapping[str, str | None]

DOSE_DETAILS = ("cmt", "rate", "ii", "addl", "ss")
ROLES = ("time", "id", "evid", "amt", *DOSE_DETAILS, "mdv", "name", "value", "dvid", "dv", "cens")
_NAMES_SHOWN = 20


def measurable(model: Model) -> tuple[str, ...]:
    """The names under which a table may hold measurements."""
    return tuple(observation.name for observation in model.observations) or model.states


def input_columns(model: Model) -> tuple[str, ...]:
    return tuple(dict.fromkeys(source.column for source in model.inputs.values()))


def own_names(model: Model) -> set[str]:
    """The model's names that may stand at the top of a column."""
    return {*model.states, *model.definitions, *measurable(model), *input_columns(model)}


def censoring_name(observation: str) -> str:
    return f"cens({observation})"


def clean_columns(model: Model, columns: Columns | None) -> Columns:
    """`columns` with each role and model name in its proper case. None sets a name aside."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise DataError('columns must be a dict, such as {"time": "Day", "id": "Subject"}')
    keys = (*measurable(model), *input_columns(model), *ROLES)
    proper = (
        {"t": "time"} | {loose(key): key for key in (*keys, *ROLES)} | {key: key for key in keys}
    )
    cleaned: dict[str, str | None] = {}
    for given, column in columns.items():
        key = proper.get(str(given)) or proper.get(loose(str(given)))
        if column is None or column == "":
            cleaned[key or str(given)] = None
        elif key is None:
            swapped = (
                f"Write it as {{{column!r}: {given!r}}}." if loose(str(column)) in proper else ""
            )
            raise DataError(
                f"columns maps {given!r}, which is not one of {', '.join(dict.fromkeys(keys))}. "
                f"{did_you_mean(str(given), keys) or swapped}".rstrip()
            )
        else:
            cleaned[key] = clean_name(column)
    return cleaned


def vocabulary(model: Model, columns: Columns) -> Vocabulary:
    def keys(names: Iterable[str]) -> frozenset[str]:
        return frozenset(loose(columns.get(name) or name) for name in names)

    texts = [source.column for source in model.inputs.values() if source.level is not None]
    mapped = columns.get("time")
    return Vocabulary(
        time=(loose(mapped),) if mapped else ("time", "t"),
        known=keys(("t", *ROLES, *measurable(model), *input_columns(model))),
        labels=keys(("id", "name", "dvid", "cmt", *texts)) - keys(measurable(model)),
    )


@dataclass(frozen=True)
class Layout:
    #: The table's column for each role that it has. In the long layout, `dvid` and `dv` stand
    #: for `name` and `value`.
    roles: Mapping[str, str]
    #: The columns of the measurable names that have one of their own.
    measured: Mapping[str, str]
    inputs: Mapping[str, str]
    columns: Columns

    @property
    def used(self) -> set[str]:
        return {*self.roles.values(), *self.measured.values(), *self.inputs.values()}

    def sets_aside(self, name: str) -> bool:
        return any(to is None and loose(key) == loose(name) for key, to in self.columns.items())


class Matcher:
    """Finds names among a table's columns, or among the labels in its `name` column."""

    def __init__(self, names: list[str], model: Model, columns: Columns, file: str | None) -> None:
        self.names, self.columns, self.file = names, columns, file
        self.own = own_names(model)
        self.by_key: dict[str, list[str]] = {}
        for name in names:
            self.by_key.setdefault(loose(name), []).append(name)
        self.mapped = {name for to in columns.values() if to for name in self._like(to, ())}

    def _like(self, wanted: str, reserved: Iterable[str]) -> list[str]:
        near = self.by_key.get(loose(wanted), [])
        return [name for name in near if name == wanted] or [n for n in near if n not in reserved]

    def _only(self, wanted: str, found: list[str]) -> str | None:
        if len(found) > 1:
            raise DataError(
                f"{' and '.join(map(repr, found))} could each be {wanted!r}. Rename or remove one",
                self.file,
            )
        return found[0] if found else None

    def name(self, wanted: str, taken: Iterable[str] = ()) -> str | None:
        """An exact match, else the one that differs in case and has no other meaning."""
        if wanted in self.columns:
            to = self.columns[wanted]
            return None if to is None else self._only(wanted, self._like(to, ()))
        return self._only(wanted, self._like(wanted, {*self.own, *self.mapped, *taken}))

    def role(self, role: str, shareable: Iterable[str] = ()) -> str | None:
        """The model's own names take a role only if they are `shareable` and nothing else does."""
        if role in self.columns and role not in self.own:
            return self.name(role)
        near = [name for name in self.by_key.get(role, []) if name not in self.mapped]
        free = [name for name in near if name not in self.own]
        found = [name for name in free if name == role] or free
        return self._only(role, found or [name for name in near if name in shareable])


def find_layout(model: Model, table: Table, columns: Columns) -> Layout:
    match = Matcher(table.names, model, columns, table.file)
    time = match.role("time", match.own) or ("time" not in columns and match.role("t"))
    if not time:
        raise absent(table, "time", columns, "the times")
    sources, observed = input_columns(model), measurable(model)
    roles = {"time": time, "id": match.role("id", sources), **_dosing_roles(match, observed)}
    roles |= {role: match.role(role, sources) for role in ("mdv", "cens")}
    taken = [column for column in roles.values() if column]
    measured = {name: match.name(name, taken) for name in observed}
    roles |= _stacked_roles(match, table, measured, bool(model.observations))
    if roles["dv"]:
        measured = {}
    inputs = {name: match.name(name, [time]) for name in sources}
    for role, to in columns.items():
        if to and role in ROLES and role not in match.own and not match.name(role):
            raise absent(table, role, columns, role)
    roles |= {key: key for key in map(censoring_name, measured) if key in table.names}
    return Layout(_found(roles), _found(measured), _found(inputs), columns)


def _found(columns: Mapping[str, str | None]) -> dict[str, str]:
    return {name: column for name, column in columns.items() if column}


def _dosing_roles(match: Matcher, observed: tuple[str, ...]) -> dict[str, str | None]:
    """Without EVID, `input amt` makes that column an input and not a dose as well."""
    shareable = match.own - set(observed)
    evid = match.role("evid", shareable)
    amt = match.role("amt", shareable if evid else ())
    details = {role: match.role(role, shareable if amt else ()) for role in DOSE_DETAILS}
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


def absent(table: Table, name: str, columns: Columns, meaning: str) -> DataError:
    """The error for a column that the table lacks."""
    wanted = columns.get(name) or name
    names = [name for name in table.names if name]
    listed = ", ".join(map(shown, names[:_NAMES_SHOWN])) + ", …" * (len(names) > _NAMES_SHOWN)
    return DataError(
        f"there is no column {wanted!r} for {meaning}. The columns are {listed or 'unnamed'}. "
        f"{did_you_mean(wanted, names)} Rename one, or pass columns={{{name!r}: 'its name'}} "
        f"(--column {name}=NAME)".replace("  ", " "),
        table.file,
        column=wanted,
    )

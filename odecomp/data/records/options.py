"""The `columns=` mapping: which column has which role, and how the table is to be read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from odecomp.data.clock import UNIT_NAMES, time_unit
from odecomp.data.files.moments import DATE_ORDERS
from odecomp.data.files.names import clean_name, loose
from odecomp.data.files.table import NUMBER
from odecomp.errors import DataError, did_you_mean
from odecomp.language.model import Model

Columns = Mapping[str, Any]

DOSE_DETAILS = ("cmt", "rate", "dur", "ii", "addl", "ss")
LIMITS = ("loq", "lod", "uloq")
ROLES = (
    *("time", "date", "id", "occasion", "evid", "amt", *DOSE_DETAILS, "mdv"),
    *("name", "value", "dvid", "dv", "cens", *LIMITS),
)
_SETTINGS = ("sheet", "time_unit", "time_origin", "date_order", "comment_mark")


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


def replicate_name(observation: str, number: int) -> str:
    """The name of an observation's column in a cleaned table. They count from 1."""
    return observation if number == 1 else f"replicate{number}({observation})"


@dataclass(frozen=True)
class Options:
    #: By role or model name, in its proper case. None sets a name aside.
    columns: Mapping[str, str | None] = field(default_factory=dict)
    #: The columns that together make the id, if there are several.
    id_parts: tuple[str, ...] = ()
    #: The limits that were given as numbers: `loq`, or `loq(conc)` for one observation.
    limits: Mapping[str, float] = field(default_factory=dict)
    sheet: Any = None
    time_unit: str | None = None
    time_origin: Any = None
    date_order: str | None = None
    #: What a row that is commented out begins with. None stands for the usual marks.
    comment_mark: tuple[str, ...] | None = None

    def sets_aside(self, name: str) -> bool:
        return any(to is None and loose(key) == loose(name) for key, to in self.columns.items())


def read_options(model: Model, given: Columns | None) -> Options:
    if given is None:
        return Options()
    if not isinstance(given, Mapping):
        raise DataError('columns must be a dict, such as {"time": "Day", "id": "Subject"}')
    observed = measurable(model)
    own = (*observed, *input_columns(model))
    limit_keys = [*LIMITS, *(f"{limit}({name})" for limit in LIMITS for name in observed)]
    keys = (*own, *ROLES, *_SETTINGS)
    proper = {"t": "time"} | {loose(key): key for key in (*keys, *limit_keys)}
    proper |= {key: key for key in (*keys, *limit_keys)}
    columns: dict[str, str | None] = {}
    limits: dict[str, float] = {}
    settings: dict[str, Any] = {}
    for name, to in given.items():
        key = proper.get(str(name)) or proper.get(loose(str(name)))
        if key in _SETTINGS and key not in own:
            settings[key] = _setting(key, to)
        elif to is None or (isinstance(to, str) and not to):
            columns[key or str(name)] = None
        elif key is None:
            swapped = f"Write it as {{{to!r}: {name!r}}}." if loose(str(to)) in proper else ""
            raise DataError(
                f"columns maps {name!r}, which is not one of {', '.join(dict.fromkeys(keys))}. "
                f"{did_you_mean(str(name), keys) or swapped}".rstrip()
            )
        elif key in limit_keys and key not in own and (limit := _number(key, to)) is not None:
            limits[key] = limit
        elif not isinstance(to, list | tuple):
            columns[key] = clean_name(to)
        elif not (parts := tuple(map(clean_name, to))) or len(set(parts)) < len(parts):
            raise DataError(f"columns must give {name!r} one or more columns, each once")
        elif key in observed or len(parts) == 1:
            columns |= {replicate_name(key, i): part for i, part in enumerate(parts, 1)}
        elif key == "id":
            columns[key], settings["id_parts"] = "/".join(parts), parts
        else:
            raise DataError(f"only the id and observations can have several columns, not {name!r}")
    return Options(columns, limits=limits, **settings)


def _number(key: str, to: Any) -> float | None:
    """The command gives its numbers as text."""
    if not (isinstance(to, Real) or (isinstance(to, str) and NUMBER.fullmatch(to))):
        return None
    if not math.isfinite(limit := float(str(to).replace(",", "."))):
        raise DataError(f"columns gives {key!r} the limit {to!r}. Give a finite number")
    return limit


def _setting(key: str, to: Any) -> Any:
    if key == "comment_mark":
        return tuple(str(mark) for mark in (to if isinstance(to, list | tuple) else [to]) if mark)
    if to is None or key in ("sheet", "time_origin"):
        return to
    allowed = UNIT_NAMES if key == "time_unit" else DATE_ORDERS
    choice = time_unit(str(to)) if key == "time_unit" else str(to).lower()
    if choice not in allowed:
        raise DataError(f"{key} must be one of {', '.join(allowed)}, not {to!r}")
    return choice

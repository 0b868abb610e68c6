"""Column names: their spellings, their units, and which of them mean something."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from odecomp.data.clock import time_unit

_UNNAMED = "Unnamed: "
#: A cleaned table's own columns, whose brackets hold no unit.
_DERIVED = re.compile(r"(cens|loq|lod|uloq|replicate[0-9]+|restart)\(.*\)")
_BRACKETED = re.compile(r"(.+?)[\s_]*[(\[{（]\s*(.*[^\d\s,].*?)\s*[)\]}）]")
_SET_OFF = re.compile(r"(.+?)(?:\s*,\s*|\s+/\s+|\s+in\s+)(\D.*)")
_SUFFIXED = re.compile(r"(.+?)[\s_./]+([A-Za-z]+)\.?")


def loose(name: str) -> str:
    """The form in which names are compared when case is ignored."""
    return unicodedata.normalize("NFKC", name).casefold()


def clean_name(name: object) -> str:
    return " ".join(str(name).strip().lstrip("#@\ufeff").split())


def is_unnamed(name: str) -> bool:
    return name.startswith(_UNNAMED)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Blank and repeated names filled in as pandas does, so that `columns=` can tell them apart."""
    names = [name or f"{_UNNAMED}{position}" for position, name in enumerate(names)]
    taken, counts = set(names), dict.fromkeys(names, 0)
    for position, name in enumerate(names):
        while counts[name] and names[position] in taken:
            names[position] = f"{name}.{counts[name]}"
            counts[name] += 1
        counts[name] = counts[name] or 1
        taken.add(names[position])
    return names


def split_unit(name: str) -> tuple[str, str | None]:
    """The quantity and the unit of a header such as `Conc [µg/L]`, `[B] / mM` or `time_h`."""
    if _DERIVED.fullmatch(name):
        return name, None
    found = _BRACKETED.fullmatch(name) or _SET_OFF.fullmatch(name)
    if not found and (found := _SUFFIXED.fullmatch(name)):
        timed = loose(found[1]) in ("time", "t") and time_unit(found[2])
        found = found if timed else None
    quantity, unit = (found[1], found[2]) if found else (name, None)
    return quantity[1:-1] if re.fullmatch(r"\[.+\]", quantity) else quantity, unit


def may_be_time(name: str) -> bool:
    """T (°C) and T (cells) are not."""
    quantity, unit = split_unit(name)
    return loose(quantity) != "t" or unit is None or time_unit(unit) is not None


@dataclass(frozen=True)
class Vocabulary:
    """The column names that mean something, in their `loose` form."""

    #: Names for the time column, best first.
    time: tuple[str, ...]
    #: Those among them that the notes above a table often have too.
    dates: frozenset[str]
    known: frozenset[str]
    #: Columns of text, which must not be turned into numbers.
    labels: frozenset[str]
    #: Measurements and doses, each cell of which counts once.
    amounts: frozenset[str]
    #: What the user has said to mean nothing.
    aside: frozenset[str]

    def key(self, name: str) -> str:
        """The name as this vocabulary spells it, without its unit."""
        key = loose(name)
        return key if key in self.known or key in self.labels else loose(split_unit(name)[0])

    def time_position(self, names: Sequence[str]) -> int | None:
        keys = [self.key(name) if may_be_time(name) else loose(name) for name in names]
        return next((keys.index(name) for name in self.time if name in keys), None)

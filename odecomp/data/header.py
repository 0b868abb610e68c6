"""Finding a file's header row and separator from the columns that the model needs."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from odecomp.data.table import NUMBER, loose

#: A header must stand within this many lines of the top.
HEAD_LINES = 200
WHITESPACE = r"\s+"
_SEPARATORS = (",", "\t", ";", "|", WHITESPACE)


@dataclass(frozen=True)
class Vocabulary:
    """The column names that mean something, in their `loose` form."""

    #: Names for the time column, best first.
    time: tuple[str, ...]
    known: frozenset[str]
    #: Columns of text, which must not be turned into numbers.
    labels: frozenset[str]

    def time_position(self, names: Sequence[str]) -> int | None:
        keys = [loose(name) for name in names]
        return next((keys.index(name) for name in self.time if name in keys), None)


@dataclass(frozen=True)
class Header:
    #: Counts from 0.
    line: int
    names: list[str]
    #: (names the time, has a time below it, known names, other names): higher is likelier.
    score: tuple[int, ...]


def clean_name(name: object) -> str:
    return str(name).strip().lstrip("#\ufeff").strip()


def split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        line, separator = line.replace("\t", " ").strip(), " "
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def best_separator(lines: Sequence[str], vocabulary: Vocabulary) -> tuple[str, Header]:
    text = "".join(lines)
    usable = [s for s in _SEPARATORS if s in text or s in (",", WHITESPACE)]
    headers = {s: best_header((split(line, s) for line in lines), vocabulary) for s in usable}
    # Between equals, a real separator beats the spaces inside "Time (h)".
    separator = max(
        headers, key=lambda s: (headers[s].score[:3], s != WHITESPACE and headers[s].score[3])
    )
    header = headers[separator]
    if separator == WHITESPACE and lines[header.line].split()[:1] == ["#"]:
        header = Header(header.line, header.names[1:], header.score)
    return separator, header


def best_header(rows: Iterable[list[str]], vocabulary: Vocabulary) -> Header:
    """The likeliest header. The search ends at one that has a time and a number under it."""
    best = Header(0, [], (0, 0, 0, 0))
    above: Header | None = None
    for line, cells in enumerate(rows):
        if not any(cells):
            continue
        if above is not None and _holds_time(cells, above, vocabulary):
            found = Header(above.line, above.names, (1, 1, *above.score[2:]))
            return max(found, best, key=lambda header: header.score[2])
        names = [clean_name(cell) for cell in cells]
        known = sum(loose(name) in vocabulary.known for name in names)
        timed = vocabulary.time_position(names) is not None
        words = sum(bool(name) and not NUMBER.fullmatch(name) for name in names)
        header = Header(line, names, (timed, 0, known, words - 1))
        above = header if timed else None
        if not best.names or header.score > best.score:
            best = header
    return best


def _holds_time(cells: list[str], header: Header, vocabulary: Vocabulary) -> bool:
    position = vocabulary.time_position(header.names) or 0
    return any(NUMBER.fullmatch(cell) for cell in cells[position : position + 1])

"""The two errors that bad input raises. Each names the place and the cure."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

_EXCERPT = 100


@dataclass(frozen=True)
class Place:
    """A spot in the model text. Lines and columns count from 1."""

    line: int
    column: int
    source_line: str


class ModelError(ValueError):
    """The model text, or a value or setting given for the model, cannot be used."""

    def __init__(self, message: str, place: Place | None = None, suggestion: str = "") -> None:
        super().__init__(message, place, suggestion)
        self.message, self.place, self.suggestion = message, place, suggestion
        self.line = place.line if place else None
        self.column = place.column if place else None

    def __str__(self) -> str:
        lines = [self.message]
        if self.place:
            line, column = self.place.line, self.place.column
            skip = max(0, column - _EXCERPT // 2) if column > _EXCERPT else 0
            excerpt = self.place.source_line[skip : skip + _EXCERPT].replace("\t", " ")
            lines = [
                f"line {line}, column {column}: {self.message}",
                f"    {excerpt}",
                f"    {' ' * (column - 1 - skip)}^",
            ]
        return "\n".join([*lines, self.suggestion]).rstrip()


class DataError(ValueError):
    """The data cannot be used. `row` is a file's line, or counts a frame's rows from 1."""

    def __init__(
        self,
        message: str,
        file: str | None = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__(message, file, row, column)
        self.message, self.file, self.row, self.column = message, file, row, column

    def __str__(self) -> str:
        row = None if self.row is None else f"row {self.row}"
        column = None if self.column is None else f"column {self.column!r}"
        place = ", ".join(part for part in (self.file, row, column) if part)
        return f"{place}: {self.message}" if place else self.message


def check_choice(name: str, value: object, *allowed: str) -> None:
    if value not in allowed:
        raise ModelError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or "" if none is near."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    near = get_close_matches(name.lower(), by_lower, n=1)
    return f"Did you mean {by_lower[near[0]]!r}?" if near else ""

"""The rows of a table that are not data: titles, units, footers and records commented out."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from odecomp.arrays import Bools, Ints
from odecomp.data.clock import time_unit
from odecomp.data.files.moments import is_time
from odecomp.data.files.names import Vocabulary, is_unnamed, loose
from odecomp.data.files.table import (
    MISSING_NUMBER,
    NUMBER,
    Table,
    distinct,
    passing,
    plain_numbers,
)

_MAX_NOTES = 50
#: NONMEM's marks are #, @ and C. The others begin comments in other programs.
_SIGNS, _LETTERS = "#@;*!%/", "Cc"
_SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_DATA, _COMMENT, _EITHER = range(3)
_NONMEM = {"amt", "evid", "dv", "mdv"}


def without_notes(table: Table, vocabulary: Vocabulary) -> Table:
    """Drop remarks that start with #, and rows with no number above or below the data."""
    position = vocabulary.time_position(table.names)
    if position is None or not len(table) or table.fetch(position).dtype.kind == "i":
        return table
    times = table.fetch(position)
    untimed = np.isnan(plain_numbers(times))
    if not untimed.any():
        return table
    columns = [table.fetch(i) for i in range(len(table.names))]
    notes = np.zeros(len(table), bool)
    if columns[0].dtype.kind == "O":
        for row in np.flatnonzero(untimed & _begins_with(columns[0], "#")).tolist():
            error = _SHEET_ERROR.match(str(columns[0][row]))
            notes[row] = not (error or is_time(str(times[row]).strip()))
    for edge in (range(len(table)), reversed(range(len(table)))):
        for row in islice(edge, _MAX_NOTES):
            numbered = any(_is_number(column[row]) for column in columns)
            if not notes[row] and (numbered or is_time(str(times[row]).strip())):
                break
            notes[row] = True
    if notes[0]:
        below = ["" if pd.isna(c[0]) else str(c[0]).strip(" ()[]") for c in columns]
        if time_unit(below[position]):
            units = zip(table.names, below, strict=True)
            table = replace(
                table, units={n: u for n, u in units if u not in (*MISSING_NUMBER, "-")}
            )
    return table.keeping(~notes)


def _is_number(cell: object) -> bool:
    return bool(NUMBER.fullmatch(str(cell).strip().lstrip("<>−")))


def _begins_with(cells: np.ndarray | pd.Categorical, marks: str) -> Bools:
    if isinstance(cells, pd.Categorical):
        marked = _begins_with(cells.categories.to_numpy(), marks)
        return np.append(marked, False)[cells.codes] if marked.any() else np.zeros(len(cells), bool)
    try:
        firsts = np.asarray(cells, object).astype("U1")
    except ValueError:  # lists and the like
        return np.zeros(len(cells), bool)
    return np.isin(firsts.view(np.uint32), list(map(ord, marks)))


def without_comments(table: Table, vocabulary: Vocabulary, marks: tuple[str, ...] | None) -> Table:
    """Drop the records whose first cell begins with one of `marks`, by default the usual ones."""
    if not table.names or not len(table) or table.fetch(0).dtype.kind != "O":
        return table
    if marks is None and not _begins_with(table.fetch(0), _SIGNS + _LETTERS).any():
        return table
    column, (codes, texts) = table.names[0], distinct(table.fetch(0))
    if marks is not None:
        return _dropping(table, np.array([*(x.startswith(marks) for x in texts), False])[codes])
    verdicts = _verdicts(table, vocabulary, codes, texts, _SIGNS)
    if vocabulary.key(column) not in vocabulary.aside:
        others = ["." if verdict else text for text, verdict in zip(texts, verdicts, strict=True)]
        verdicts += _verdicts(table, vocabulary, codes, others, _LETTERS)
    by_row = np.append(verdicts, _DATA)[codes]
    if (by_row == _EITHER).any():
        sure, found = _marks_of(texts, verdicts == _COMMENT), _marks_of(texts, verdicts != _DATA)
        table.refuse(
            by_row == _EITHER,
            column,
            "the row may be commented out, or {cell} may be a label. To leave such rows out, pass "
            f"{passing(comment_mark=found)}. To keep them, pass {passing(comment_mark=sure)}",
        )
    return _dropping(table, by_row == _COMMENT)


def _marks_of(texts: list[str], chosen: Bools) -> str | list[str] | None:
    """The shortest beginnings that tell the chosen texts from the others, as `comment_mark`."""
    others = [text for text, marked in zip(texts, chosen, strict=True) if not marked]
    marks: list[str] = []
    for text in sorted(texts[code] for code in np.flatnonzero(chosen)):
        if not text.startswith(tuple(marks)):
            beginnings = (text[:length] for length in range(1, len(text)))
            free = (b for b in beginnings if not any(other.startswith(b) for other in others))
            marks.append(next(free, text))
    return marks if len(marks) > 1 else marks[0] if marks else None


def _dropping(table: Table, comments: Bools) -> Table:
    if not comments.any():
        return table
    return table.keeping(~comments).remarking(f"Rows that are commented out: {comments.sum():,}")


def _shape(text: str) -> str:
    return "9" if is_time(text) or _is_number(text) else re.sub(r"\d+", "9", text)


def _verdicts(
    table: Table, vocabulary: Vocabulary, codes: Ints, texts: list[str], marks: str
) -> Ints:
    """For each text of the first column. A mark stands before what the column holds, or alone."""
    filled = [text for text in texts if text not in MISSING_NUMBER and not _SHEET_ERROR.match(text)]
    rests = {text: text.lstrip(marks).strip() for text in filled if text[0] in marks}
    usual = [text for text in filled if text not in rests]
    key = vocabulary.key(column := table.names[0])
    label = key in vocabulary.labels
    # Labels may begin like a mark, as C1 does. CC1 beside it is still suspect.
    known = set(filled)
    echoes = np.array([text in rests and text[1:].strip() in known for text in texts])
    if not rests or (not usual and (label or (len(filled) == len(texts) and codes.min() >= 0))):
        return np.where(echoes, _EITHER, _DATA)
    shapes = set(map(_shape, usual))
    of_numbers = key in vocabulary.known and not label
    numeric = of_numbers or shapes <= {"9", "C9", "c9"}
    nonmem = bool(_NONMEM & set(map(loose, table.names)))
    for_marks = numeric and (key in ("c", "comment", "ignore") or is_unnamed(column))
    if marks == _LETTERS:
        for_marks &= key == "c" or nonmem
    # Numbers that never repeat count the rows, and name no subject.
    counts = nonmem and numeric and len(texts) >= len(table) - 1 and not label
    plain = counts or for_marks or of_numbers

    def verdict(text: str) -> int:
        if text not in rests:
            return _DATA
        if text[0] in "#@":
            return _COMMENT if plain or (nonmem and (numeric or not label)) else _EITHER
        if nonmem and numeric and re.match(r".\s+[^\W\d]", text):  # a remark in words
            return _COMMENT
        fits = _shape(rests[text]) in shapes or (numeric and rests[text] in MISSING_NUMBER)
        # Under `comment`, a word such as "checked" is a remark and not a mark.
        return (
            _COMMENT
            if (for_marks and key == "c") or (plain and fits)
            else _EITHER
            if fits
            else _DATA
        )

    verdicts = np.array(list(map(verdict, texts)))
    return np.where(echoes & (verdicts == _DATA), _EITHER, verdicts)

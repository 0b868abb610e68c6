"""Text tables and Excel workbooks as a `Table`."""

import io
import re
import warnings
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from odecomp.data.files.header import (
    HEAD_LINES,
    WHITESPACE,
    Vocabulary,
    best_separator,
    split,
)
from odecomp.data.files.table import (
    GROUPED,
    MISSING_NUMBER,
    NUMBER,
    Table,
    check_size,
    loose,
    plain_numbers,
    row_limit,
)
from odecomp.data.files.workbooks import read_workbook
from odecomp.errors import DataError

MAX_LINE = 100_000
_MAX_NOTES = 50
_LONG_LABEL = 48
_EXTRA_CELLS = (
    "the row has more cells than the header has names. Check for a decimal comma, or for text "
    "that holds the separator and needs quotes"
)


def read_file(path: Path, vocabulary: Vocabulary) -> Table:
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _without_notes(read_workbook(path, vocabulary), vocabulary)
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            return _read_text(
                stream if stream.seekable() else io.StringIO(stream.read()), str(path), vocabulary
            )
    except OSError as error:
        if "\n" in str(path):
            raise DataError("the data must be the path of a file, not its text") from None
        raise DataError(f"the file cannot be read: {error.strerror}", str(path)) from None


def _read_text(stream: TextIO, file: str, vocabulary: Vocabulary) -> Table:
    lines = _head(stream, file)
    separator, header = best_separator(lines, vocabulary)
    top = header.line + 1
    body = [split(line, separator) for line in lines[top:]]
    names = _with_row_names(header.names, body) if separator == WHITESPACE else header.names
    rows = np.arange(0)
    if vocabulary.time_position(names) is None:  # the layout will say what is missing
        return Table(names, lambda _: rows, rows, file)
    comma = _writes_decimal_commas(names, body, vocabulary)
    width = max([len(names), *map(len, body)]) + 1
    limit = row_limit(width)
    labels = {
        i: max((len(cells[i].encode()) for cells in body if i < len(cells)), default=0)
        for i, name in enumerate(names)
        if loose(name) in vocabulary.labels
    }
    options = {"sep": separator, "decimal": "," if comma and separator != "," else "."}
    try:
        columns = _parse(stream, top, width, labels, nrows=limit + 1, **options)
    except pd.errors.ParserError as error:
        raise _unparsable(str(error), file, top) from None
    rows = np.arange(top + 1, top + 1 + len(columns[0]))
    check_size(len(rows), file, limit)
    table = Table(names, columns.__getitem__, rows, file, comma)
    table = _without_notes(table, vocabulary)
    _check_widths(table, stream, separator, width)
    return table


def _parse(
    stream: TextIO, top: int, width: int, labels: dict[int, int], **options: Any
) -> list[Any]:
    """The columns below the header. `labels` gives the usual length of each column of text.

    Those are read as bytes of fixed length, which takes a third of the time that strings do.
    """
    sizes = {i: 8 * (length // 8 + 1) for i, length in labels.items() if length < _LONG_LABEL}
    stream.seek(0)
    for _ in range(top):
        stream.readline()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `Table` reads mixed columns
        frame = pd.read_csv(
            stream,
            header=None,
            names=range(width),
            dtype={i: f"S{sizes[i]}" if i in sizes else object for i in labels},
            keep_default_na=False,
            na_values={i: ("",) if i in labels else MISSING_NUMBER for i in range(width)},
            skip_blank_lines=False,
            skipinitialspace=True,
            **options,
        )
    columns = [np.asarray(frame[i]) for i in range(width)]
    for i, size in sizes.items():
        cells = np.ascontiguousarray(columns[i], f"S{size}")
        if cells.view(np.uint8)[size - 1 :: size].any():  # a longer label was cut
            return _parse(stream, top, width, labels | {i: _LONG_LABEL}, **options)
        columns[i] = _categorical(cells)
    return columns


def _categorical(cells: np.ndarray) -> pd.Categorical:
    """Factorise bytes eight at a time."""
    words = cells.view(np.uint64).reshape(-1, cells.itemsize // 8).T
    codes, distinct = pd.factorize(words[0], size_hint=1024)  # a table that fits the cache
    examples = distinct.view("S8")
    for word in words[1:]:
        codes, distinct = pd.factorize(codes * len(cells) + pd.factorize(word)[0])
        examples = np.empty(len(distinct), cells.dtype)
        examples[codes] = cells
    if (examples == b"").any():
        codes[words[0] == 0] = -1
    texts = pd.Index(list(map(bytes.decode, examples.tolist())), dtype=object)
    return pd.Categorical.from_codes(codes, texts, validate=False)


def _head(stream: TextIO, file: str) -> list[str]:
    lines = list(islice(iter(lambda: stream.readline(MAX_LINE), ""), HEAD_LINES))
    text = "".join(lines)
    if not text.strip():
        raise DataError("the file is empty", file)
    if "\0" in text:
        raise DataError(
            "the file is not UTF-8 text: it is binary, or UTF-16. Save it as CSV UTF-8 or as .xlsx",
            file,
        )
    if max(map(len, lines)) >= MAX_LINE:
        raise DataError(f"a line is longer than {MAX_LINE:,} characters, which is the limit", file)
    return lines


def _with_row_names(names: list[str], body: list[list[str]]) -> list[str]:
    """R and pandas print a first column of row numbers, which has no name."""
    rows = [cells for cells in body if cells]
    numbered = all(len(cells) == len(names) + 1 and cells[0].isdecimal() for cells in rows)
    firsts = [cells[0] for cells in rows]
    counts = any(firsts == [str(i + base) for i in range(len(rows))] for base in (0, 1))
    return ["", *names] if len(rows) > 1 and numbered and counts else names


def _writes_decimal_commas(names: list[str], body: list[list[str]], vocabulary: Vocabulary) -> bool:
    """Whether a column that is in use holds a number such as 0,5 and none such as 0.5."""
    used = [
        i for i, name in enumerate(names) if loose(name) in vocabulary.known - vocabulary.labels
    ]
    cells = [row[i].lstrip("<> ") for row in body for i in used if i < len(row)]
    clear = "".join(c for c in cells if NUMBER.fullmatch(c) and not GROUPED.fullmatch(c))
    return "," in clear and "." not in clear


def _unparsable(complaint: str, file: str, top: int) -> DataError:
    if line := re.search(r"fields in line (\d+)", complaint):
        return DataError(_EXTRA_CELLS, file, top + int(line[1]))
    if row := re.search(r"inside string starting at row (\d+)", complaint):
        message = "a quotation mark is never closed. The file may have been cut short"
        return DataError(message, file, top + int(row[1]) + 1)
    return DataError(f"the file is not a table ({complaint.strip()})", file)


def _check_widths(table: Table, stream: TextIO, separator: str, width: int) -> None:
    """Refuse rows with cells to spare, and short rows whose cells may have slipped or been lost."""
    named = len(table.names)
    for position in range(named, width):
        cells = table.fetch(position)
        extra = ~pd.isna(cells)
        extra[extra] = [bool(str(cell).strip()) for cell in cells[extra]]
        table.refuse(extra, None, _EXTRA_CELLS)
    open_ended = table.rows[pd.isna(table.fetch(named - 1))]
    if separator != WHITESPACE:
        open_ended = open_ended[open_ended == table.rows[-1:]] if len(table) else open_ended
    if not len(open_ended):
        return
    stream.seek(0)
    suspects = set(open_ended.tolist())
    for row, line in enumerate(stream, 1):
        if row in suspects and 0 < _count_cells(line, separator) < named:
            if separator == WHITESPACE:
                message = "the row has too few cells. Write NA or . where a value is missing"
                raise DataError(message, table.file, row)
            if not line.endswith("\n"):
                message = "the last row is incomplete: the file seems to have been cut short"
                raise DataError(message, table.file, row)


def _count_cells(line: str, separator: str) -> int:
    plain = separator == WHITESPACE and '"' not in line
    return len(line.split() if plain else split(line, separator))


def _without_notes(table: Table, vocabulary: Vocabulary) -> Table:
    """Drop comments that start with #, and rows with no number above or below the data."""
    position = vocabulary.time_position(table.names)
    if position is None or not len(table) or table.fetch(position).dtype.kind == "i":
        return table
    untimed = np.isnan(plain_numbers(table.fetch(position)))
    if not untimed.any():
        return table
    columns = [table.fetch(i) for i in range(len(table.names))]
    notes = np.zeros(len(table), bool)
    if columns[0].dtype.kind == "O":
        firsts = np.asarray(columns[0][untimed], object).astype(np.dtypes.StringDType())
        notes[untimed] = np.strings.startswith(firsts, "#") & ~np.strings.startswith(firsts, "#N/A")
    for edge in (range(len(table)), reversed(range(len(table)))):
        for row in islice(edge, _MAX_NOTES):
            if not notes[row] and any(_is_number(column[row]) for column in columns):
                break
            notes[row] = True
    return table.keeping(~notes)


def _is_number(cell: object) -> bool:
    return bool(NUMBER.fullmatch(str(cell).strip().lstrip("<>−")))

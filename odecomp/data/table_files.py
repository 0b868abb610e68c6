"""Text tables and Excel workbooks as a `Table`."""

import re
import warnings
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from odecomp.data.header import (
    HEAD_LINES,
    WHITESPACE,
    Header,
    Vocabulary,
    best_header,
    best_separator,
    split,
)
from odecomp.data.table import (
    GROUPED,
    MAX_ROWS,
    MISSING_NUMBER,
    NUMBER,
    Table,
    check_size,
    loose,
    plain_numbers,
)
from odecomp.errors import DataError

MAX_CELLS = 200_000_000
MAX_LINE = 100_000
_MAX_NOTES = 50
_EXTRA_CELLS = (
    "the row has more cells than the header has names. Check for a decimal comma, or for text "
    "that holds the separator and needs quotes"
)


def read_file(path: Path, vocabulary: Vocabulary) -> Table:
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            table = _read_workbook(path, vocabulary)
        else:
            with path.open(encoding="utf-8-sig", errors="replace") as stream:
                table = _read_text(stream, str(path), vocabulary)
    except OSError as error:
        if "\n" in str(path):
            raise DataError("the data must be the path of a file, not its text") from None
        raise DataError(f"the file cannot be read: {error.strerror}", str(path)) from None
    return _without_notes(table, vocabulary)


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
    limit = min(MAX_ROWS, MAX_CELLS // width)
    labels = [i for i, name in enumerate(names) if loose(name) in vocabulary.labels]
    stream.seek(0)
    for _ in range(top):
        stream.readline()
    try:
        frame = pd.read_csv(
            stream,
            sep=separator,
            header=None,
            names=range(width),
            nrows=limit + 1,
            dtype=dict.fromkeys(labels, "category"),
            decimal="," if comma and separator != "," else ".",
            keep_default_na=False,
            na_values={i: ("",) if i in labels else MISSING_NUMBER for i in range(width)},
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise _unparsable(str(error), file, top) from None
    check_size(len(frame), file, limit)
    columns = [frame[i].array if i in labels else frame[i].to_numpy() for i in range(width)]
    table = Table(names, columns.__getitem__, np.arange(len(frame)) + top + 1, file, comma)
    _check_widths(_without_notes(table, vocabulary), stream, separator, width)
    return table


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
        if row in suspects and line.strip() and len(split(line, separator)) < named:
            if separator == WHITESPACE:
                message = "the row has too few cells. Write NA or . where a value is missing"
                raise DataError(message, table.file, row)
            if not line.endswith("\n"):
                message = "the last row is incomplete: the file seems to have been cut short"
                raise DataError(message, table.file, row)


def _without_notes(table: Table, vocabulary: Vocabulary) -> Table:
    """Drop comments that start with #, and rows with no number above or below the data."""
    position = vocabulary.time_position(table.names)
    if position is None or not len(table):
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


def _read_workbook(path: Path, vocabulary: Vocabulary) -> Table:
    file = str(path)
    sheets = _sheets(path)
    headers = {name: best_header(_texts(cells), vocabulary) for name, cells in sheets.items()}
    top = max((header.score[:3] for header in headers.values()), default=None)
    chosen = [name for name, header in headers.items() if header.score[:3] == top and header.names]
    if not chosen:
        raise DataError("the workbook is empty", file)
    header: Header = headers[chosen[0]]
    if len(chosen) > 1 and header.score[0]:
        raise DataError(
            f"the sheets {', '.join(map(repr, chosen))} all hold data. Keep one, or pass "
            "pandas.read_excel(path, sheet_name=...)",
            file,
        )
    cells = sheets[chosen[0]][header.line + 1 :]
    return Table(header.names, lambda i: cells[:, i], np.arange(len(cells)) + header.line + 2, file)


def _sheets(path: Path) -> dict[Any, np.ndarray]:
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and other parts that do not matter here
        try:
            frames = pd.read_excel(
                stream, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            message = f"the file is not a whole Excel workbook ({error}). Save it again as .xlsx"
            raise DataError(message, str(path)) from None
    return {name: frame.to_numpy() for name, frame in frames.items()}


def _texts(cells: np.ndarray) -> list[list[str]]:
    return [[str(cell).strip() for cell in row] for row in cells[:HEAD_LINES]]

"""Text files as a `Table`."""

import bz2
import gzip
import io
import lzma
import re
import warnings
import zlib
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from odecomp.arrays import Ints
from odecomp.data.files.header import HEAD_LINES, WHITESPACE, best_separator, split
from odecomp.data.files.names import Vocabulary, distinct_names
from odecomp.data.files.notes import without_comments, without_notes
from odecomp.data.files.table import (
    GROUPED,
    MISSING_NUMBER,
    NUMBER,
    Table,
    check_size,
    points_group,
    row_limit,
)
from odecomp.errors import DataError

MAX_LINE = 100_000
MAX_UNPACKED = 2**31
_CHUNK = 2**20
_LONG_LABEL = 48
_QUOTED = re.compile(r'(?<![^,;\t\n])"[^"]{0,200}"(?![^,;\t\n])')
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_EXTRA_CELLS = (
    "the row has more cells than the header has names. Check for a decimal comma, or for text "
    "that holds the separator and needs quotes"
)


def read_text(path: Path, vocabulary: Vocabulary, comment_marks: tuple[str, ...] | None) -> Table:
    file, content = str(path), _content(path)
    lines = _head(content, file)
    separator, header = best_separator(lines, vocabulary)
    top = header.line + 1
    body = [split(line, separator) for line in lines[top:]]
    names = _with_row_names(header.names, body) if separator == WHITESPACE else header.names
    names, rows = distinct_names(names), np.arange(0)
    if vocabulary.time_position(names) is None:  # the layout will say what is missing
        return Table(names, lambda _: rows, rows, file)
    comma = _writes_decimal_commas(names, body, vocabulary, separator)
    width = max([len(names), *map(len, body)]) + 1
    limit = row_limit(width)
    labels = {
        i: max((len(cells[i].encode()) for cells in body if i < len(cells)), default=0)
        for i, name in enumerate(names)
        if vocabulary.key(name) in vocabulary.labels
    }
    decimal = "," if comma and separator != "," else "."
    parse = partial(_read_csv, content, top, width, sep=separator, decimal=decimal, nrows=limit + 1)
    try:
        columns = _parse(parse, width, labels)
    except pd.errors.ParserError as error:
        raise _unparsable(str(error), file, top) from None
    rows = np.arange(top + 1, top + 1 + len(columns[0]))
    check_size(len(rows), file, limit)

    def dotted_rows(position: int) -> Ints:
        cells = np.asarray(parse(dtype="S3", na_filter=False)[position], "S3")
        return rows[np.strings.strip(cells) == b"."]

    table = Table(names, columns.__getitem__, rows, file, comma, dotted_rows=dotted_rows)
    table = without_comments(without_notes(table, vocabulary), vocabulary, comment_marks)
    _check_widths(table, content, separator, width)
    return table


def _content(path: Path) -> bytes:
    """The file as UTF-8, with plain line ends."""
    from bs4 import UnicodeDammit

    opener = _OPENERS.get(path.suffix.lower())
    raw = _unpacked(path, opener) if opener else path.read_bytes()
    decoded = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"])
    same = decoded.original_encoding == "utf-8" and not decoded.contains_replacement_characters
    content = decoded.markup if same else (decoded.unicode_markup or "").encode()  # spares a copy
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _unpacked(path: Path, opener: Callable[..., Any]) -> bytes:
    try:
        with opener(path) as stream:
            raw = b"".join(islice(iter(partial(stream.read, _CHUNK), b""), MAX_UNPACKED // _CHUNK))
            if not stream.read(1):
                return raw
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        message = f"the file cannot be unpacked ({error}). Copy it again, or correct its ending"
        raise DataError(message, str(path)) from None
    raise DataError(f"the file unpacks to more than the limit of {MAX_UNPACKED:,} bytes", str(path))


def _read_csv(content: bytes, top: int, width: int, **options: Any) -> pd.DataFrame:
    """The rows below the header."""
    stream = io.BytesIO(content)
    for _ in range(top):
        stream.readline()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `Table` reads mixed columns
        return pd.read_csv(
            stream,
            header=None,
            names=range(width),
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=content.find(b" ", stream.tell()) >= 0,  # which costs a sixth more
            **options,
        )


def _parse(parse: Callable[..., pd.DataFrame], width: int, labels: dict[int, int]) -> list[Any]:
    """The columns below the header. `labels` gives the usual length of each column of text.

    Those are read as bytes of fixed length, which takes a third of the time that strings do.
    """
    sizes = {i: 8 * (length // 8 + 1) for i, length in labels.items() if length < _LONG_LABEL}
    frame = parse(
        dtype={i: f"S{sizes[i]}" if i in sizes else object for i in labels},
        na_values={i: ("",) if i in labels else MISSING_NUMBER for i in range(width)},
    )
    columns = [np.asarray(frame[i]) for i in range(width)]
    for i, size in sizes.items():
        cells = np.ascontiguousarray(columns[i], f"S{size}")
        if cells.view(np.uint8)[size - 1 :: size].any():  # a longer label was cut
            return _parse(parse, width, labels | {i: _LONG_LABEL})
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


def _head(content: bytes, file: str) -> list[str]:
    stream = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    lines = list(islice(iter(lambda: stream.readline(MAX_LINE), ""), HEAD_LINES))
    text = "".join(lines)
    if not text.strip():
        raise DataError("the file is empty", file)
    if "\0" in text:
        raise DataError("the file is binary, not text. Save it as CSV or as .xlsx", file)
    if max(map(len, lines)) >= MAX_LINE:
        raise DataError(f"a line is longer than {MAX_LINE:,} characters, which is the limit", file)
    return _unwrapped(text)


def _unwrapped(text: str) -> list[str]:
    """The lines. A row with line breaks in its cells stands whole on its last, below blank ones."""
    joined = _QUOTED.sub(lambda cell: cell[0].replace("\n", "\0"), text)
    lines = []
    for row in joined.removesuffix("\n").split("\n"):
        lines += ["\n"] * row.count("\0") + [row.replace("\0", " ") + "\n"]
    return lines


def _with_row_names(names: list[str], body: list[list[str]]) -> list[str]:
    """R and pandas print a first column of row numbers, which has no name."""
    rows = [cells for cells in body if cells]
    numbered = all(len(cells) == len(names) + 1 and cells[0].isdecimal() for cells in rows)
    firsts = [cells[0] for cells in rows]
    counts = any(firsts == [str(i + base) for i in range(len(rows))] for base in (0, 1))
    return ["", *names] if len(rows) > 1 and numbered and counts else names


def _writes_decimal_commas(
    names: list[str], body: list[list[str]], vocabulary: Vocabulary, separator: str
) -> bool:
    """Whether a column in use holds a number such as 0,5 or 1.200, and none such as 0.5."""
    numeric = vocabulary.known - vocabulary.labels
    used = [i for i, name in enumerate(names) if vocabulary.key(name) in numeric]
    columns = [[row[i].lstrip("<> ") for row in body if i < len(row)] for i in used]
    cells = (cell for column in columns for cell in column)
    clear = "".join(c for c in cells if NUMBER.fullmatch(c) and not GROUPED.fullmatch(c))
    grouped = separator != "," and any(map(points_group, columns))
    return ("," in clear or grouped) and "." not in clear


def _unparsable(complaint: str, file: str, top: int) -> DataError:
    if line := re.search(r"fields in line (\d+)", complaint):
        return DataError(_EXTRA_CELLS, file, top + int(line[1]))
    if row := re.search(r"inside string starting at row (\d+)", complaint):
        message = "a quotation mark is never closed. The file may have been cut short"
        return DataError(message, file, top + int(row[1]) + 1)
    return DataError(f"the file is not a table ({complaint.strip()})", file)


def _check_widths(table: Table, content: bytes, separator: str, width: int) -> None:
    """Refuse rows with cells to spare, and short rows whose cells may have slipped or been lost."""
    named = len(table.names)
    for position in range(named, width):
        cells = table.fetch(position)
        extra = ~pd.isna(cells)
        extra[extra] = [bool(str(cell).strip()) for cell in cells[extra]]
        table.refuse(extra, None, _EXTRA_CELLS)
    # With a separator, only the last row can have lost cells unnoticed.
    part = slice(None) if separator == WHITESPACE else slice(-1, None)
    open_ended = table.rows[part][pd.isna(table.fetch(named - 1)[part])]
    if not len(open_ended):
        return
    if separator == WHITESPACE:
        suspects = set(open_ended.tolist())
        for row, line in enumerate(io.BytesIO(content), 1):
            if row in suspects and 0 < _count_cells(line.decode(), separator) < named:
                message = "the row has too few cells. Write NA or . where a value is missing"
                raise DataError(message, table.file, row)
    elif open_ended[-1] > content.count(b"\n") and _count_cells(_last(content), separator) < named:
        message = "the last row is incomplete: the file seems to have been cut short"
        raise DataError(message, table.file, int(open_ended[-1]))


def _last(content: bytes) -> str:
    return content[content.rfind(b"\n") + 1 :].decode()


def _count_cells(line: str, separator: str) -> int:
    plain = separator == WHITESPACE and '"' not in line
    return len(line.split() if plain else split(line, separator))

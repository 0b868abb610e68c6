"""A table of raw cells, and their conversion to numbers and labels."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.files.names import split_unit
from odecomp.errors import DataError

MAX_ROWS = 10_000_000
MAX_CELLS = 200_000_000

MISSING = ("", "NA", ".")
#: How programs spell a missing number. As labels, these are ordinary text.
MISSING_NUMBER = (*MISSING, "na", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "NULL", "null")

NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
#: 1,234 or 1.234: the mark could also separate thousands.
GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
#: The marks of `Table.measurements`. A value that was not detected is below a limit of its own.
BELOW, ABOVE, UNDETECTED = 1, -1, 2
_SIGN = re.compile(r"([<≤>≥]?)=?\s*(.*)", re.S)
_CENSORING = {"": 0, "<": BELOW, "≤": BELOW, ">": ABOVE, "≥": ABOVE}
#: Words for a censored value, in lower case and without spaces or punctuation.
_LIMIT_WORDS = {
    BELOW: re.compile(r"(<|b|below)(l?loq|lq|ql|limit.*)|l?loq|n[o]?t?q(uantifi.*)?"),
    ABOVE: re.compile(r"(>|a|above)(u?loq|lq|ql|limit.*)|uloq"),
    UNDETECTED: re.compile(r"(<|b|below)(l?lod|ld|m?dl)|lod|nd|(not|non|un)detect.*"),
}
_ROWS_SHOWN = 5
_TEXT_SHOWN = 40
_SAMPLE = 200


def passing(names: Mapping[str, Any] | None = None, **more: Any) -> str:
    """A cure, in a form that can be pasted into the call."""
    return f"columns={dict(names or {}) | more!r}"


def shown(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= _TEXT_SHOWN else text[:_TEXT_SHOWN] + "…")


def row_limit(width: int) -> int:
    return min(MAX_ROWS, MAX_CELLS // max(width, 1))


def check_size(rows: int, file: str | None = None, limit: int = MAX_ROWS) -> None:
    if rows > limit:
        raise DataError(f"the table has more than {limit:,} rows, which is the limit", file)


@dataclass(frozen=True)
class Labels:
    """A column of text: each row's index into `levels`, or -1 where the cell is missing."""

    codes: Ints
    levels: list[str]

    def lookup(self, values: Sequence[Any], missing: Any) -> np.ndarray:
        """For each row, the entry of `values` that stands for its level."""
        return np.array([*values, missing], object if missing == "" else None)[self.codes]


@dataclass
class Table:
    names: list[str]
    #: The cells of the column at a position, as an array or a `pandas.Categorical`.
    fetch: Callable[[int], Any]
    #: Each row's number, as `DataError` counts.
    rows: Ints
    file: str | None = None
    #: Whether the file is known to write 0.5 as 0,5.
    decimal_comma: bool = False
    #: The column whose label a message about a row should give.
    id_column: str | None = None
    sheet: str | None = None
    #: By column, from a row of units under the header.
    units: Mapping[str, str] = field(default_factory=dict)
    #: By column, the first row with a formula whose value the workbook does not hold.
    uncomputed: Mapping[str, int] = field(default_factory=dict)
    #: For the column at a position, the numbers of the rows whose `.` was parsed as missing.
    dotted_rows: Callable[[int], Ints] | None = None
    #: What the summary should say about how the table was read.
    remarks: tuple[str, ...] = ()
    _labels: dict[str, Labels] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, column: str) -> Any:
        return self.fetch(self.names.index(column))

    def keeping(self, kept: Bools) -> "Table":
        fetch = self.fetch
        return replace(self, fetch=lambda i: fetch(i)[kept], rows=self.rows[kept], _labels={})

    def adding(self, name: str, cells: Any) -> "Table":
        fetch, last = self.fetch, len(self.names)
        return replace(
            self, names=[*self.names, name], fetch=lambda i: cells if i == last else fetch(i)
        )

    def remarking(self, remark: str) -> "Table":
        return replace(self, remarks=(*self.remarks, remark))

    def unit(self, column: str) -> str | None:
        return split_unit(column)[1] or self.units.get(column)

    def refuse(self, bad: Bools, column: str | None, message: str) -> None:
        """Raise if any row is bad. `{cell}` in the message stands for the first one's content."""
        if bad.any():
            self.fail(np.flatnonzero(bad), column, message)

    def fail(self, positions: Ints, column: str | None, message: str) -> NoReturn:
        positions = np.unique(positions)
        first, others = positions[0], self.rows[positions[1:]]
        if column is not None:
            message = message.replace("{cell}", shown(_text(self.cells(column)[first])))
        if self.id_column not in (None, column):
            message = f"subject {_text(self.cells(self.id_column)[first])}: {message}"
        if len(others):
            more = f" and {len(others) - _ROWS_SHOWN:,} more" if len(others) > _ROWS_SHOWN else ""
            listed = ", ".join(map(str, others[:_ROWS_SHOWN]))
            message += f" (also row{'s' * (len(others) > 1)} {listed}{more})"
        raise DataError(message, self.file, int(self.rows[first]), column)

    def filled(self, column: str) -> Bools:
        """Where the column holds anything but a mark for a missing value."""
        cells = self.cells(column)
        if cells.dtype.kind != "O":
            return ~pd.isna(cells)
        codes, texts = distinct(cells)
        return np.array([*(text not in MISSING_NUMBER for text in texts), False])[codes]

    def dotted(self, column: str) -> Bools:
        """Where the column holds a `.`, which NONMEM reads as 0."""
        if self.dotted_rows is not None:
            return np.isin(self.rows, self.dotted_rows(self.names.index(column)))
        codes, texts = distinct(self.cells(column))
        return Labels(codes, texts).lookup([text == "." for text in texts], False)

    def holds_numbers(self, column: str) -> bool:
        """Whether the column has numbers and little else, to judge by its first cells."""
        cells = self.cells(column)
        if cells.ndim != 1 or cells.dtype.kind not in "fiuO":
            return False
        if cells.dtype.kind != "O":
            return not np.isnan(np.fmax.reduce(cells, initial=np.nan, dtype=float))
        first = cells[:_SAMPLE] if pd.notna(cells[:_SAMPLE]).any() else cells[pd.notna(cells)]
        texts = [text for text in distinct(first[:_SAMPLE])[1] if text not in MISSING_NUMBER]
        plain = sum(bool(NUMBER.fullmatch(text)) for text in texts)
        return plain > sum(not _signed(text)[0] for text in texts) / 2

    def labels(self, column: str) -> Labels:
        if column not in self._labels:
            codes, texts = distinct(self.cells(column))
            levels = [text for text in dict.fromkeys(texts) if text not in MISSING]
            if len(levels) < len(texts):
                merged = {level: code for code, level in enumerate(levels)}
                codes = Labels(codes, texts).lookup([merged.get(text, -1) for text in texts], -1)
            labels = Labels(codes, levels)
            if "\ufffd" in "".join(levels):
                garbled = labels.lookup(["\ufffd" in level for level in levels], False)
                self.refuse(garbled, column, "{cell} has lost a letter. Save the file as CSV UTF-8")
            self._labels[column] = labels
        return self._labels[column]

    def numbers(self, column: str) -> Floats:
        """The column as finite numbers, with NaN where it is missing."""
        values, censored = self.measurements(column)
        if censored is not None:
            self.refuse(censored != 0, column, "{cell} is a limit, which only a measurement can be")
        return values

    def measurements(self, column: str, wanted: Bools | bool = True) -> tuple[Floats, Ints | None]:
        """The wanted rows as `numbers`, and a mark on each `<0.05`, `>10` or, with NaN, `BLQ`."""
        cells, censored = self.cells(column), None
        if cells.dtype.kind in "fiub":
            values = cells.astype(float)
            if wanted is not True:
                values[np.logical_not(wanted)] = np.nan
        elif cells.dtype.kind in "OUST":
            values, censored = self._parse(
                np.where(wanted, np.asarray(cells, object), np.nan), column
            )
        else:
            raise DataError(
                f"the column holds {cells.dtype} values. Give plain numbers",
                self.file,
                column=column,
            )
        self.refuse(np.isinf(values), column, "{cell} is not a finite number")
        return values, censored

    def _parse(self, cells: np.ndarray, column: str) -> tuple[Floats, Ints | None]:
        """pandas reads the plain numbers. Whatever it leaves is read once for each spelling."""
        values = plain_numbers(cells)
        left = np.flatnonzero(np.isnan(values))
        codes, texts = distinct(cells[left])
        parts = list(map(_signed, texts))
        signs, digits = [sign for sign, _ in parts], [number for _, number in parts]
        odd = Labels(codes, texts)
        unread = [
            not (text in MISSING_NUMBER or NUMBER.fullmatch(number) or (sign and number == "nan"))
            for text, (sign, number) in zip(texts, parts, strict=True)
        ]
        if any(unread):
            self.fail(
                left[odd.lookup(unread, False)],
                column,
                "{cell} is not a number. Write a plain one, with no unit and nothing between the "
                "thousands, or leave the cell empty. A value below a limit is written like <0.05",
            )
        numbers = [d if NUMBER.fullmatch(d) else "nan" for d in digits]
        sample = list(map(_text, cells[:_SAMPLE]))
        comma = self.decimal_comma or points_group(sample)
        if comma or any("," in number for number in numbers):
            self._check_marks(cells, column, comma)
        values[left] = odd.lookup([float(n.replace(",", ".")) for n in numbers], np.nan)
        if not any(signs):
            return values, None
        censored = np.zeros(len(cells), np.int64)
        censored[left] = odd.lookup(signs, 0)
        return values, censored

    def _check_marks(self, cells: np.ndarray, column: str, comma: bool) -> None:
        """Refuse decimal marks that could be read in two ways."""
        # A number that a spreadsheet or frame holds as such has no spelling.
        codes, texts = distinct(np.where([isinstance(c, str) for c in cells], cells, np.nan))
        digits = [_signed(text)[1] for text in texts]
        commas = [d for d in digits if "," in d]
        points = [d for d in digits if "." in d and d != "."]
        cure = "Write numbers with a decimal point and nothing between the thousands"
        if commas and points:
            doubtful, message = (
                min(commas, points, key=len),
                "{cell} has another decimal mark than the rest of its column",
            )
        else:
            marked = points if comma else commas
            settled = not all(map(GROUPED.fullmatch, marked))
            doubtful, message = (
                [] if settled else marked,
                "the mark in {cell} could be a decimal mark or separate thousands",
            )
        chosen = set(doubtful)
        bad = Labels(codes, texts).lookup([d in chosen for d in digits], False)
        self.refuse(bad, column, f"{message}. {cure}")


def points_group(texts: list[str]) -> bool:
    """Whether the points seem to separate thousands, as in 1.200 beside 980."""
    marked = [text for text in texts if "." in text and NUMBER.fullmatch(text)]
    if not marked or not all(map(GROUPED.fullmatch, marked)):
        return False
    hundreds = [int(text) for text in texts if len(text) == 3 and text.isdecimal()]
    return max(hundreds, default=0) > max(10, *(abs(float(text)) for text in marked))


def _signed(text: str) -> tuple[int, str]:
    """A cell's mark of censoring, and its number. A word such as BLQ has the number nan."""
    if NUMBER.fullmatch(text):
        return 0, text
    text = text.replace("−", "-")
    word = re.sub(r"[\s._-]", "", text.lower())
    for mark, words in _LIMIT_WORDS.items():
        if words.fullmatch(word):
            return mark, "nan"
    sign, number = _SIGN.findall(text)[0]
    return _CENSORING[sign], number if number != "nan" else ""


def plain_numbers(cells: Any) -> Floats:
    """The cells that are plainly numbers, with NaN for the rest."""
    if cells.dtype.kind in "fiub":
        return cells.astype(float)
    try:
        values = pd.to_numeric(np.asarray(cells, object), errors="coerce")
    except (TypeError, OverflowError):
        values = None
    if values is None or values.dtype.kind == "c":
        return plain_numbers(np.array([str(cell) for cell in cells], object))
    return values.astype(float)


def distinct(cells: Any) -> tuple[Ints, list[str]]:
    """Each cell's index into the column's distinct cells as text, or -1 for an empty one."""
    if isinstance(cells, pd.Categorical):
        codes, kinds = cells.codes.astype(np.int64), cells.categories.to_numpy()
        present = np.zeros(len(kinds) + 1, bool)
        present[codes] = True
        if not present[:-1].all():
            codes = np.append(np.cumsum(present[:-1]) - 1, -1)[codes]
        kinds = kinds[present[:-1]].tolist()
        if "".join(kinds).isascii():
            return codes, list(map(str.strip, kinds))
    else:
        try:
            codes, kinds = pd.factorize(cells)
        except TypeError:  # lists and the like, which the caller will refuse by their text
            codes, kinds = pd.factorize(np.array([str(cell) for cell in cells], object))
        kinds = kinds.tolist()
    return codes.astype(np.int64, copy=False), list(map(_text, kinds))


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))  # a frame turns whole numbers into floats when one is missing
    return unicodedata.normalize("NFC", str(cell)).strip()

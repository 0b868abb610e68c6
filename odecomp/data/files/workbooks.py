"""Excel workbooks as a `Table`."""

import warnings
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from odecomp.data.files.header import HEAD_LINES, Header, Vocabulary, best_header
from odecomp.data.files.table import Table, check_size, row_limit
from odecomp.errors import DataError


def read_workbook(path: Path, vocabulary: Vocabulary) -> Table:
    """The one sheet that has the model's columns. pandas would read #DIV/0! as missing."""
    from openpyxl import load_workbook

    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and other parts that do not matter here
        try:
            with closing(load_workbook(stream, read_only=True, data_only=True)) as book:
                return _read_sheet(*_choose(book.worksheets, vocabulary, str(path)), str(path))
        except DataError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            message = f"the file is not a whole Excel workbook ({error}). Save it again as .xlsx"
            raise DataError(message, str(path)) from None


def _choose(sheets: list[Any], vocabulary: Vocabulary, file: str) -> tuple[Any, Header]:
    found = []
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
        head = islice(sheet.values, HEAD_LINES)
        texts = (["" if cell is None else str(cell).strip() for cell in row] for row in head)
        found.append((sheet, best_header(texts, vocabulary)))
    sheet, header = max(found, key=lambda option: option[1].score)
    if not header.names:
        raise DataError("the workbook is empty", file)
    holding = [repr(other.title) for other, its in found if its.score.certain]
    if len(holding) > 1:
        raise DataError(
            f"the sheets {', '.join(holding)} all hold data. Keep one, or pass "
            "pandas.read_excel(path, sheet_name=...)",
            file,
        )
    return sheet, header


def _read_sheet(sheet: Any, header: Header, file: str) -> Table:
    top, width = header.line + 2, len(header.names)
    limit = row_limit(width)
    rows = list(islice(sheet.iter_rows(min_row=top, max_col=width, values_only=True), limit + 1))
    check_size(len(rows), file, limit)
    cells = np.array(rows, object).reshape(-1, width)
    return Table(header.names, lambda i: cells[:, i], np.arange(len(cells)) + top, file)

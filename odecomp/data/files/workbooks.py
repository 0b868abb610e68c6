"""Excel workbooks as a `Table`."""

import warnings
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from odecomp.data.files.header import HEAD_LINES, Header, best_header
from odecomp.data.files.names import Vocabulary, distinct_names
from odecomp.data.files.table import NUMBER, Table, check_size, passing, row_limit
from odecomp.errors import DataError


def read_workbook(path: Path, vocabulary: Vocabulary, chosen: Any) -> Table:
    """The chosen sheet, or the one with the model's columns. pandas would lose #DIV/0!."""
    file, sheets = str(path), _sheets(path, computed=False)
    if chosen is not None:
        sheets = [_named(sheets, chosen, file)]
    sheet, header = _choose(sheets, vocabulary, file)
    top = header.line + 2
    check_size(sheet.max_row - top + 1, file, row_limit(sheet.max_column))
    formulas = [cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    if formulas:
        sheet = _named(_sheets(path, computed=True), sheet.title, file)
        header = best_header(_head(sheet), vocabulary)
        top = header.line + 2
    names = distinct_names(header.names)
    cells = np.array(list(sheet.iter_rows(min_row=top, values_only=True)), object)
    cells = cells.reshape(-1, len(names))
    for merged in sheet.merged_cells.ranges:
        column, first = merged.min_col - 1, merged.min_row - top
        if first >= 0 and vocabulary.key(names[column]) not in vocabulary.amounts:
            cells[first : merged.max_row - top + 1, column] = cells[first, column]
    table = Table(names, lambda i: cells[:, i], np.arange(len(cells)) + top, file)
    lacking = [cell for cell in _uncomputed(sheet, formulas) if cell.row >= top]
    uncomputed = {names[cell.column - 1]: cell.row for cell in reversed(lacking)}
    return replace(table, sheet=sheet.title, uncomputed=uncomputed)


def _sheets(path: Path, computed: bool) -> list[Any]:
    """With formulas, or with the values that they last had."""
    from openpyxl import load_workbook

    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and other parts that do not matter here
        try:
            return load_workbook(stream, data_only=computed, keep_links=False).worksheets
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            message = f"the file is not a whole Excel workbook ({error}). Save it again as .xlsx"
            raise DataError(message, str(path)) from None


def _named(sheets: list[Any], name: Any, file: str) -> Any:
    for sheet in sheets:
        if sheet.title.strip().casefold() == str(name).strip().casefold():
            return sheet
    cures = " or ".join(passing(sheet=sheet.title) for sheet in sheets)
    raise DataError(f"the workbook has no sheet {name!r}. Pass {cures}", file)


def _head(sheet: Any) -> list[list[str]]:
    rows = sheet.iter_rows(max_row=min(sheet.max_row, HEAD_LINES), values_only=True)
    return [["" if cell is None else str(cell).strip() for cell in row] for row in rows]


def _choose(sheets: list[Any], vocabulary: Vocabulary, file: str) -> tuple[Any, Header]:
    heads = [_head(sheet) for sheet in sheets]
    headers = [best_header(head, vocabulary) for head in heads]
    best = max(headers, key=lambda header: header.score, default=None)
    if best is None or not best.names:
        raise DataError("the workbook is empty" if len(sheets) != 1 else "the sheet is empty", file)
    holding = [
        sheet.title
        for sheet, head, header in zip(sheets, heads, headers, strict=True)
        if header is best or header.score.certain or _resembles(head, header, best, vocabulary)
    ]
    if len(holding) > 1:
        raise DataError(
            f"the sheets {', '.join(map(repr, holding))} all seem to hold data. Choose one, as in "
            f"{passing(sheet=sheets[headers.index(best)].title)}, or put all rows on one sheet",
            file,
        )
    return sheets[headers.index(best)], best


def _resembles(head: list[list[str]], header: Header, best: Header, vocabulary: Vocabulary) -> bool:
    """Whether a sheet has rows of numbers, under the time or under names like the best sheet's."""
    numbered = sum(any(map(NUMBER.fullmatch, row)) for row in head[header.line + 1 :])
    if not numbered:
        return False
    own, wanted = ([vocabulary.key(n) for n in each.names if n] for each in (header, best))
    alike = [
        key
        for key in wanted
        if get_close_matches(key, own, 1, 0.7) or (len(key) > 2 and any(key in n for n in own))
    ]
    timed = header.score.time_below and not header.score.by_date
    return timed or len(alike) > len(wanted) / 2 or bool(vocabulary.amounts & {*alike, *own})


def _uncomputed(sheet: Any, formulas: list[Any]) -> list[Any]:
    """Programs that write formulas without computing them store no value, or 0 for every one."""
    stored = [sheet.cell(cell.row, cell.column) for cell in formulas]
    if all(cell.value == 0 for cell in stored):
        return stored
    # A formula that gave empty text has the type of text.
    return [cell for cell in stored if cell.value is None and cell.data_type == "n"]

"""Tables as CSV that a spreadsheet can safely open, and as strict JSON."""

import json
import math
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def csv_text(table: "pd.DataFrame") -> str:
    """The columns, without the index. Numbers keep all their digits."""
    guarded = {
        name: column.map({cell: _as_text(cell) for cell in column.unique()})
        for name, column in table.select_dtypes(exclude="number").items()
    }
    safe = table.assign(**guarded).rename(columns=_as_text)
    return safe.to_csv(index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    runs = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if runs else cell


def json_text(document: Any) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return json.dumps(_finite(document), indent=2, ensure_ascii=False, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _finite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

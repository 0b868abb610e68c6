"""Rows of figures as Markdown tables."""

from itertools import groupby
from typing import Any

Row = dict[str, Any]


def markdown(rows: list[Row]) -> str:
    """A new table starts wherever the name of the first column changes."""
    return "\n\n".join(_table(list(part)) for _, part in groupby(rows, lambda row: next(iter(row))))


def against(ratio: float, target: float | None) -> Row:
    """The cells that judge a ratio which should reach `target`."""
    if target is None:
        return {"ratio": ratio, "target": None, "met": None}
    return {"ratio": ratio, "target": f"≥ {target:g}", "met": ratio >= target}


def _table(rows: list[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([cell(row.get(n)) for n in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "**no**"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else " ".join(str(value).replace("|", r"\|").split())

"""How the table was read, so that a user can see a misreading at a glance."""

from dataclasses import asdict
from typing import Any

import numpy as np

from odecomp.inference.outcome import Outcome

_MOST_LISTED = 20
_WIDTH = 84


def reading_of(outcome: Outcome) -> dict[str, Any]:
    dataset, levels = outcome.dataset, {}
    for source in outcome.model.inputs.values():
        if source.level is not None:
            # The last of the labels stands for an empty cell, whose code is -1.
            labels = dataset.cells.levels[source.column][:-1]
            counts = np.bincount(
                dataset.cells.columns[source.column] + 1, minlength=len(labels) + 1
            )
            found = zip(labels.tolist(), counts[1:].tolist(), strict=True)
            levels[source.column] = {label: count for label, count in sorted(found) if count}
    return asdict(dataset.account) | {"time": dataset.clock.counting, "levels": levels}


def reading_lines(outcome: Outcome) -> list[str]:
    reading = reading_of(outcome)
    lines = [f"Sheet: {reading['sheet']}"] if reading["sheet"] else []
    lines += _packed([f"{column}: {role}" for column, role in reading["roles"].items()])
    if reading["time"]:
        lines.append(f"Times are in {reading['time']}")
    for column, counts in reading["levels"].items():
        listed = _listed([f"{label} ({count:,})" for label, count in counts.items()])
        lines.append(f"Rows at each level of {column}: {listed}")
    if reading["unused"]:
        lines.append(f"Columns of numbers that are not used: {_listed(reading['unused'])}")
    return lines + reading["remarks"]


def _packed(items: list[str]) -> list[str]:
    """Several to a line, with none broken."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += f"; {item}"
        else:
            lines.append(item)
    return lines


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)

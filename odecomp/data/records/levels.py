"""Columns of labels: occasions, the levels that the model compares with, and slips of those."""

import re

import numpy as np

from odecomp.arrays import Floats
from odecomp.data.files.names import loose
from odecomp.data.files.table import MISSING_NUMBER, Labels, Table, plain_numbers, shown
from odecomp.errors import DataError, did_you_mean

_LEVELS_SHOWN = 10
#: Spaces and punctuation. Signs such as + and <, and anything between digits, have a meaning.
_FILLER = re.compile(r"\s+|(?<!\d)[._'\"]+|[._'\"]+(?!\d)|(?<=[^\W\d])-(?=\w)")


def indicator(table: Table, column: str, level: str) -> Floats:
    labels = table.labels(column)
    return labels.lookup([float(other == level) for other in labels.levels], float("nan"))


def occasion_labels(table: Table, column: str | None) -> Labels:
    """In their natural order, and with 1.0 the same as 1. With no column, all rows have one."""
    if column is None:
        return Labels(np.zeros(len(table), np.int64), [""])
    labels = table.labels(column)
    numbers = plain_numbers(np.array(labels.levels, object))
    if np.isnan(numbers).any():
        levels, codes = np.unique(labels.levels, return_inverse=True)
        return Labels(labels.lookup(codes.tolist(), -1), levels.tolist())
    numbers, codes = np.unique(numbers, return_inverse=True)
    spelt = [np.format_float_positional(number, trim="-") for number in numbers]
    return Labels(labels.lookup(codes.tolist(), -1), spelt)


def check_levels(table: Table, column: str, compared: list[str], whole: bool) -> None:
    """Any other text counts as none of the `compared` levels, so it must not be a slip of one."""
    labels = table.labels(column)
    others = [other for other in labels.levels if other not in compared]
    for level in compared:
        cased = [other for other in others if loose(other) == loose(level)]
        if whole and level not in labels.levels and not cased:
            raise DataError(
                f"the model compares this column with {level!r}, but it holds only "
                f"{', '.join(map(shown, sorted(labels.levels)[:_LEVELS_SHOWN])) or 'empty cells'}. "
                f"{did_you_mean(level, labels.levels)}".rstrip(),
                table.file,
                column=column,
            )
        slips = {
            f"differs only in case from the model's {level!r}. Spell them alike": cased,
            f"seems to be another spelling of the model's {level!r}. Spell them alike, or give it "
            "a name of its own that is not so near": [x for x in others if _respells(x, level)],
            f"would count as different from {level!r}. If it means that the value is not known, "
            "leave the cell empty": [x for x in others if x in (*MISSING_NUMBER, "?")],
        }
        for message, found in slips.items():
            if found:
                bad = labels.lookup([other in found for other in labels.levels], False)
                table.refuse(bad, column, f"{{cell}} {message}")


def _respells(one: str, other: str) -> bool:
    """Whether the two differ by spacing, by an abbreviation, or by a slip of the hand."""
    short, long = sorted((_FILLER.sub("", loose(text)) for text in (one, other)), key=len)
    if short == long:
        return True
    word = max(one, other, key=len).rstrip(".")
    # Numbers, Roman numerals and tags such as drugA are meant to differ by little.
    if not (word.isalpha() and short.isalpha()) or not long.strip("ivx"):
        return False
    if not (word[1:].islower() or word.isupper()):
        return False
    if long.startswith(short):
        return len(long) > 2 and len(short) != 2
    dropped = (long[:i] + long[i + 1 :] for i in range(1, len(long)))
    swapped = (long[:i] + long[i + 1] + long[i] + long[i + 2 :] for i in range(len(long) - 1))
    return len(long) > 3 and not word.isupper() and (short in dropped or short in swapped)

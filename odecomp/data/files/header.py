"""Finding a file's header row and separator from the columns that the model needs."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from odecomp.data.files.moments import is_time
from odecomp.data.files.names import Vocabulary, clean_name
from odecomp.data.files.table import NUMBER

#: A header must stand within this many lines of the top.
HEAD_LINES = 200
WHITESPACE = r"\s+"
_MARKS = ",\t;|"


class Score(NamedTuple):
    """How much a row looks like the header. Scores compare field by field."""

    names_time: bool = False
    #: It has two known names, and a time stands under the time.
    certain: bool = False
    known_names: int = 0
    time_below: bool = False
    names: int = 0
    #: Its only name for the time is one for dates.
    by_date: bool = False


class Header(NamedTuple):
    score: Score
    #: Counts from 0.
    line: int
    names: list[str]


def split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        line, separator = line.replace("\t", " ").strip(), " "
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def best_separator(lines: Sequence[str], vocabulary: Vocabulary) -> tuple[str, Header]:
    text, found = "".join(lines), []
    for mark in [mark for mark in _MARKS if mark in text] or ",":
        found.append((mark, best_header((split(line, mark) for line in lines), vocabulary)))
        if found[-1][1].score.certain:
            return found[-1]
    separator, marked = max(found, key=lambda option: option[1].score)
    spaced = best_header((split(line, WHITESPACE) for line in lines), vocabulary)
    line = lines[spaced.line]
    if line.split()[:1] == ["#"]:
        spaced = spaced._replace(names=spaced.names[1:])
    spaced = spaced._replace(names=_with_units(spaced.names))
    # The spaces in "Time (h),Conc (mg/L)" separate nothing.
    below = next((row for row in lines[spaced.line + 1 :] if row.strip()), "")
    aligned = len(split(below, WHITESPACE)) == len(spaced.names)
    if spaced.score <= marked.score or set(line) & set(_MARKS) - ({"\t"} if aligned else set()):
        return separator, marked
    return WHITESPACE, spaced


def _with_units(words: list[str]) -> list[str]:
    """Where spaces separate the columns, a word in brackets belongs to the name before it."""
    names: list[str] = []
    for word in words:
        if names and re.fullmatch(r"\(.+\)|\[.+\]", word):
            names[-1] += f" {word}"
        else:
            names.append(word)
    return names


def best_header(rows: Iterable[list[str]], vocabulary: Vocabulary) -> Header:
    """The first of the rows that look most like a header."""
    best = Header(Score(), 0, [])
    filled = ((line, cells) for line, cells in enumerate(rows) if any(cells))
    for (line, cells), (_, below) in pairwise(chain(filled, [(0, [])])):
        names = [clean_name(cell) for cell in cells]
        keys = list(map(vocabulary.key, names))
        known = sum(key in vocabulary.known for key in keys)
        at = vocabulary.time_position(names)
        timed = at is not None and any(is_time(cell.lstrip("#@Cc")) for cell in below[at : at + 1])
        words = sum(bool(name) and not NUMBER.fullmatch(name) for name in names)
        by_date = at is not None and keys[at] in vocabulary.dates
        certain = timed and known > 1 and not (by_date and vocabulary.amounts.isdisjoint(keys))
        score = Score(at is not None, certain, known, timed, words, by_date)
        if not best.names or score > best.score:
            best = Header(score, line, names)
        if score.certain:
            break
    return best

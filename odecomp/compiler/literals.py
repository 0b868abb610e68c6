"""Python source that a person can read: literals, variable names and wrapped lines.

The user's text appears only inside `repr`, or as a variable once it is known to be a plain name.
"""

import keyword
import re
import textwrap
from collections.abc import Collection, Iterable

_WIDTH = 88
_INDENT = "    "
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,29}")
# Linters refuse these, since they look like digits.
_AMBIGUOUS = ("l", "I", "O")


def string(text: str) -> str:
    literal = repr(text)
    return literal if '"' in literal else f'"{literal[1:-1]}"'


def long_string(text: str) -> str:
    """A literal of exactly `text`, a line at a time."""
    pieces = [""]
    for character in text:
        if pieces[-1].endswith("\n") or len(repr(pieces[-1] + character).encode()) > _WIDTH - 4:
            pieces.append("")
        pieces[-1] += character
    return "(\n" + "".join(f"{_INDENT}{string(piece)}\n" for piece in pieces) + ")"


def sequence(opening: str, items: Iterable[str], closing: str) -> str:
    """`opening`, the items and `closing`, on one line if they fit."""
    items = list(items)
    comma = "," if len(items) == 1 and closing == ")" else ""
    line = f"{opening}{', '.join(items)}{comma}{closing}"
    if len(line.encode()) <= _WIDTH:
        return line
    rows = [""]
    for item in items:
        if rows[-1] and len(f"{_INDENT}{rows[-1]}{item},".encode()) > _WIDTH:
            rows.append("")
        rows[-1] += f"{item}, "
    return "\n".join([opening, *(_INDENT + row.rstrip() for row in rows), closing])


def variables(names: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """A distinct variable for each name: the name itself wherever that is safe."""
    found, used = {}, {*taken, *_AMBIGUOUS, *keyword.kwlist}
    for position, name in enumerate(names):
        variable = name.replace(".", "_")
        if not _PLAIN_NAME.fullmatch(variable):
            variable = f"value{position}"
        while variable in used:
            variable += "_"
        found[name] = variable
        used.add(variable)
    return found


def statement(assignment: str) -> str:
    """An assignment of printed arithmetic, spaced, indented and wrapped."""
    line = _INDENT + re.sub(r"(?<![* ])([*/])(?![* ])", r" \1 ", assignment)
    if len(line) <= _WIDTH:
        return line
    target, value = line.split(" = ", 1)
    rows = textwrap.wrap(value, _WIDTH - 8, break_long_words=False, break_on_hyphens=False)
    return "\n".join([f"{target} = (", *(2 * _INDENT + row for row in rows), f"{_INDENT})"])

"""What the parser stumbled on, in the user's terms."""

import re
import unicodedata

from lark import Token, UnexpectedCharacters, UnexpectedToken

_COMMENT = "Comments start with #."
_LOGIC = "Multiply comparisons for 'and', as in (t > 1)*(t < 2), and use max(…) for 'or'."
_ROUND = "Use round brackets."
_HINTS = {
    "%": _COMMENT,
    "&": _LOGIC,
    "|": f"{_LOGIC} For an absolute value, write abs(x).",
    "{": _ROUND,
    "}": _ROUND,
    "[": f"{_ROUND} States have no index: name them x1, x2 and so on.",
    "\\": "A line goes on by itself inside brackets or after a trailing operator.",
    ":": "Define a name with =, and give a distribution with ~.",
    '"': "Close the quotes on the same line.",
    "'": "A prime follows a state's name, as in x' = -k*x.",
    ".": "Write *, / and ^ without a dot.",
    "√": "Write sqrt(…).",
    "∂": "Write dX/dt, with a plain d.",
    ",": "Write decimals with a point, as in 0.5, and separate statements with ; or a new line.",
    "=": "Put each statement on its own line, or separate them with ;. To compare, write (a == b).",
    "~": "Put each statement on its own line, or separate them with ;.",
}
_OPERANDS = {"NAME", "NUMBER", "TEXT", "_OPEN", "INPUT", "VARY"}
_BRACKET_OR_SKIPPED = re.compile(r'#[^\n]*|"[^"\n]*"|[()\[\]]')

#: The position in the text, the message and the suggestion.
Description = tuple[int, str, str]


class Misplaced(Exception):
    """A token that breaks a limit."""

    def __init__(self, token: Token, message: str) -> None:
        self.token, self.message = token, message


def describe(error: UnexpectedCharacters | UnexpectedToken | Misplaced, text: str) -> Description:
    if isinstance(error, Misplaced):
        return error.token.start_pos or 0, error.message, ""
    if isinstance(error, UnexpectedCharacters):
        return _stray_character(text, error.pos_in_stream or 0)
    token = error.token
    position = token.start_pos or 0
    if token.type == "_BAR":
        return _stray_character(text, position)
    unclosed = _unclosed_bracket(text)
    ended = token.type in ("$END", "_NEWLINE", "_SEMICOLON")
    if unclosed is not None and unclosed <= position:
        began_line = not text[:position].rpartition("\n")[2].strip()
        if ended or began_line or token.type in ("EQUALS", "TILDE"):
            closing = ")" if text[unclosed] == "(" else "]"
            return unclosed, "this bracket is never closed", f"Add the missing {closing}."
    if ended and error.expected == {"NAME"} and text[: token.end_pos].rstrip(" \t\n;")[-2:] == "by":
        return position, "a column must follow 'by'", "Name that of the occasions, as in by OCC."
    if ended:
        return position, "the statement ends too early", "Finish it, or remove the last operator."
    return position, *_out_of_place(token, text[:position], error.expected)


def _stray_character(text: str, position: int) -> Description:
    character = text[position]
    shown = repr(character)
    if not character.isascii():
        shown += f" ({unicodedata.name(character, 'unnamed').lower()})"
    return position, f"the character {shown} has no meaning here", _HINTS.get(character, "")


def _unclosed_bracket(text: str) -> int | None:
    opened = []
    for match in _BRACKET_OR_SKIPPED.finditer(text):
        if match[0] in "([":
            opened.append(match.start())
        elif match[0] in ")]" and opened:
            opened.pop()
    return opened[0] if opened else None


def _out_of_place(token: Token, before: str, expected: set[str]) -> tuple[str, str]:
    shown = repr(str(token)[:40])
    statement = re.split("[;\n]", before)[-1].strip()
    if token.type in ("_CLOSE", "_CLOSE_LIST") and _unclosed_bracket(before) is None:
        return f"this {shown} closes no bracket", "Remove it, or add the one that opens it."
    if "NUMBER" in expected:
        is_comment = token == "/" and statement[-1:] in ("", "/")
        return f"a name or a number should come before {shown}", _COMMENT if is_comment else ""
    if token in ("by", ",") and re.fullmatch(r"vary\s.*\sby\s+\w+", statement):
        return "a vary statement takes one 'by', at its end", "Write vary log(a), log(b) by OCC."
    if token.type in (*_OPERANDS, "_BY"):
        return f"an operator is missing before {shown}", _missing_operator(token, statement)
    if token.type == "COMPARE":
        return "a comparison needs brackets of its own", "Write it as in k*(t > 5)."
    return f"{shown} cannot stand here", _HINTS.get(token[0], "")


def _missing_operator(token: Token, statement: str) -> str:
    if token in ("and", "or"):
        return _LOGIC
    if {token, statement} & {"if", "else", "then"}:
        return "A comparison in brackets is worth 1 or 0, as in (t < 5)*a + (t >= 5)*b."
    if statement.replace(" ", "") == "d/dt":
        return f"Write d/dt({token})."
    if statement in ("d²", "d^2"):
        return f"Write two first-order equations: {token}' = v; v' = …"
    if statement.startswith(("input ", "vary ")):
        return "Separate the names with commas."
    if statement.isidentifier():
        return "Only 'input' and 'vary' declare names. States and parameters need no declaration."
    return "Write * to multiply, as in 2*x or k*(a + b), and ; between statements."

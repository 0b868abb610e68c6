"""A handout's parts, and their layout as text, LaTeX, Markdown and HTML."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from odecomp.explanation.notation import BREAK, Latex, Notation, Text

#: Line widths: characters of text, and half ems of an A4 page with margins of 2 cm.
TEXT_WIDTH = 96
LATEX_WIDTH = 92
# A wider left side gets a line of its own.
_WIDEST_LEFT = 24
_PREAMBLE = r"""\documentclass[a4paper,fleqn]{article}
\usepackage{amsmath}
\usepackage[margin=2cm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.6em}
\setlength{\mathindent}{1em}
\allowdisplaybreaks
\begin{document}
\raggedright"""


@dataclass(frozen=True)
class Heading:
    text: str
    is_title: bool = False


class Paragraph:
    """Prose of ours, in which each {} stands for a formula."""

    def __init__(self, prose: str, *formulas: str) -> None:
        self.prose, self.formulas = prose, formulas


@dataclass(frozen=True)
class Row:
    left: str
    right: str
    relation: str = "="


@dataclass(frozen=True)
class Equations:
    rows: Sequence[Row]


@dataclass(frozen=True)
class Matrix:
    name: str
    cells: Sequence[Sequence[str]]


Part = Heading | Paragraph | Equations | Matrix


def as_text(parts: Sequence[Part]) -> str:
    return "\n\n".join(map(_text, parts)).replace(BREAK, "") + "\n"


def as_latex(parts: Sequence[Part]) -> str:
    source = "\n\n".join([_PREAMBLE, *map(_latex, parts), "\\end{document}\n"])
    # A blank line before a display would leave an empty paragraph on the page.
    return source.replace("\n\n\\begin{align*}", "\n\\begin{align*}").replace(BREAK, "")


def as_markdown(parts: Sequence[Part]) -> str:
    return "\n\n".join(map(_markdown, parts)).replace(BREAK, "") + "\n"


def as_html(equations: Equations, notation: Notation) -> str:
    """Each term is a formula of its own, since browsers do not break a line inside one."""
    cell = 'style="border:none;padding:0.25em 0.15em;vertical-align:baseline;text-align:{}"'
    rows = []
    for row in equations.rows:
        left = _mathml(row.left + notation.sign(row.relation))
        first, *rest = _pieces(row.right, r"<\w", "</")
        right = "<wbr>".join([_mathml(first), *(_mathml(f"<mrow></mrow>{p}") for p in rest)])
        rows.append(
            f"<tr><td {cell.format('right')}>{left}</td><td {cell.format('left')}>{right}</td></tr>"
        )
    table = '<table class="equations" style="border:none;width:auto">'
    return "\n".join(['<div style="overflow-x:auto">', table, *rows, "</table></div>"]).replace(
        BREAK, ""
    )


def _mathml(formula: str) -> str:
    return f'<math displaystyle="true">{formula}</math>'


def _text(part: Part) -> str:
    match part:
        case Heading(text, is_title):
            return f"{text}\n{('=' if is_title else '-') * len(text)}"
        case Paragraph():
            # A short formula stays on one line.
            kept = (f.replace(" ", "\0") if len(f) < 40 else f for f in part.formulas)
            prose = part.prose.format(*(formula.replace(BREAK, "") for formula in kept))
            return textwrap.fill(prose, TEXT_WIDTH, break_on_hyphens=False).replace("\0", " ")
        case Equations(rows):
            return "\n".join(_text_equations(rows))
        case Matrix():
            return "\n".join(_text_matrix(part))


def _padding(formula: str, width: float) -> str:
    return " " * int(width - Text().width(formula))


def _text_equations(rows: Sequence[Row]) -> Iterator[str]:
    indent = _left_width(rows, Text())
    for row in rows:
        first, *rest = _lines(row.right, Text(), TEXT_WIDTH - indent - 9)
        yield f"    {_padding(row.left, indent)}{row.left} {row.relation} {first}"
        yield from (" " * int(indent + 9) + line for line in rest)


def _text_matrix(matrix: Matrix) -> Iterator[str]:
    widths = [max(map(Text().width, column)) for column in zip(*matrix.cells, strict=True)]
    last = len(matrix.cells) - 1
    for i, row in enumerate(matrix.cells):
        opening, closing = "[]" if not last else "⎡⎤" if i == 0 else "⎣⎦" if i == last else "⎢⎥"
        name = f"{matrix.name} =" if i == last // 2 else _padding("", Text().width(matrix.name) + 2)
        cells = (_padding(cell, width) + cell for cell, width in zip(row, widths, strict=True))
        yield f"    {name} {opening} {'   '.join(cells)} {closing}"


def _latex(part: Part) -> str:
    match part:
        case Heading(text, is_title):
            return rf"\{'section' if is_title else 'subsection'}*{{{text}}}"
        case Paragraph():
            return part.prose.format(*(f"${_breakable(formula)}$" for formula in part.formulas))
        case _:
            return f"\\begin{{align*}}\n{_aligned(part)}\n\\end{{align*}}"


def _breakable(formula: str) -> str:
    is_long = Latex().width(formula) > _WIDEST_LEFT
    return r"\allowbreak ".join(_pieces(formula)) if is_long else formula


def _markdown(part: Part) -> str:
    match part:
        case Heading(text, is_title):
            return f"{'#' if is_title else '##'} {text}"
        case Paragraph():
            return part.prose.format(*(f"${formula.strip()}$" for formula in part.formulas))
        case _:
            return f"$$\n\\begin{{aligned}}\n{_aligned(part)}\n\\end{{aligned}}\n$$"


def _aligned(part: Equations | Matrix) -> str:
    if isinstance(part, Matrix):
        # The braces keep a leading [ from being read as an option of \\.
        body = " \\\\\n".join("{}" * row[0].startswith("[") + " & ".join(row) for row in part.cells)
        return f"{part.name} &= \\begin{{pmatrix}}\n{body}\n\\end{{pmatrix}}"
    notation, lines = Latex(), []
    indent = _left_width(part.rows, notation)
    for row in part.rows:
        start, right = f"{row.left} &{notation.sign(row.relation)} ", row.right
        if notation.width(row.left) > _WIDEST_LEFT:
            start, right = "&", row.left + notation.infix(row.relation) + right
        first, *rest = _lines(right, notation, LATEX_WIDTH - indent - 5)
        lines += [start + first, *(rf"&\qquad {{}}{line}" for line in rest)]
    return " \\\\\n".join(lines)


def _left_width(rows: Sequence[Row], notation: Notation) -> float:
    widths = (notation.width(row.left) for row in rows)
    return max((width for width in widths if width <= _WIDEST_LEFT), default=0)


def _pieces(formula: str, opening: str = r"\{", closing: str = r"\}") -> list[str]:
    """`formula` cut at each break that is not inside a group."""
    pieces, depth = list[str](), 0
    for piece in formula.split(BREAK):
        if depth:
            pieces[-1] += piece
        else:
            pieces.append(piece)
        depth += len(re.findall(opening, piece)) - len(re.findall(closing, piece))
    return pieces


def _lines(formula: str, notation: Notation, room: float) -> list[str]:
    """Lines that fit, ending between terms and outside brackets where they can."""
    if notation.width(formula) <= room:
        return [formula]
    pieces = formula.split(BREAK) if isinstance(notation, Text) else _pieces(formula)
    lines, line, used, depth = [], list[tuple[str, float, int]](), 0.0, 0
    for piece in pieces:
        width = notation.width(piece)
        line.append((piece, width, 2 * depth + 3 * (piece[:1] not in "+-−")))
        used += width
        depth += piece.count("(") - piece.count(")")
        while used > room and len(line) > 1:
            cut = _best_cut(line, room)
            lines.append("".join(piece for piece, *_ in line[:cut]).rstrip(" "))
            line = line[cut:]
            used = sum(width for _, width, _ in line)
    return [*lines, "".join(piece for piece, *_ in line)]


def _best_cut(line: list[tuple[str, float, int]], room: float) -> int:
    """Weighs the cost of each break against the space that it leaves empty."""
    costs, used = [], 0.0
    for cut in range(1, len(line)):
        used += line[cut - 1][1]
        costs.append((line[cut][2] + 6 * (1 - used / room) ** 2, cut))
    return min(costs)[1]

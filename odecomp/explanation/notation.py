"""Three ways to set mathematics: Unicode text, LaTeX and MathML.

Formulas are strings in the notation at hand. In them, `BREAK` marks where a line may end.
"""

import re
import unicodedata
from abc import ABC, abstractmethod
from html import escape

from odecomp.explanation.naming import GREEK

BREAK = "\x1f"
_LONGEST_WORD = 24
# A wider fraction is written with a slash, so that a line can end inside it.
_WIDEST_FRACTION = 45


class Notation(ABC):
    """The pieces that formulas are made of. Only `word` is ever given the user's text."""

    @abstractmethod
    def word(self, text: str) -> str:
        """A name: slanted if it is one letter, and else upright."""

    @abstractmethod
    def bold(self, letter: str) -> str: ...

    @abstractmethod
    def sign(self, character: str) -> str:
        """An operator, bracket or other mark, with no space around it."""

    @abstractmethod
    def scripts(self, base: str, below: str = "", above: str = "") -> str: ...

    @abstractmethod
    def bar(self, base: str) -> str: ...

    def number(self, digits: str) -> str:
        return digits

    def infix(self, character: str) -> str:
        return f" {BREAK}{self.sign(character)} "

    def product(self, *factors: str) -> str:
        return f" {BREAK}".join(filter(None, factors))

    def brackets(self, inside: str, pair: str = "()") -> str:
        return self.sign(pair[0]) + inside + self.sign(pair[1])

    def fraction(self, top: str, bottom: str) -> str | None:
        """A stacked fraction, if there is room for one."""
        return None

    def root(self, inside: str) -> str | None:
        return None

    def prime(self, base: str) -> str:
        return base + "′"

    def width(self, formula: str) -> float:
        return sum(not unicodedata.combining(c) for c in formula if c != BREAK)

    def listed(self, *items: str) -> str:
        return self.product(*(item + self.sign(",") for item in items[:-1]), items[-1])


class Text(Notation):
    _BELOW = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
    _ABOVE = str.maketrans("0123456789−T", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ")

    def word(self, text: str) -> str:
        return "".join(c if c.isprintable() else f"⟨{ord(c):X}⟩" for c in text)

    def bold(self, letter: str) -> str:
        name = unicodedata.name(letter).removeprefix("LATIN ").removeprefix("GREEK ")
        return unicodedata.lookup(f"MATHEMATICAL BOLD {name.replace('LETTER ', '')}")

    def sign(self, character: str) -> str:
        return character

    def scripts(self, base: str, below: str = "", above: str = "") -> str:
        if below:
            base += below.translate(self._BELOW) if re.fullmatch("[0-9,]+", below) else f"_{below}"
        if re.fullmatch("(−?[0-9]+|T)?", above):
            return base + above.translate(self._ABOVE)
        return f"{base}^{above}" if re.fullmatch(r"[\w.]+", above) else f"{base}^({above})"

    def bar(self, base: str) -> str:
        return base + "\u0304" if len(base) == 1 else "".join(c + "\u0305" for c in base)


_LETTERS = {letter: rf"\{name} " for name, letter in GREEK.items()} | {
    "µ": r"\mu ",
    "ϕ": r"\phi ",
    "ε": r"\varepsilon ",
    "φ": r"\varphi ",
    "ϵ": r"\epsilon ",
    "_": r"\_",
    " ": r"\ ",
    "-": r"\text{-}",
    **{character: f"{{{character}}}" for character in ".,+/():=?"},
}
_ACCENTS = {
    "\u0300": "grave",
    "\u0301": "acute",
    "\u0302": "hat",
    "\u0303": "tilde",
    "\u0307": "dot",
    "\u0308": "ddot",
    "\u030c": "check",
}
_SIGNS = {
    "−": "-",
    "≥": r"\geq ",
    "≤": r"\leq ",
    "≈": r"\approx ",
    "~": r"\sim ",
    "×": r"\times ",
    "∂": r"\partial ",
    "∫": r"\int ",
    "Σ": r"\sum ",
    "T": r"\mathsf{T}",
}


class Latex(Notation):
    """For pdflatex or, with `unicode`, for MathJax and KaTeX, which have fonts for any script."""

    def __init__(self, unicode: bool = False) -> None:
        self.unicode = unicode

    def word(self, text: str) -> str:
        if len(text) == 1:
            return self._letter(text)
        parts = (text[i : i + _LONGEST_WORD] for i in range(0, len(text), _LONGEST_WORD))
        return BREAK.join(rf"\mathrm{{{''.join(map(self._letter, part))}}}" for part in parts)

    def _letter(self, letter: str) -> str:
        if letter.isascii() and letter.isalnum():
            return letter
        if letter in _LETTERS:
            return _LETTERS[letter]
        base, *marks = list(unicodedata.normalize("NFD", letter))
        if len(marks) == 1 and marks[0] in _ACCENTS:
            return rf"\{_ACCENTS[marks[0]]}{{{self._letter(base)}}}"
        if self.unicode and letter.isalnum():
            return rf"\text{{{letter}}}"
        return rf"{{\langle\mathrm{{{ord(letter):X}}}\rangle}}{BREAK}"

    def bold(self, letter: str) -> str:
        return rf"\{'mathbf' if letter.isascii() else 'boldsymbol'}{{{self._letter(letter)}}}"

    def sign(self, character: str) -> str:
        return _SIGNS.get(character, character)

    def scripts(self, base: str, below: str = "", above: str = "") -> str:
        if above and re.search(r"(\^\{[^{}]*\}|')$", base):
            base += "{}"
        return base + (f"_{{{below}}}" if below else "") + (f"^{{{above}}}" if above else "")

    def bar(self, base: str) -> str:
        return rf"\overline{{{base}}}" if self.width(base) > 2.5 else rf"\bar{{{base}}}"

    def product(self, *factors: str) -> str:
        return rf"\,{BREAK}".join(filter(None, factors))

    def brackets(self, inside: str, pair: str = "()") -> str:
        # Not \left and \right, between which a line cannot end.
        if r"\frac" in inside:
            return rf"\Bigl{pair[0]}{inside}\Bigr{pair[1]}"
        return pair[0] + inside + pair[1]

    def fraction(self, top: str, bottom: str) -> str | None:
        fits = max(self.width(top), self.width(bottom)) <= _WIDEST_FRACTION
        return rf"\frac{{{top}}}{{{bottom}}}" if fits else None

    def root(self, inside: str) -> str | None:
        return rf"\sqrt{{{inside}}}" if self.width(inside) <= _WIDEST_FRACTION else None

    def prime(self, base: str) -> str:
        return base + "'"

    def width(self, formula: str) -> float:
        """A little more than the width when set, in units of half an em."""
        return _latex_width(formula)


_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|[_^]\{|\S")
_WIDTHS = {
    **dict.fromkeys([r"\mathrm", r"\mathbf", r"\mathsf", r"\boldsymbol", r"\text", r"\frac"], 0.0),
    **dict.fromkeys([r"\bar", r"\overline", r"\Bigl", r"\Bigr", r"\,", "'"], 0.4),
    **dict.fromkeys(
        ["+", "-", "=", "<", ">", r"\geq", r"\leq", r"\times", r"\approx", r"\sim"], 2.6
    ),
    **dict.fromkeys(["M", "W", r"\int", r"\sqrt"], 2.4),
    **dict.fromkeys([*"ABCDEFGHKLNOPQRSTUVXYZmw"], 1.75),
    r"\sum": 3.3,
}


def _latex_width(formula: str) -> float:
    total, sizes = 0.0, [1.0]
    for token in _TOKEN.findall(formula):
        if token.endswith("{"):
            sizes.append(sizes[-1] if token == "{" else 0.75)
        elif token == "}":
            sizes.pop()
        else:
            total += sizes[-1] * _WIDTHS.get(token, 1.3 if len(token) > 1 else 1.08)
    return total


class MathML(Notation):
    """Browsers set this themselves, with no script or font to fetch."""

    def word(self, text: str) -> str:
        return f"<mi>{escape(Text().word(text))}</mi>"

    def bold(self, letter: str) -> str:
        return self.word(Text().bold(letter))

    def sign(self, character: str) -> str:
        return f"<mo>{escape('∼' if character == '~' else character)}</mo>"

    def number(self, digits: str) -> str:
        return f"<mn>{digits}</mn>"

    def scripts(self, base: str, below: str = "", above: str = "") -> str:
        tag = "m" + "sub" * bool(below) + "sup" * bool(above)
        return _element(tag, *filter(None, (base, below, above))) if below or above else base

    def bar(self, base: str) -> str:
        return _element("mover", base, self.sign("¯"))

    def product(self, *factors: str) -> str:
        return '<mspace width="0.17em"></mspace>'.join(filter(None, factors))

    def brackets(self, inside: str, pair: str = "()") -> str:
        if "<mfrac>" in inside:
            return f"<mrow>{super().brackets(inside, pair)}</mrow>"
        opening, closing = (f'<mo stretchy="false" lspace="0" rspace="0">{c}</mo>' for c in pair)
        return opening + inside + closing

    def fraction(self, top: str, bottom: str) -> str:
        return _element("mfrac", top, bottom)

    def root(self, inside: str) -> str:
        return _element("msqrt", inside)

    def prime(self, base: str) -> str:
        return f'{base}<mo lspace="0.05em" rspace="0">′</mo>'

    def width(self, formula: str) -> float:
        return len(re.sub("<[^>]*>", "", formula))


def _element(tag: str, *children: str) -> str:
    return f"<{tag}>{''.join(f'<mrow>{child}</mrow>' for child in children)}</{tag}>"

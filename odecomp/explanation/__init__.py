"""The penalty of a model, derived step by step for a reader."""

import os

from odecomp.errors import ModelError, did_you_mean
from odecomp.explanation.coefficients import Coefficients
from odecomp.explanation.derivation import derivation
from odecomp.explanation.document import as_html, as_latex, as_markdown, as_text
from odecomp.explanation.formulas import Writer
from odecomp.explanation.letters import Letters
from odecomp.explanation.notation import Latex, MathML, Text
from odecomp.explanation.overview import overview, statements
from odecomp.explanation.picture import picture
from odecomp.explanation.pieces import Pieces, pieces
from odecomp.language import Model, compile

__all__ = ["FORMATS", "Pieces", "equations_html", "explain", "picture", "pieces"]

_LAYOUTS = {
    "text": (Text(), as_text),
    "latex": (Latex(), as_latex),
    "markdown": (Latex(unicode=True), as_markdown),
}
FORMATS = tuple(_LAYOUTS)


def explain(model: Model | str | os.PathLike[str], format: str = "text") -> str:
    """The derivation of the model's penalty, as "text", "markdown" or a whole "latex" document."""
    if format not in FORMATS:
        cure = f"{did_you_mean(str(format), FORMATS)} Choose from {', '.join(FORMATS)}.".strip()
        raise ModelError(f"there is no format {format!r}", None, cure)
    notation, layout = _LAYOUTS[format]
    return layout(list(derivation(Writer(compile(model), notation))))


def equations_html(model: Model | str | os.PathLike[str]) -> str:
    """The model's statements as an HTML table of MathML, which needs no script, font or network."""
    notation = MathML()
    return as_html(statements(Writer(compile(model), notation)), notation)


def summary_markdown(model: Model) -> str:
    """The opening of the derivation, up to A and b: how a notebook shows a model."""
    write = Writer(model, Latex(unicode=True))
    return as_markdown([*overview(write), *Coefficients(Letters(write)).parts()])

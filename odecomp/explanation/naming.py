"""How the model's names are set: `ka` as k with a subscript a, `beta` as β."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi "
    "pi rho sigma tau upsilon phi chi psi omega"
)
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
GREEK = dict(zip(f"{_LOWER} {_UPPER}".split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True))

# Words such as dose, wt, CL and CD4 stay whole.
_SUBSCRIPTED = [
    re.compile(pattern)
    for pattern in (
        r"([^_.]+)[_.](.+)",
        r"(?![A-Z]{2})([^\W\d]+)(\d+)",
        r"([kK])([a-z]{1,3}\d*)",
        r"(?!Cl$)([A-Z])([a-z])",
        r"([A-Za-z])(max|min|lag|tot)",
        r"([A-Z])(in|out|ss)",
    )
]


class Glyph(NamedTuple):
    base: str
    subscript: str = ""


def glyphs(names: Iterable[str]) -> dict[str, Glyph]:
    """A distinct glyph for each name. Names that would look alike stay as they were typed."""
    pretty = {name: _pretty(name) for name in names}
    count = Counter([*pretty.values(), Glyph("π")])
    return {name: glyph if count[glyph] == 1 else Glyph(name) for name, glyph in pretty.items()}


def _pretty(name: str) -> Glyph:
    if name not in GREEK:
        for pattern in _SUBSCRIPTED:
            if match := pattern.fullmatch(name):
                return Glyph(*(GREEK.get(part, part) for part in match.groups()))
    return Glyph(GREEK.get(name, name))

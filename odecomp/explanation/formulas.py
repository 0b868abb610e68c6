"""A model's expressions as a person would write them, in any notation."""

from collections.abc import Iterable

import sympy

from odecomp.compiler.symbolic import split_sign
from odecomp.explanation.naming import Glyph, glyphs
from odecomp.explanation.notation import BREAK, Notation
from odecomp.language.functions import Absolute, Bracketed, Comparison
from odecomp.language.model import TIME, Model

_CALLS = {"Maximum": "max", "Minimum": "min"}
_RELATIONS = {">": ">", ">=": "≥", "==": "="}
_MIRRORED = {">": "<", ">=": "≤", "==": "="}
_WIDEST_EXPONENT = 30
_LARGEST_DENOMINATOR = 999

#: A sign, and the formula that follows it.
Term = tuple[int, str]


class Writer:
    """Sets expressions in the model's names, and in further letters that stay clear of them."""

    def __init__(self, model: Model, notation: Notation) -> None:
        self.model, self.notation = model, notation
        numeric = [name for name, source in model.inputs.items() if source.level is None]
        constant = {n for n, value in model.definitions.items() if not self._is_moving(value)}
        # Factors and terms are written in this order.
        names = [
            *sorted([*model.parameters, *constant], key=self._position),
            TIME.name,
            *model.functions,
            *model.inputs,
            *(name for name in model.definitions if name not in constant),
            *model.states,
        ]
        self._rank = {sympy.Symbol(name): rank for rank, name in enumerate(names)}
        self._moving_from = self._rank[TIME]
        others = [*(o.name for o in model.observations), *(s.column for s in model.inputs.values())]
        self.glyphs = glyphs(dict.fromkeys([*names, *others]))
        self._bases = {glyph.base for glyph in self.glyphs.values()}
        self._of_time = {*model.functions, *numeric}
        self._known: dict[sympy.Expr, str] = {}

    def _is_moving(self, value: sympy.Expr) -> bool:
        model = self.model
        moving = {TIME.name, *model.states, *model.inputs, *model.functions}
        return any(symbol.name in moving for symbol in value.free_symbols)

    def _position(self, name: str) -> tuple[int, int]:
        place = self.model.places[name]
        return place.line, place.column

    def is_taken(self, letter: str) -> bool:
        return letter in self._bases

    def introduce(self, symbol: sympy.Symbol, formula: str) -> None:
        """Let expressions hold a symbol that is not one of the model's names."""
        self._known[symbol] = formula
        self._rank.setdefault(symbol, len(self._rank))

    def name(self, name: str, barred: bool = False) -> str:
        n, source = self.notation, self.model.inputs.get(name)
        if source and source.level is not None:
            return n.brackets(self.name(source.column) + n.infix("=") + n.word(source.level), "[]")
        glyph = self.glyphs.get(name, Glyph(name))
        base = n.bar(n.word(glyph.base)) if barred else n.word(glyph.base)
        if len(glyph.subscript) > _WIDEST_EXPONENT:
            return base + n.word(f"_{glyph.subscript}")
        return n.scripts(base, glyph.subscript and n.word(glyph.subscript))

    def of_time(self, formula: str) -> str:
        return formula + self.notation.brackets(self.notation.word("t"))

    def __call__(self, value: sympy.Expr) -> str:
        if value not in self._known:
            self._known[value] = self.sum(self.terms(value))
        return self._known[value]

    def terms(self, value: sympy.Expr) -> list[Term]:
        ordered = sorted(sympy.Add.make_args(value), key=self._ranks)
        signed = [split_sign(term) for term in ordered]
        # b - a reads better than -a + b.
        if len(signed) == 2 and signed[0][0] < signed[1][0]:
            signed.reverse()
        return [(sign, self._unsigned(term)) for sign, term in signed]

    def sum(self, terms: Iterable[Term]) -> str:
        n, parts = self.notation, list[str]()
        for sign, formula in terms:
            operator = "+" if sign > 0 else "−"
            parts += [n.infix(operator) if parts else n.sign(operator) * (sign < 0), formula]
        return "".join(parts) or n.number("0")

    def factor(self, value: sympy.Expr) -> str:
        """`value` ready to multiply what follows. 1 is left out."""
        if value == 1:
            return ""
        formula = self(value)
        has_slash = self.notation.sign("/") in formula and any(map(_is_divisor, _factors(value)))
        return self.notation.brackets(formula) if value.is_Add or has_slash else formula

    def _ranks(self, value: sympy.Expr) -> list[int]:
        return sorted((self._rank[symbol] for symbol in value.free_symbols), reverse=True)

    def _factor_order(self, factor: sympy.Expr) -> tuple[bool, bool, bool, int]:
        last = max(self._ranks(factor), default=-1)
        is_plain = factor.as_base_exp()[0].is_Symbol
        return not factor.is_Number, last >= self._moving_from, last >= 0 and not is_plain, last

    def _unsigned(self, term: sympy.Expr) -> str:
        n, factors = self.notation, sorted(_factors(term), key=self._factor_order)
        above = [f for f in factors if not _is_divisor(f)]
        below = [_inverse(f) for f in factors if _is_divisor(f)]
        if not below:
            return self._product(above)
        # (k/V) Q, as the coefficient of Q, where nothing that moves divides.
        still = [f for f in above if not self._factor_order(f)[1]]
        if still and len(still) < len(above) and not self._factor_order(below[-1])[1]:
            coefficient = sympy.Mul(*still, *(f for f in factors if _is_divisor(f)))
            return n.product(self.factor(coefficient), self._product(above[len(still) :]))
        top, bottom = self._product(above), self._product(below)
        bare = (
            self(_unbracketed(p[0])) if len(p) == 1 else f
            for p, f in ((above, top), (below, bottom))
        )
        divisor = n.brackets(bottom) if len(below) > 1 else bottom
        return n.fraction(*bare) or f"{top}{BREAK}{n.sign('/')}{divisor}"

    def _product(self, factors: list[sympy.Expr]) -> str:
        return self.notation.product(*map(self._atom, factors or [sympy.S.One]))

    def _atom(self, value: sympy.Expr) -> str:
        n = self.notation
        if value.is_Symbol:
            if value in self._known:
                return self._known[value]
            name = self.name(value.name)
            return self.of_time(name) if value.name in self._of_time else name
        if value.is_Number:
            return self._number(float(value))
        if value.is_Add or value.is_Mul:
            return n.brackets(self(value))
        if value.is_Pow:
            return self._power(*value.args)
        if value in (sympy.pi, sympy.E):
            return n.word("π") if value == sympy.pi else self.call("exp", n.number("1"))
        if isinstance(value, Comparison):
            return self._comparison(value)
        if isinstance(value, Absolute | Bracketed):
            return n.brackets(self(value.args[0]), "||" if isinstance(value, Absolute) else "()")
        name = type(value).__name__
        return self.call(_CALLS.get(name, name), *map(self, value.args))

    def call(self, name: str, *arguments: str) -> str:
        return self.notation.word(name) + self.notation.brackets(self.notation.listed(*arguments))

    def _comparison(self, value: Comparison) -> str:
        left, right = value.args
        relation = _RELATIONS[value.operator]
        if max(self._ranks(left), default=-1) < max(self._ranks(right), default=-1):
            left, right, relation = right, left, _MIRRORED[value.operator]
        return self.notation.brackets(
            self(left) + self.notation.infix(relation) + self(right), "[]"
        )

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        n = self.notation
        if exponent == sympy.S.Half:
            return n.root(self(base)) or self.call("sqrt", self(base))
        is_whole = base.is_Integer and 0 < base < 10**6
        is_tight = base.is_Symbol or base.is_Function or base == sympy.pi or is_whole
        text = self._atom(base) if is_tight else n.brackets(self(base))
        above = self(exponent)
        if exponent.is_Rational and 1 < exponent.q <= _LARGEST_DENOMINATOR:
            above = self(sympy.Integer(exponent.p)) + n.sign("/") + n.number(str(exponent.q))
        if n.width(above) > _WIDEST_EXPONENT:
            return self.call("power", self(base), above)
        return n.scripts(text, above=above)

    def _number(self, value: float) -> str:
        n = self.notation
        digits, _, exponent = f"{value:.12g}".partition("e")
        if not exponent:
            return n.number(digits)
        decade = n.scripts(n.number("10"), above=self(sympy.Integer(int(exponent))))
        return decade if digits == "1" else n.number(digits) + n.sign("×") + decade


def _factors(term: sympy.Expr) -> list[sympy.Expr]:
    """The factors of `term`, with a simple fraction as two of them."""
    number, factors = term.as_coeff_mul()
    if number.q > 1 and max(number.p, number.q) > _LARGEST_DENOMINATOR:
        return [sympy.Float(number), *factors]
    top = [sympy.Integer(number.p)] * (number.p != 1)
    return [*top, *[sympy.Pow(number.q, -1, evaluate=False)] * (number.q != 1), *factors]


def _unbracketed(factor: sympy.Expr) -> sympy.Expr:
    return factor.args[0] if isinstance(factor, Bracketed) else factor


def _is_divisor(factor: sympy.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Number and factor.exp < 0)


def _inverse(divisor: sympy.Pow) -> sympy.Expr:
    base, exponent = divisor.args
    return base if exponent == -1 else sympy.Pow(base, -exponent, evaluate=False)

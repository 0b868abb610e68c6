"""Nodes to sympy expressions, built directly: the text never reaches `eval` or `sympify`."""

from itertools import pairwise

import sympy

from odecomp.errors import ModelError
from odecomp.language import arithmetic
from odecomp.language.functions import AtLeast, Bracketed, Equal, Greater
from odecomp.language.limits import MAX_FACTORS, MAX_NESTING, MAX_SIZE
from odecomp.language.model import Input
from odecomp.language.names import FUNCTIONS, Names, references
from odecomp.language.slips import derivative_in_expression
from odecomp.language.syntax import Node

_COMPARE = {
    ">": Greater,
    ">=": AtLeast,
    "<": lambda left, right: Greater(right, left),
    "<=": lambda left, right: AtLeast(right, left),
    "==": Equal,
    "!=": lambda left, right: 1 - Equal(left, right),
}
# In operations. Beyond it, a constant such as log(2)/3 is worked out at once.
_LARGEST_EXACT_CONSTANT = 12
_TEXT_USE = 'Compare an input with it, in brackets: (sex == "male").'


class Builder:
    """Builds a model's expressions, with definitions substituted unless told otherwise."""

    def __init__(self, names: Names, substitute: bool = True) -> None:
        self.names, self._is_literal = names, not substitute
        self.definitions: dict[str, sympy.Expr] = {}
        #: The inputs that stand for text comparisons, by symbol name.
        self.levels: dict[str, Input] = {}
        self._measures: dict[sympy.Basic, tuple[int, int]] = {}
        self._total_size = self._work = 0
        if substitute:
            for name, statement in names.definitions.items():
                self.definitions[name] = self.expression(statement.value)

    def expression(self, node: Node) -> sympy.Expr:
        value = self._build(node)
        self._total_size += self._measure(value)[0]
        _check_size(self._total_size, node)
        return value

    def constant(self, node: Node, what: str) -> sympy.Expr:
        """An expression that must come to a number."""
        value = self.expression(node)
        if value.free_symbols:
            name = min(symbol.name for symbol in value.free_symbols)
            role = self.names.role(name) or "not defined as one"
            cure = "Write a number, or a name that is defined as one."
            raise ModelError(f"{what} must be a number, but {name!r} is {role}", node.place, cure)
        return value

    def without_curves(self, node: Node, what: str) -> sympy.Expr:
        """An expression that may use no state and no unknown function."""
        value = self.expression(node)
        for name in sorted(symbol.name for symbol in value.free_symbols):
            if name in self.names.equations or name in self.names.functions:
                place = next((n for n in references([node]) if n.text == name), node).place
                message = f"{what} cannot depend on {name!r}, which is {self.names.role(name)}"
                raise ModelError(message, place, "Use parameters, inputs and numbers.")
        return value

    def substituted(
        self, value: sympy.Expr, symbol: sympy.Symbol, number: sympy.Expr, node: Node
    ) -> sympy.Expr:
        """`value`, which `node` gave, where `symbol` is `number`."""
        try:
            return arithmetic.substitute(value, symbol, number)
        except arithmetic.Undefined as error:
            raise ModelError(f"at {symbol} = {float(number):g}, {error}", node.place) from None

    def _build(self, node: Node) -> sympy.Expr:
        try:
            value = arithmetic.tidy(getattr(self, f"_{node.kind}")(node))
        except arithmetic.Undefined as error:
            raise ModelError(str(error), node.place) from None
        size, depth = self._measure(value)
        self._work += len(value.args)
        _check_size(max(size, self._work), node)
        if size > _LARGEST_EXACT_CONSTANT and value.is_number:
            return arithmetic.from_float(float(value))
        if depth > MAX_NESTING:
            message = f"with definitions written out, this is over {MAX_NESTING} levels deep"
            raise ModelError(message, node.place, "That is the limit. Write it more simply.")
        if value.is_Mul and len(value.args) > MAX_FACTORS:
            raise ModelError(f"this product is past the limit of {MAX_FACTORS} factors", node.place)
        return value

    def _measure(self, value: sympy.Basic) -> tuple[int, int]:
        """The size and depth of `value` written out, found without writing it out."""
        if not value.args:
            return 1, 0
        if value not in self._measures:
            sizes, depths = zip(*map(self._measure, value.args), strict=True)
            self._measures[value] = 1 + sum(sizes), 1 + max(depths)
        return self._measures[value]

    def _number(self, node: Node) -> sympy.Expr:
        return arithmetic.number(node.text)

    def _name(self, node: Node) -> sympy.Expr:
        if node.text in FUNCTIONS:
            cure = f"Write {node.text}(…), or choose another name."
            raise ModelError(f"{node.text!r} is a function", node.place, cure)
        if node.text in self.definitions:
            return self.definitions[node.text]
        return sympy.pi if node.text == "pi" else sympy.Symbol(node.text)

    def _call(self, node: Node) -> sympy.Expr:
        if node.text not in FUNCTIONS:
            return self._name(node)
        takes_many, count = node.text in ("min", "max"), len(node.children)
        if count < 2 if takes_many else count != 1:
            wanted = "two or more arguments" if takes_many else "one argument"
            cure = "Write decimals with a point." if count > 1 else ""
            raise ModelError(f"{node.text} takes {wanted}, not {count}", node.place, cure)
        return arithmetic.call(node.text, [self._build(child) for child in node.children])

    def _signed(self, node: Node) -> sympy.Expr:
        value = self._build(node.children[0])
        return -value if node.operators == ("-",) else value

    def _sum(self, node: Node) -> sympy.Expr:
        signed = zip(("+", *node.operators), map(self._build, node.children), strict=True)
        return sympy.Add(*(-term if sign == "-" else term for sign, term in signed))

    def _product(self, node: Node) -> sympy.Expr:
        first, second = node.children[:2]
        is_repeat = first.kind == "name" and second.is_name(first.text)
        if is_repeat and node.operators == ("/",):
            message = f"{first.text}/{first.text} cancels, and has no value at 0"
            raise ModelError(message, node.place, "Check both names, or write 1.")
        factors = [self._kept(f) if f.is_Add else f for f in map(self._build, node.children)]
        signed = zip(("*", *node.operators), factors, strict=True)
        return sympy.Mul(*(arithmetic.reciprocal(f) if sign == "/" else f for sign, f in signed))

    def _power(self, node: Node) -> sympy.Expr:
        base, exponent = map(self._build, node.children)
        return arithmetic.power(self._kept(base) if base.is_Mul else base, exponent)

    def _kept(self, value: sympy.Expr) -> sympy.Expr:
        return Bracketed(value) if self._is_literal and not value.is_number else value

    def _comparison(self, node: Node) -> sympy.Expr:
        if any(child.kind == "text" for child in node.children):
            return self._level(node)
        pairs = zip(node.operators, pairwise(map(self._build, node.children)), strict=True)
        return sympy.Mul(*(_COMPARE[operator](*pair) for operator, pair in pairs))

    def _level(self, node: Node) -> sympy.Expr:
        column, level = sorted(node.children[:2], key=lambda child: child.kind == "text")
        if node.operators not in (("==",), ("!=",)) or not column.is_reference:
            raise ModelError("text can only be tested with == or !=", node.place, _TEXT_USE)
        name = column.text
        role = "a parameter" if name in self.names.parameters else self.names.role(name)
        if role not in ("", "an input"):
            cure = f"If it is a data column, add 'input {name}'."
            raise ModelError(f"{name!r} is {role}, so it holds no text", column.place, cure)
        symbol = sympy.Symbol(f'{name} == "{level.text}"')
        looks_ahead = self.names.inputs.get(name) == "next"
        self.levels[symbol.name] = Input(name, "next" if looks_ahead else "hold", level.text)
        for key in (name, symbol.name):
            self.names.places.setdefault(key, column.place)
        return symbol if node.operators == ("==",) else 1 - symbol

    def _text(self, node: Node) -> sympy.Expr:
        raise ModelError("text has no value as a number", node.place, _TEXT_USE)

    def _derivative(self, node: Node) -> sympy.Expr:
        raise derivative_in_expression(node)

    def _array(self, node: Node) -> sympy.Expr:
        message = "square brackets are only for a wishart's matrix"
        raise ModelError(message, node.place, "Use round brackets.")

    def _keyword(self, node: Node) -> sympy.Expr:
        message = "only distributions take named arguments"
        raise ModelError(message, node.place, f"Remove '{node.text}='.")


def _check_size(size: int, node: Node) -> None:
    if size > MAX_SIZE:
        message = f"with definitions written out, the model has over {MAX_SIZE:,} operations"
        raise ModelError(message, node.place, "That is the limit. Nest fewer definitions.")

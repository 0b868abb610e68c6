"""sympy expressions as Python source. No name of the user's is ever printed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from odecomp.language.functions import Comparison, Greater, Maximum

_CALLS = {"Maximum": "maximum", "Minimum": "minimum", "Absolute": "abs"}
_LONGEST_PRODUCT = 8
_LONGEST_SUM = 50


class Printer(StrPrinter):
    """Prints calls such as `np.exp` from `module`, and each symbol as `names` spells it."""

    def __init__(self, names: Mapping[sympy.Symbol, str], module: str = "np") -> None:
        super().__init__({"order": "lex"})
        self.names, self.module = dict(names), module

    def _call(self, name: str, *arguments: sympy.Expr) -> str:
        return f"{self.module}.{name}({', '.join(map(self._print, arguments))})"

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return self.names[symbol]

    _print_Dummy = _print_Symbol

    def _print_Number(self, number: sympy.Expr) -> str:
        return repr(float(number))

    _print_Float = _print_Rational = _print_Integer = _print_Zero = _print_Number
    _print_Pi = _print_Exp1 = _print_Number

    def _print_Function(self, call: sympy.Function) -> str:
        if isinstance(call, Comparison):
            left, right = map(self._print, call.args)
            return f"(1.0 * ({left} {call.operator} {right}))"
        name = type(call).__name__
        return self._call(_CALLS.get(name, name), *call.args)

    def _print_Add(self, total: sympy.Add, order: str | None = None) -> str:
        terms = total.args
        if len(terms) <= _LONGEST_SUM:
            return super()._print_Add(total, order)
        # Python's compiler recurses once for each term of an unbracketed sum.
        half = len(terms) // 2
        return " + ".join(f"({self._print(sympy.Add(*p))})" for p in (terms[:half], terms[half:]))

    def _print_Pow(self, power: sympy.Pow, rational: bool = False) -> str:
        base, exponent = power.args
        if exponent == sympy.S.Half:
            return self._call("sqrt", base)
        if not (exponent.is_Integer and abs(exponent) <= _LONGEST_PRODUCT):
            return self._call("power", base, exponent)
        text = self.parenthesize(base, PRECEDENCE["Pow"], strict=False)
        product = text if abs(exponent) == 1 else f"{text}**{abs(exponent)}"
        return product if exponent > 0 else f"(1.0/{product})"

    def _print_ClippedPower(self, power: "ClippedPower") -> str:
        base, exponent = power.args
        return self._call("power", Maximum(base, 0), exponent)

    def assignments(
        self, targets: Sequence[str], expressions: Sequence[sympy.Expr], prefix: str = "s"
    ) -> list[str]:
        """Lines that set each target, computing every common subexpression once."""
        # Not Dummy symbols, whose order in a sum depends on how many the process has made.
        temporaries = (sympy.Symbol(f"#{prefix}{i:06}") for i in count())
        shared, reduced = sympy.cse(list(expressions), symbols=temporaries, order="none")
        self.names.update({symbol: f"{prefix}{i}" for i, (symbol, _) in enumerate(shared)})
        pairs = [(self.names[symbol], value) for symbol, value in shared]
        return [
            f"{target} = {self.doprint(value)}"
            for target, value in [*pairs, *zip(targets, reduced, strict=True)]
        ]


class ClippedPower(sympy.Function):
    """max(base, 0) ** exponent: a curve that dips a hair below zero still has a power."""

    nargs = 2

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        base, exponent = self.args
        tiny = sympy.Float(1e-150)
        if argindex == 1:
            # Level at 0 itself, where a root's infinite slope would wreck Newton's method.
            return exponent * Greater(base, 0) * ClippedPower(Maximum(base, tiny), exponent - 1)
        return self * sympy.log(Maximum(base, tiny))


def clip_powers(expression: sympy.Expr, states: Iterable[str]) -> sympy.Expr:
    """Replace fractional and estimated powers of the states by `ClippedPower`."""
    symbols = set(map(sympy.Symbol, states))

    def is_fragile(node: sympy.Basic) -> bool:
        whole = node.is_Pow and node.exp.is_number and float(node.exp).is_integer()
        return node.is_Pow and not whole and bool(node.base.free_symbols & symbols)

    def clipped(node: sympy.Pow) -> sympy.Expr:
        # Split (K/C)^n, whose base would jump from +inf to -inf as C dips.
        top, bottom = sympy.fraction(node.base)
        if bottom.free_symbols & symbols:
            return ClippedPower(top, node.exp) / ClippedPower(bottom, node.exp)
        return ClippedPower(node.base, node.exp)

    def is_reciprocal_sum(node: sympy.Basic) -> bool:
        return node.is_Pow and node.base.is_Add and node.exp.is_Integer and node.exp < 0

    def cleared(node: sympy.Pow) -> sympy.Expr:
        # 1/(1 + K/C) as C/(C + K), whose slope at C = 0 is not inf/inf.
        powers: dict[sympy.Expr, int] = {}
        for factor in (f for term in node.base.args for f in sympy.Mul.make_args(term)):
            base, exponent = factor.as_base_exp()
            if exponent.is_Integer and (base in symbols or isinstance(base, ClippedPower)):
                powers[base] = max(powers.get(base, 0), -exponent)
        scale = sympy.Mul(*(base**power for base, power in powers.items()))
        return (sympy.Add(*(term * scale for term in node.base.args)) / scale) ** node.exp

    return expression.replace(is_fragile, clipped).replace(is_reciprocal_sum, cleared)


@lru_cache(maxsize=512)
def numpy_function(
    names: tuple[str, ...], expressions: tuple[sympy.Expr, ...]
) -> Callable[..., tuple[Any, ...]]:
    """f(*arrays, one for each name) -> the expressions' values, by NumPy broadcasting."""
    arguments = [f"v{i}" for i in range(len(names))]
    printer = Printer(dict(zip(map(sympy.Symbol, names), arguments, strict=True)))
    results = [f"r{i}" for i in range(len(expressions))]
    body = [
        *printer.assignments(results, expressions),
        f"return ({''.join(f'{r}, ' for r in results)})",
    ]
    namespace: dict[str, Any] = {"np": np}
    exec(f"def f({', '.join(arguments)}):\n    " + "\n    ".join(body), namespace)
    return namespace["f"]


def evaluate(expressions: Iterable[sympy.Expr], values: Mapping[str, Any]) -> tuple[Any, ...]:
    """The expressions at named values. Undefined results are NaN, with no warning."""
    expressions = tuple(expressions)
    names = _names_in(expressions)
    with np.errstate(all="ignore"):
        return numpy_function(names, expressions)(*(np.asarray(values[n], float) for n in names))


@lru_cache(maxsize=512)
def _names_in(expressions: tuple[sympy.Expr, ...]) -> tuple[str, ...]:
    return tuple(sorted({symbol.name for e in expressions for symbol in e.free_symbols}))

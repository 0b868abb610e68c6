"""sympy's arithmetic, kept real, finite and quick.

Left alone, sympy turns 1/0 into a complex infinity and log(-1) into I*pi, and works out 9^9^9 to
the last digit. Here such results raise `Undefined`, and unwieldy fractions become doubles.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import sympy

from odecomp.language.functions import Absolute, Maximum, Minimum, tanh

_LARGEST_EXACT = 2**53
_LARGEST_EXACT_EXPONENT = 100
_LARGEST_EXACT_ROOT = 12
_OUT_OF_RANGE = "this number is outside the range of double precision, about 1e-308 to 1e308"


class Undefined(Exception):
    """An operation has no finite real value. The argument says why."""


def number(text: str) -> sympy.Expr:
    value = float(text)
    if value == 0 and text.lower().partition("e")[0].strip("+-0."):
        raise Undefined(_OUT_OF_RANGE)
    return from_float(value)


def from_float(value: float) -> sympy.Expr:
    if not math.isfinite(value):
        raise Undefined(_OUT_OF_RANGE)
    is_whole = value.is_integer() and abs(value) <= _LARGEST_EXACT
    return sympy.Integer(int(value)) if is_whole else sympy.Float(value)


def reciprocal(value: sympy.Expr) -> sympy.Expr:
    if value.is_number and float(value) == 0:
        raise Undefined("this divides by zero")
    return sympy.Pow(value, -1)


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if exponent.is_Float:
        exponent = sympy.S.Half if float(exponent) == 0.5 else from_float(float(exponent))
    if base.is_number and exponent.is_number:
        return _constant_power(base, exponent)
    if base.is_number and float(base) <= 0:
        raise Undefined("a number raised to a variable power must be above zero")
    scale, rest = base.as_coeff_Mul()
    if rest.is_Pow and rest.exp == -1 and scale > 0:
        # Equal for real numbers, and spares sympy a search for branch cuts that grows with nesting.
        return power(scale, exponent) * power(rest.base, -exponent)
    return sympy.Pow(base, _modest(exponent))


def call(name: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    if name in ("min", "max"):
        return _fold(Minimum if name == "min" else Maximum, arguments)
    (argument,) = arguments
    if name == "abs":
        return Absolute(argument)
    if argument.is_number:
        _check_domain(name, float(argument))
    if name == "sqrt":
        return power(argument, sympy.S.Half)
    if name == "log10":
        is_decade = argument.is_Integer and math.log10(argument).is_integer()
        return sympy.log(argument, 10) if is_decade else sympy.log(argument) / sympy.log(10)
    if name == "exp":
        return _exp(argument)
    value = tanh(argument) if name == "tanh" else getattr(sympy, name)(argument)
    # sympy writes tan(x + pi/2) with cot, which is not in the language.
    return value.replace(sympy.cot, lambda x: 1 / sympy.tan(x)) if name == "tan" else value


def substitute(value: sympy.Expr, symbol: sympy.Symbol, number: sympy.Expr) -> sympy.Expr:
    if symbol not in value.free_symbols:
        return value
    if value == symbol:
        return number
    arguments = [substitute(argument, symbol, number) for argument in value.args]
    if value.is_Pow:
        return tidy(power(*arguments))
    name = type(value).__name__
    return tidy(call(name, arguments) if hasattr(math, name) else value.func(*arguments))


def tidy(value: sympy.Expr) -> sympy.Expr:
    """`value` with its outermost numbers checked. Those further in were checked before."""
    changes = {}
    for term in sympy.Add.make_args(value):
        for factor in sympy.Mul.make_args(term):
            if factor.is_number:
                double = _real(factor)
                if _is_unwieldy(factor):
                    changes[factor] = sympy.Float(double)
    if value.is_number:
        _real(value)
    return value.xreplace(changes) if changes else value


def _real(constant: sympy.Expr) -> float:
    try:
        value = float(constant)
    except (TypeError, ZeroDivisionError):
        raise Undefined("this has no finite, real value") from None
    except OverflowError:
        raise Undefined(_OUT_OF_RANGE) from None
    if not math.isfinite(value) or (value == 0 and constant.is_Number and not constant.is_zero):
        raise Undefined(_OUT_OF_RANGE)
    return value


def _is_unwieldy(constant: sympy.Expr) -> bool:
    if constant.is_Rational:
        return max(abs(constant.p), constant.q) > _LARGEST_EXACT
    return bool(constant.is_Pow and constant.exp.is_Rational and constant.exp.q > 2)


def _constant_power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    x, y = float(base), float(exponent)
    if x == 0 and y <= 0:
        raise Undefined("0^0 has no value" if y == 0 else "this divides by zero")
    if x < 0 and not y.is_integer():
        raise Undefined("a negative number has no real fractional power")
    try:
        value = math.pow(x, y)
    except OverflowError:
        raise Undefined(_OUT_OF_RANGE) from None
    if value == 0 and x != 0:
        raise Undefined(_OUT_OF_RANGE)
    is_simple = exponent == sympy.S.Half or (exponent.is_Integer and _is_modest(exponent))
    return sympy.Pow(base, exponent) if is_simple else from_float(value)


def _exp(argument: sympy.Expr) -> sympy.Expr:
    constant, rest = argument.as_coeff_Add()
    if constant.is_Float and rest != 0:
        # sympy would split exp(0.3*(t - 2500)) into exp(-750.0), which is 0, times the rest.
        constant = sympy.Rational(Fraction(repr(float(constant))))
    return sympy.exp(constant + _modest(rest))


def _is_modest(fraction: sympy.Rational) -> bool:
    return abs(fraction.p) <= _LARGEST_EXACT_EXPONENT and fraction.q <= _LARGEST_EXACT_ROOT


def _modest(exponent: sympy.Expr) -> sympy.Expr:
    """An exponent that cannot set off huge exact powers, as in (2*x)^1e9 or exp(1e9*log(2))."""
    terms = []
    for term in sympy.Add.make_args(exponent):
        coefficient, rest = term.as_coeff_Mul()
        is_risky = coefficient.is_Rational and (rest == 1 or rest.has(sympy.log))
        terms.append(
            float(coefficient) * rest if is_risky and not _is_modest(coefficient) else term
        )
    return sympy.Add(*terms)


def _check_domain(name: str, value: float) -> None:
    try:
        if getattr(math, name)(value) == 0 and name == "exp":
            raise Undefined(_OUT_OF_RANGE)
    except ValueError:
        raise Undefined(f"{name}({value:g}) has no finite, real value") from None
    except OverflowError:
        raise Undefined(_OUT_OF_RANGE) from None


def _fold(function: type[sympy.Function], arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    """Nests a function of two arguments by halves, so that a long list stays shallow."""
    half = len(arguments) // 2
    if not half:
        return arguments[0]
    return function(_fold(function, arguments[:half]), _fold(function, arguments[half:]))

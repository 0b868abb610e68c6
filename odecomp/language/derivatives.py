"""Sparse Jacobians in one pass. `sympy.diff` would walk each expression once for each state."""

from collections import defaultdict
from collections.abc import Sequence

import sympy

from odecomp.language.functions import Comparison

Gradient = dict[int, sympy.Expr]


def jacobian_entries(
    expressions: Sequence[sympy.Expr], names: Sequence[str]
) -> tuple[tuple[int, int, sympy.Expr], ...]:
    """Each (j, k, d expressions[j] / d names[k]) that is not zero, row by row."""
    known: dict[sympy.Expr, Gradient] = {
        sympy.Symbol(name): {k: sympy.S.One} for k, name in enumerate(names)
    }
    return tuple(
        (j, k, derivative)
        for j, expression in enumerate(expressions)
        for k, derivative in sorted(_gradient(expression, known).items())
    )


def _gradient(expression: sympy.Expr, known: dict[sympy.Expr, Gradient]) -> Gradient:
    if expression not in known:
        terms = defaultdict(list)
        for position, argument in enumerate(expression.args):
            if inner := _gradient(argument, known):
                outer = _partial(expression, position)
                for k, derivative in inner.items():
                    terms[k].append(derivative if outer is sympy.S.One else outer * derivative)
        totals = {k: sympy.Add(*parts) for k, parts in terms.items()}
        known[expression] = {k: total for k, total in totals.items() if total != 0}
    return known[expression]


def _partial(expression: sympy.Expr, position: int) -> sympy.Expr:
    """The derivative with respect to one argument."""
    arguments = expression.args
    if expression.is_Add:
        return sympy.S.One
    if expression.is_Mul:
        return sympy.Mul(*arguments[:position], *arguments[position + 1 :])
    if expression.is_Pow:
        base, exponent = arguments
        return expression * sympy.log(base) if position else exponent * base ** (exponent - 1)
    if isinstance(expression, Comparison):
        return sympy.S.Zero
    return expression.fdiff(position + 1)

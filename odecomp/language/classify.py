"""The verdict on a model's equations, and their A and b."""

from collections.abc import Sequence
from itertools import product, starmap
from math import prod

import sympy

from odecomp.language.derivatives import jacobian_entries
from odecomp.language.model import Kind, Reason

_MOST_TERMS = 1000

Expressions = tuple[sympy.Expr, ...]


def classify(
    states: Sequence[str], functions: Sequence[str], rhs: Expressions
) -> tuple[Kind, Reason | None, Expressions]:
    """The kind, the term that decided it, and `rhs` without any products that cancel."""
    unknowns = set(map(sympy.Symbol, functions or states))
    linear = []
    for state, expression in zip(states, rhs, strict=True):
        if _nonlinear_terms(expression, unknowns):
            flat = multiplied_out(expression)
            if terms := _nonlinear_terms(flat, unknowns):
                return "nonlinear", Reason(state, terms[0]), rhs
            expression = flat
        linear.append(expression)
    if not functions:
        return "affine", None, tuple(linear)
    for state, expression in zip(states, linear, strict=True):
        if terms := [t for t in sympy.Add.make_args(expression) if t.free_symbols & unknowns]:
            return "varying", Reason(state, terms[0]), tuple(linear)
    return "varying", None, tuple(linear)


def coefficients(
    states: Sequence[str], rhs: Expressions
) -> tuple[sympy.ImmutableMatrix, sympy.ImmutableMatrix]:
    """The Jacobian A, and b = rhs - A x."""
    entries = jacobian_entries(rhs, states)
    return (
        sympy.ImmutableMatrix.from_dok(
            len(states), len(states), {(j, k): a for j, k, a in entries}
        ),
        sympy.ImmutableMatrix(remainders(states, rhs)),
    )


def remainders(states: Sequence[str], rhs: Expressions) -> list[sympy.Expr]:
    """rhs - A x, term by term, so that the linear terms leave no state behind."""
    x = list(map(sympy.Symbol, states))
    unknowns, at_zero = set(x), dict.fromkeys(x, sympy.S.Zero)
    curved = [sympy.Add(*_nonlinear_terms(expression, unknowns)) for expression in rhs]
    parts = [[(f - g).xreplace(at_zero), g] for f, g in zip(rhs, curved, strict=True)]
    for j, k, slope in jacobian_entries(curved, states):
        parts[j] += [-term * x[k] for term in sympy.Add.make_args(slope)]
    return [sympy.Add(*terms) for terms in parts]


def _nonlinear_terms(expression: sympy.Expr, unknowns: set[sympy.Symbol]) -> list[sympy.Expr]:
    return [term for term in sympy.Add.make_args(expression) if _degree(term, unknowns) > 1]


def _degree(expression: sympy.Expr, unknowns: set[sympy.Symbol]) -> int:
    """0 if free of the unknowns, 1 if linear in them as written, and else more."""
    if not expression.args:
        return int(expression in unknowns)
    degrees = [_degree(argument, unknowns) for argument in expression.args]
    if expression.is_Add:
        return max(degrees)
    return sum(degrees) if expression.is_Mul else 2 * any(degrees)


def multiplied_out(expression: sympy.Expr) -> sympy.Expr:
    """`expression` with its brackets multiplied out, as far as that is cheap."""
    budget = _MOST_TERMS

    def expand(part: sympy.Expr) -> sympy.Expr:
        nonlocal budget
        if part.is_Add and budget > 0:
            return sympy.Add(*map(expand, part.args))
        if part.is_Mul and budget > 0:
            factors = [expand(factor) for factor in part.args]
        elif part.is_Pow and part.exp.is_Integer and 1 < part.exp < 9:
            factors = [expand(part.base)] * int(part.exp)
        else:
            return part
        sums = [sympy.Add.make_args(factor) for factor in factors]
        budget -= prod(map(len, sums))
        return sympy.Add(*starmap(sympy.Mul, product(*sums))) if budget >= 0 else part

    return expand(expression)

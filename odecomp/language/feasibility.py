"""Finds strict inequalities that contradict each other.

Each is read as linear in its terms, and the terms are eliminated one by one (Fourier–Motzkin).
Exact fractions need no tolerance, so `a > b > a` is told from `0 < k < 1e-12` in any units. A
nonlinear term counts as a variable, bounded by interval arithmetic. A contradiction found is
therefore real, but one between nonlinear terms can be missed.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import inf, isfinite

import sympy
from mpmath import iv

from odecomp.errors import Place
from odecomp.language.functions import Absolute

# Elimination can grow exponentially. Past this many steps, the fit's search for a start decides.
_BUDGET = 200_000


@dataclass(frozen=True)
class Condition:
    """`expression` must be positive."""

    expression: sympy.Expr
    description: str
    place: Place


@dataclass(frozen=True)
class _Row:
    """constant + sum of weight * term > 0, which follows from the conditions in `sources`."""

    weights: dict[sympy.Expr, Fraction]
    constant: Fraction
    sources: frozenset[int]


def contradiction(conditions: Sequence[Condition]) -> list[Condition]:
    """Some of `conditions`, in their order, that cannot all hold. Empty if none are found."""
    rows = [_row(c.expression, index) for index, c in enumerate(conditions)]
    rows += _bounds_of_nonlinear_terms(rows)
    budget = _BUDGET
    while rows and budget > 0:
        for row in rows:
            if not row.weights and row.constant <= 0:
                return [conditions[index] for index in sorted(row.sources)]
        rows, cost = _eliminate([row for row in rows if row.weights], budget)
        budget -= cost
    return []


def _row(expression: sympy.Expr, index: int) -> _Row:
    weights: dict[sympy.Expr, Fraction] = {}
    for term in sympy.Add.make_args(expression):
        factor, rest = term.as_independent(*term.free_symbols, as_Add=False)
        factor, rest = (term, sympy.S.One) if term.is_number else (factor, rest)
        weights[rest] = weights.get(rest, 0) + _fraction(float(factor))
    constant = weights.pop(sympy.S.One, Fraction(0))
    return _Row({term: w for term, w in weights.items() if w}, constant, frozenset([index]))


def _fraction(value: float) -> Fraction:
    """The decimal that was typed, not its nearest double."""
    return Fraction(repr(max(-1e308, min(value, 1e308))))


def _eliminate(rows: list[_Row], budget: int) -> tuple[list[_Row], int]:
    """Rows without the term that is cheapest to remove, and the work that took."""
    rising = Counter(term for row in rows for term, w in row.weights.items() if w > 0)
    falling = Counter(term for row in rows for term, w in row.weights.items() if w < 0)
    cost = rising.total() + falling.total()
    # A term that only ever helps can be taken as large as its rows need.
    if free := rising.keys() ^ falling.keys():
        return [row for row in rows if free.isdisjoint(row.weights)], cost
    if not rows:
        return [], cost
    term = min(rising, key=lambda term: rising[term] * falling[term])
    cost += rising[term] * falling[term] * max(len(row.weights) for row in rows) * 10
    if cost > budget:
        return [], cost
    below = [row for row in rows if row.weights.get(term, 0) > 0]
    above = [row for row in rows if row.weights.get(term, 0) < 0]
    kept = [row for row in rows if term not in row.weights]
    return kept + [_combined(low, high, term) for low in below for high in above], cost


def _combined(low: _Row, high: _Row, term: sympy.Expr) -> _Row:
    ratio = -low.weights[term] / high.weights[term]
    weights = dict(low.weights)
    for other, weight in high.weights.items():
        weights[other] = weights.get(other, 0) + ratio * weight
    constant = low.constant + ratio * high.constant
    return _Row({t: w for t, w in weights.items() if w}, constant, low.sources | high.sources)


def _bounds_of_nonlinear_terms(rows: list[_Row]) -> list[_Row]:
    box: dict[sympy.Expr, tuple[float, float]] = {}
    sources: dict[sympy.Expr, frozenset[int]] = {}
    for row in rows:
        if len(row.weights) == 1:
            ((term, weight),) = row.weights.items()
            low, high = box.get(term, (-inf, inf))
            edge = -float(row.constant) / float(weight)
            box[term] = (max(low, edge), high) if weight > 0 else (low, min(high, edge))
            sources[term] = sources.get(term, frozenset()) | row.sources
    bounds = []
    for term in dict.fromkeys(t for row in rows for t in row.weights if not t.is_Symbol):
        span = _interval(term, box)
        used = frozenset().union(*(sources.get(symbol, ()) for symbol in term.free_symbols))
        for sign, edge in ((1, float(span.a)), (-1, float(span.b))):
            if isfinite(edge) and span.a != span.b:
                bounds.append(_Row({term: Fraction(sign)}, -sign * _fraction(edge), used))
    return bounds


def _interval(value: sympy.Expr, box: dict[sympy.Expr, tuple[float, float]]) -> iv.mpf:
    if value.is_number:
        return iv.mpf(float(value))
    if value.is_Symbol:
        return iv.mpf(sorted(box.get(value, (-inf, inf))))
    parts = [_interval(argument, box) for argument in value.args]
    # Ends past the range of doubles would make the exponentials below slow.
    parts = [iv.mpf([_far(float(p.a), -inf), _far(float(p.b), inf)]) for p in parts]
    first = parts[0]
    if value.is_Add:
        return sum(parts)
    if value.is_Mul:
        return _product(parts)
    if value.is_Pow and value.exp.is_Integer and value.exp > 0:
        return first ** int(value.exp)
    if value.is_Pow and (first.a >= 0 or value.exp is sympy.S.Half) and first.b > 0:
        return iv.exp(_product([parts[1], iv.log(iv.mpf([max(first.a, 0), first.b]))]))
    if isinstance(value, sympy.log) and first.b > 0:
        return iv.log(iv.mpf([max(first.a, 0), first.b]))
    if isinstance(value, sympy.exp):
        return iv.exp(first)
    if isinstance(value, sympy.sin | sympy.cos | sympy.tanh):
        return iv.mpf([-1, 1])
    return abs(first) if isinstance(value, Absolute) else iv.mpf([-inf, inf])


def _far(edge: float, outward: float) -> float:
    return edge if isfinite(edge) else outward


def _product(parts: list[iv.mpf]) -> iv.mpf:
    """The ends are open, so 0 times infinity is 0 here."""
    result = parts[0]
    for part in parts[1:]:
        ends = [
            float(x) * float(y) if x != 0 and y != 0 else 0.0
            for x in (result.a, result.b)
            for y in (part.a, part.b)
        ]
        result = iv.mpf([_far(min(ends), -inf), _far(max(ends), inf)])
    return result

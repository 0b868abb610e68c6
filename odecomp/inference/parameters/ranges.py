"""The values that an expression or a state can take, by interval arithmetic; and Wald's
intervals within them."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy
from scipy import special

from odecomp.arrays import Floats
from odecomp.inference.parameters.space import Space
from odecomp.language.functions import Comparison

Range = tuple[float, float]
ANY: Range = (-np.inf, np.inf)
POSITIVE: Range = (0.0, np.inf)

_RISING: dict[str, Any] = {
    "exp": np.exp,
    "tanh": np.tanh,
    "log": lambda x: np.log(np.maximum(x, 0)),
}


def bounds_in(space: Space) -> dict[str, Range]:
    """A bound that is another parameter counts as that one's own bound."""
    bounds: dict[str, Range] = {}
    for c in space.coordinates:
        low = max([c.lower, *(bounds[b.name][0] for b in c.above if b.is_Symbol)])
        high = min([c.upper, *(bounds[b.name][1] for b in c.below if b.is_Symbol)])
        bounds[c.name] = float(low), float(high)
    return bounds


def wald(estimate: Any, sd: Any, t: Any, within: Range) -> Floats:
    """The two ends, `t` standard errors away on the log or logit scale.

    That scale means nothing within one standard error of a bound, where it would give
    intervals of astronomical width. There the plain interval is cut off at the bound.
    """
    (low, high), reach = within, np.multiply.outer([-1, 1], t * sd)
    with np.errstate(all="ignore"):
        up, down = estimate - low, high - estimate
        if -np.inf < low and high < np.inf:
            logit = np.log(up / down) + reach * (1 / up + 1 / down)
            bent = low + (high - low) * special.expit(logit)
        elif -np.inf < low:
            bent = low + up * np.exp(reach / up)
        elif high < np.inf:
            bent = high - down * np.exp(-reach / down)
        else:
            bent = estimate + reach
        plain = np.clip(estimate + reach, np.fmin(low, estimate), np.fmax(high, estimate))
    return np.where(sd < np.minimum(up, down), bent, plain)


def range_of(expression: sympy.Expr, known: Mapping[str, Range]) -> Range:
    """A range that holds every value of `expression`. A name that is not `known` is unbounded."""
    with np.errstate(all="ignore"):
        low, high = _range(expression, known)
    return (float(low), float(high)) if low <= high else ANY


def staying_positive(
    slopes: Mapping[str, sympy.Expr], known: Mapping[str, Range]
) -> dict[str, Range]:
    """Of states that start at 0 or above, those whose slopes cannot carry them below it."""
    kept = dict.fromkeys(slopes, POSITIVE)
    while falling := [s for s in kept if range_of(slopes[s], {**known, **kept, s: (0, 0)})[0] < 0]:
        kept = {state: POSITIVE for state in kept if state not in falling}
    return kept


def _range(node: sympy.Expr, known: Mapping[str, Range]) -> Range:
    if node.is_Symbol:
        return known.get(node.name, ANY)
    if node.is_Number or node.is_NumberSymbol:
        return float(node), float(node)
    if isinstance(node, Comparison):
        return 0.0, 1.0
    parts = [_range(argument, known) for argument in node.args]
    lows, highs = zip(*parts, strict=True)
    name = type(node).__name__
    if node.is_Add:
        return sum(lows), sum(highs)
    if node.is_Mul:
        low, high = reduce(_product, parts)
        return (low, min(high, 1.0)) if _is_share(node, known) else (low, high)
    if node.is_Pow:
        return _power(*parts)
    if name in _RISING:
        return _RISING[name](lows[0]), _RISING[name](highs[0])
    if name in ("Maximum", "Minimum"):
        choose = max if name == "Maximum" else min
        return choose(lows), choose(highs)
    if name == "Absolute":
        return _magnitude(parts[0])
    return (-1.0, 1.0) if name in ("sin", "cos") else ANY


def _product(first: Range, second: Range) -> Range:
    corners = [a * b if a and b else 0.0 for a in first for b in second]
    return min(corners), max(corners)


def _magnitude(span: Range) -> Range:
    return max(span[0], -span[1], 0.0), max(-span[0], span[1])


def _power(base: Range, exponent: Range) -> Range:
    whole = exponent[0] == exponent[1] and exponent[0] % 1 == 0
    if whole and exponent[0] % 2 and base[0] < 0:
        low, high = _power(_magnitude(base), exponent)
        return (-high, -low) if base[1] <= 0 else ANY
    corners = np.power.outer(np.abs(_magnitude(base)), exponent)
    return corners.min(), corners.max()


def _is_share(product: sympy.Expr, known: Mapping[str, Range]) -> bool:
    """Whether it is a / (a + b) with positive terms, where plain intervals miss the bound of 1."""
    top, bottom = sympy.fraction(product)
    terms = sympy.Add.make_args(bottom)
    if not set(sympy.Add.make_args(top)) <= set(terms):
        return False
    return all(_range(term, known)[0] >= 0 for term in terms)

"""The times at which the right-hand sides switch, kink, or have the middle of a pulse."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import sympy

from odecomp.language.functions import Absolute, Comparison, Maximum, Minimum, tanh
from odecomp.language.model import TIME, Model

_KINKS = (Comparison, Maximum, Minimum, Absolute)
_MAX_BRANCHES = 16


@lru_cache(maxsize=64)
def switches(model: Model) -> tuple[tuple[sympy.Expr, ...], ...]:
    """For each gap whose sign decides a switch: the gap, then its slopes in `t` and the inputs.

    Only gaps that are linear in `t` and hold no state or unknown function are listed.
    """
    curves = {sympy.Symbol(name) for name in (*model.states, *model.functions)}
    clocks = [TIME, *map(sympy.Symbol, model.inputs)]
    gaps = set()
    for gap in {gap for slope in model.rhs for gap in gaps_in(slope)}:
        for branch in islice(_branches(gap), _MAX_BRANCHES):
            symbols = branch.free_symbols
            if symbols & {*clocks} and not symbols & curves and not branch.diff(TIME).has(TIME):
                gaps.add(-branch if branch.could_extract_minus_sign() else branch)
    ordered = sorted(gaps, key=sympy.default_sort_key)
    return tuple((gap, *(gap.diff(clock) for clock in clocks)) for gap in ordered)


def gaps_in(expression: sympy.Expr) -> Iterator[sympy.Expr]:
    """What crosses 0 at a comparison, min, max or abs, and in the middle of a bell or sigmoid in t.

    A solver that lands on the middle cannot step over exp(-((t - 50)/w)^2), however narrow.
    """
    for kink in expression.atoms(*_KINKS):
        yield kink.args[0] if isinstance(kink, Absolute) else kink.args[0] - kink.args[1]
    middles = [call.args[0] for call in expression.atoms(tanh)]
    for power in expression.atoms(sympy.Pow):
        if power.exp.is_even and power.exp > 0:
            middles.append(power.base)
        elif power.exp.is_negative and power.base.is_Add:
            middles += [call.exp for call in power.base.atoms(sympy.exp)]
    for middle in middles:
        yield from (
            factor for factor in sympy.Mul.make_args(middle) if factor.is_Add and factor.has(TIME)
        )


def _branches(gap: sympy.Expr) -> Iterator[sympy.Expr]:
    """The smooth forms of a gap that holds kinks of its own, such as abs(t - 5) - 1."""
    inner = [kink for kink in gap.atoms(*_KINKS) if kink.has(TIME)]
    if not inner:
        yield gap
        return
    kink = max(inner, key=sympy.default_sort_key)
    if isinstance(kink, Comparison):
        choices = (sympy.S.Zero, sympy.S.One)
    else:
        choices = (kink.args[0], -kink.args[0]) if isinstance(kink, Absolute) else kink.args
    for choice in choices:
        yield from _branches(gap.xreplace({kink: choice}))

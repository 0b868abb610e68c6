"""Which states stay at 0 until a dose arrives."""

from functools import lru_cache

import sympy

from odecomp.compiler.printer import ClippedPower, clip_powers
from odecomp.data.dataset import Dataset
from odecomp.language.model import Model, Prior


def initial_values(model: Model, dataset: Dataset) -> dict[str, sympy.Expr | Prior | None]:
    """Each state's value at the start of a segment, or None where it is to be estimated."""
    resting = _resting(model) if dataset.dosed else frozenset()
    return {
        state: model.initial.get(state, sympy.S.Zero if state in resting else None)
        for state in model.states
    }


def rests_until_dosed(model: Model) -> bool:
    return len(_resting(model)) == len(model.states)


@lru_cache(maxsize=64)
def _resting(model: Model) -> frozenset[str]:
    """The largest set of states that may start at 0 and whose slopes vanish while all are 0."""
    slopes = dict(zip(model.states, model.rhs, strict=True))
    resting = {state for state in model.states if _is_zero(model.initial.get(state, sympy.S.Zero))}
    while moving := {state for state in resting if not _vanishes(slopes[state], resting)}:
        resting -= moving
    return frozenset(resting)


def _is_zero(value: sympy.Expr | Prior) -> bool:
    return not isinstance(value, Prior) and bool(value.is_zero)


def _vanishes(slope: sympy.Expr, states: set[str]) -> bool:
    # sympy leaves 0^n alone, since n might be negative. An estimated power of a state never is.
    at_zero = clip_powers(slope, states).xreplace({sympy.Symbol(s): sympy.S.Zero for s in states})
    at_zero = at_zero.replace(
        ClippedPower, lambda base, n: base if base.is_zero and not n.is_negative else base**n
    )
    return _is_zero(at_zero)

"""Which states stay at 0 until a dose arrives."""

from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.compiler.printer import ClippedPower, clip_powers
from odecomp.data.dataset import Dataset
from odecomp.language.model import Model, Prior

_PROBES = 64
_OPERATIONS: dict[Any, np.ufunc] = {
    sympy.Add: np.add,
    sympy.Mul: np.multiply,
    sympy.Pow: np.power,
    ClippedPower: np.power,
}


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
    """The states at 0 in the largest set whose slopes vanish while all are at their starts."""
    slopes = dict(zip(model.states, model.rhs, strict=True))
    starts = {state: model.initial.get(state, sympy.S.Zero) for state in model.states}
    # An input in a start stands for its first value, which it need not keep.
    inputs = [sympy.Symbol(name) for name in model.inputs]
    steady = {
        state: start
        for state, start in starts.items()
        if not (isinstance(start, Prior) or start.has(*inputs) or state in model.estimated_starts)
    }
    while moving := {state for state in steady if not _vanishes(slopes[state], steady)}:
        steady = {state: start for state, start in steady.items() if state not in moving}
    return frozenset(state for state, start in steady.items() if start.is_zero)


def _vanishes(slope: sympy.Expr, states: dict[str, sympy.Expr]) -> bool:
    # sympy leaves 0^n alone, since n might be negative. An estimated power of a state never is.
    at_rest = clip_powers(slope, set(states))
    at_rest = at_rest.xreplace({sympy.Symbol(state): start for state, start in states.items()})
    at_rest = at_rest.replace(_cancels, lambda _: sympy.S.Zero)
    at_rest = at_rest.replace(
        ClippedPower, lambda base, n: base if base.is_zero and not n.is_negative else base**n
    )
    return bool(at_rest.is_zero)


def _cancels(expression: sympy.Basic) -> bool:
    """Whether this is a sum that is 0 for positive values, as sqrt((R + K)^2) - R - K is."""
    if not expression.is_Add:
        return False
    rng = np.random.default_rng(0)
    found: dict[sympy.Basic, Floats] = {}

    def value(part: sympy.Basic) -> Floats:
        if part.is_Number:
            return np.full(_PROBES, float(part) if part.is_finite else np.nan)
        if operation := _OPERATIONS.get(part.func):
            return reduce(operation, map(value, part.args))
        # A switch or a kink may act where no probe falls, so a function counts as one more name.
        if part not in found:
            found[part] = np.exp(rng.standard_normal(_PROBES) * np.linspace(0.5, 12, _PROBES))
        return found[part]

    with np.errstate(all="ignore"):
        terms = np.array([value(term) for term in expression.args])
        return bool((np.abs(terms.sum(axis=0)) < 1e-13 * np.abs(terms).sum(axis=0)).all())

"""The states that one dosing period maps to themselves."""

from collections.abc import Callable

import numpy as np

from odecomp.arrays import Floats
from odecomp.errors import ModelError

#: x -> the states one period later, and each one's size on the way.
Period = Callable[[Floats], tuple[Floats, Floats]]

_ROUNDS = 60
_PLAIN_PERIODS = 4
_SETTLED = 1e-9


def fixed_point(period: Period, x: Floats, affine: bool) -> Floats | None:
    """Newton's method, with plain repetition of the dose wherever that does better."""
    if not len(x):
        return x
    x = period(x)[0]
    for _ in range(_ROUNDS):
        image, size = period(x)
        gap = (image - x) / size
        # An affine map has the same slope over any distance, and a long one has least noise.
        nudge = 1.0 if affine else 1e-5
        moved = np.array([period(x + step)[0] for step in np.diag(nudge * size)])
        contraction = np.eye(len(x)) - ((moved - image) / (nudge * size)).T
        step = np.linalg.lstsq(contraction, gap, rcond=_SETTLED)[0]
        if np.abs(gap).max() < _SETTLED and np.abs(step).max() < 1e-4:
            return x + step * size if _attracts(contraction) else None
        trial = x + step * size
        if _improves(period, trial, size, gap) and (affine or _attracts(contraction)):
            x = trial
        else:
            for _ in range(_PLAIN_PERIODS):
                x = period(x)[0]
    return None


def _improves(period: Period, trial: Floats, size: Floats, gap: Floats) -> bool:
    try:
        return bool(np.abs((period(trial)[0] - trial) / size).max() < 0.9 * np.abs(gap).max())
    except ModelError:  # the step left the region where the equations are defined
        return False


def _attracts(contraction: Floats) -> bool:
    """Newton's method is as happy with a steady state that dosing would never reach."""
    return bool((np.abs(1 - np.linalg.eigvals(contraction)) < 1 + 1e-4).all())

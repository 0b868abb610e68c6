"""Let walkers adapt until they mix and have forgotten their start; then choose the thinning."""

from math import ceil

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.diagnostics import drifts
from odecomp.engines.moves import IndependentWalkers, LearningWalkers

_RECORDS = 24  # in each round; longer rounds are thinned
_REMEMBERED = 3  # rounds
_MOST_THINNING = 100


def settle(walkers: IndependentWalkers, worth: float) -> None:
    """Warm up walkers that began by resampling, and thin so that a draw is worth `worth`."""
    walkers.walk(1, 8)
    # A walker forgets everything when it moves. Those in the tails wait longer than the rest.
    stay = 1 - 0.8 * walkers.accepted / walkers.proposed
    walkers.thinning = _thinning((1 + stay) / max(1 - stay, 0.01), worth)


def train(walkers: LearningWalkers, worth: float, end: int, least_rounds: int) -> bool:
    """Alternate walking and learning, until `end` evaluations at most. True if they settled.

    The last round is walked with the final moves, which the kept draws use unchanged.
    """
    history: list[tuple[Floats, float]] = []
    times: list[float] = []
    calm = 0
    walkers.thinning = 1
    while True:
        paths = np.array([walkers.advance() for _ in range(_RECORDS)])
        time = _correlation_time(paths)
        times.append(time * walkers.thinning)
        moving = bool(history) and drifts(np.concatenate([history[-1][0], paths]))
        calm = 0 if moving or time > _RECORDS / 4 else calm + 1
        improving = len(times) < 3 or 4 < times[-1] < 0.7 * times[-3]
        settled = calm >= 2 and len(times) >= least_rounds and not improving
        if settled or walkers.density.evaluations + _RECORDS * walkers.cost > end:
            walkers.thinning = _thinning(times[-1], worth)
            return settled
        # Rounds from before the walkers arrived would only mislead.
        arrived = history and _arrived(history[-1][0], paths)
        history = [*history[1 - _REMEMBERED :], (paths, time)] if arrived else [(paths, time)]
        states = np.concatenate([old[1::2] for old, _ in history]).reshape(-1, paths.shape[2])
        walkers.learn(states, sum(old[..., 0].size / max(2, time) for old, time in history))
        wanted = ceil(times[-1] / 4) if len(times) >= 3 else 1
        affordable = (end - walkers.density.evaluations) // (_RECORDS * walkers.cost)
        walkers.thinning = min(wanted, ceil(1.3 * walkers.thinning), affordable)


def _arrived(before: Floats, after: Floats) -> bool:
    """Whether the log densities of two rounds overlap."""
    low, high = np.quantile(after[..., -1], [0.1, 0.9])
    return bool(low <= np.median(before[..., -1]) <= high)


def _correlation_time(paths: Floats) -> float:
    """Records to an independent one, for the slowest column or its distance from the middle."""
    low, middle, high = np.quantile(paths, [0.01, 0.5, 0.99], axis=(0, 1))
    centred = (paths.clip(low, high) - middle) / np.where(high > low, high - low, 1)
    if (high == low)[:-1].any():
        return len(paths)
    features = np.concatenate([centred, np.abs(centred)], axis=2)
    between = features.mean(axis=0).var(axis=0)
    return max(1.0, len(paths) * (between / (features.var(axis=(0, 1)) + 1e-300)).max())


def _thinning(time: float, worth: float) -> int:
    """The steps after which a first-order autoregression's draws are each worth `worth`."""
    if time * worth <= 1:
        return 1
    steps = np.log((1 - worth) / (1 + worth)) / np.log((time - 1) / (time + 1))
    return min(ceil(steps), _MOST_THINNING)

"""Let walkers adapt until they mix and have forgotten their start; then choose the thinning."""

from math import ceil

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.diagnostics import drifts
from odecomp.engines.mcmc.walkers import IndependentWalkers, LearningWalkers

_RECORDS = 24  # in each round; longer rounds are thinned
_MOST_THINNING = 100
_INDEPENDENT_WORTH = 0.4


def settle(walkers: IndependentWalkers) -> None:
    """Warm up walkers that began by resampling, and choose their thinning."""
    walkers.walk(1, 8)
    # A walker forgets everything when it moves. Those in the tails wait longer than the rest.
    stay = 1 - 0.8 * walkers.accepted / walkers.proposed
    # After so short a warm-up, more draws with less thinning are the cheaper way to any ESS.
    walkers.thinning = _thinning((1 + stay) / max(1 - stay, 0.01), _INDEPENDENT_WORTH)


def train(walkers: LearningWalkers, worth: float, end: int, least_rounds: int) -> bool:
    """Alternate walking and learning, until about `end` evaluations. True if they settled.

    The last round is walked with the final moves, which the kept draws use unchanged.
    """
    times: list[float] = []
    calm = 0
    walkers.thinning = 1
    history: list[Floats] = []
    while True:
        paths = _round(walkers)
        history = [*history[-5:], paths]
        time = _correlation_time(paths)
        times.append(time * walkers.thinning)
        states = paths[1::2].reshape(-1, paths.shape[2])
        covered = walkers.review(states, paths[..., 0].size / max(2, time))
        steady = covered and _steady(history)
        calm = calm + 1 if steady and time < _RECORDS / 4 else 0
        improving = len(times) < 3 or 4 < times[-1] < 0.7 * times[-3]
        settled = calm >= 2 and len(times) >= least_rounds and not improving
        affordable = (end - walkers.density.evaluations) // (2 * _RECORDS * walkers.cost)
        if settled or affordable < 1:
            break
        walkers.learn()
        wanted = ceil(times[-1] / 4) if len(times) >= 3 and covered else 1
        walkers.thinning = min(wanted, ceil(1.3 * walkers.thinning), affordable)
    walkers.focus()
    walkers.thinning = _thinning(_correlation_time(_round(walkers)) * walkers.thinning, worth)
    return settled


def _round(walkers: LearningWalkers) -> Floats:
    return np.array([walkers.advance() for _ in range(_RECORDS)])


def _steady(history: list[Floats]) -> bool:
    """Whether the latest round agrees with the one before, and breaks no new ground.

    Walkers that creep along a thin ridge mix well within the part that they know. It shows only
    against older rounds that this part is still growing.
    """
    if len(history) < 3:
        return False
    old = np.concatenate(history[: max(2, len(history) - 3)])[..., :-1]
    new = history[-1][..., :-1]
    beyond = (new < old.min(axis=(0, 1))) | (new > old.max(axis=(0, 1)))
    return beyond.mean(axis=(0, 1)).max() < 0.01 and not drifts(np.concatenate(history[-2:]))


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

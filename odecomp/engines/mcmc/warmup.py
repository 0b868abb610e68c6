"""Windows of adaptation, and then a run with the kernel held fixed.

Warm-up ends when the walkers have stopped spreading, and the run would cost little more than
warm-up has. A run that mixes worse than foreseen becomes one more window.
"""

import logging
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Generic

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.chains import FIRST_DRAWS, LEAST_ESS, Plan, Run, run_walkers, thinning_for
from odecomp.engines.mcmc.walkers import Kernel, W, Window
from odecomp.engines.progress import Progress

log = logging.getLogger(__name__)

#: A window is this share of the steps so far: the proposal's edge advances only once in each.
_WINDOW = 1 / 10
#: The states of a window that are learnt from, and so many more for each dimension.
_KEPT, _KEPT_A_DIMENSION = 1000, 100
_RECORDS = 16
#: What each kept draw should be worth, in independent ones.
_WORTH = 0.5
#: Independent draws that are accepted half the time take so many steps. No adapting will help.
_QUICK = 4.0
#: Warm-up lasts at least so many correlation times, and looks back over this share of itself.
_TIMES, _LOOK_BACK = 4, 0.6
#: It is so many times as thorough while the proposal neglects some place.
_WARY = 4
#: In multiples of warm-up: a run's forecast, and how far it may overrun before it is given up.
_PATIENCE, _OVERRUN = 2.0, 8.0
#: After a failed run, warm-up goes on to so many times the steps taken.
_RESUMED = 1.3


@dataclass
class AdaptiveRun(Generic[W]):
    """One call's walkers and kernel, and the `most` steps that they may take."""

    walkers: W
    kernel: Kernel[W]
    rng: Generator
    plan: Plan
    most: int
    progress: Progress
    steps: int = 0
    thinning: int = 1
    #: The walkers' points at some of the steps that are looked back on.
    _history: dict[int, Floats] = field(default_factory=dict)

    def run(self) -> Run:
        """Ctrl-C returns the latest run, and is raised if there is none."""
        latest = None
        try:
            while True:
                time, steady, last = self._warm_up(_RESUMED * self.steps)
                most = self.most if last else ceil(2 * self._needed(time) + _OVERRUN * self.steps)
                latest = self._kept(time, most)
                log.debug("step %d: a run has an ESS of %.0f", self.steps, latest.ess.min())
                spent = last or _RESUMED * self.steps > self.most
                if spent or latest.interrupted or self._suffices(latest):
                    steady = steady or self._is_steady(time)
                    return replace(latest, converged=latest.converged and steady)
                ess, size = np.fmax(latest.ess, 1), latest.values[..., 0].size
                states, times = self._some(latest.values, None), self.thinning * size / ess
                self.kernel.adapt(self.rng, Window(states, ess.mean(), times, False))
        except KeyboardInterrupt:
            if latest is None:
                raise
            return replace(latest, interrupted=True)

    def _warm_up(self, least: float) -> tuple[float, bool, bool]:
        """The steps to an independent draw, whether it is steady, and whether steps ran short."""
        while True:
            time, covered = self._window(max(self.walkers.window, ceil(_WINDOW * self.steps)))
            steady, needed, easy = self._is_steady(time), self._needed(time), time < _QUICK
            log.debug("step %d: correlation time %.3g, steady %s", self.steps, time, steady)
            thorough = min(
                self.walkers.thoroughness * time * (1 if covered else _WARY), self.most / 4
            )
            enough = self.steps >= max(least, _TIMES * time, 0 if easy and covered else thorough)
            if steady and enough and (easy or needed < _PATIENCE * self.steps):
                return time, True, False
            fewest = time * LEAST_ESS / self.walkers.count
            if 4 * self.steps > self.most and fewest > self.most:  # hopeless, so end it soon
                self.most = 2 * self.steps
            if (1 + _WINDOW) * self.steps + min(2 * needed, self.most / 2) > self.most:
                return time, steady, True

    def _advance(self) -> Floats:
        for _ in range(self.thinning):
            self.walkers.refresh(self.rng)
            self.kernel.step(self.rng, self.walkers)
            self.progress.add(1, "steps")
        self.steps += self.thinning
        if self.steps - next(reversed(self._history), 0) > self.steps / (8 * _RECORDS):
            self._history[self.steps] = self.walkers.points[: self.walkers.count].copy()
        return self.walkers.row()

    def _recent(self) -> tuple[Floats, int]:
        """Points as (record, walker, dim), and the steps that they span."""
        first = (1 - _LOOK_BACK) * self.steps
        self._history = {step: x for step, x in self._history.items() if step > first}
        return np.array(list(self._history.values())), self.steps - int(first)

    def _window(self, length: int) -> tuple[float, bool]:
        """Walk and adapt. Returns the steps to an independent draw, and `Walkers.covered`."""
        walkers = self.walkers
        walkers.warm(self.rng, True, False)
        self.progress.stage("warm-up", "steps", done=self.steps)
        count, dim = walkers.points.shape
        self.thinning = max(1, length // max(_RECORDS, (_KEPT + _KEPT_A_DIMENSION * dim) // count))
        paths = np.array([self._advance()[:, : dim + 1] for _ in range(length // self.thinning)])
        times, covered = _correlation_times(*self._recent()), walkers.covered()
        worth, states = count * length / np.median(times), self._some(paths, walkers.count)
        self.kernel.adapt(self.rng, Window(states, worth, times, covered))
        return float(times.max()), covered

    def _some(self, paths: Floats, own: int | None) -> Floats:
        """`Window.states`, from paths of which the first so many follow the target."""
        flags = np.zeros((*paths.shape[:2], 1))
        flags[:, :own] = 1
        states = np.concatenate([paths, flags], axis=2).reshape(flags.size, -1)
        most = _KEPT + _KEPT_A_DIMENSION * paths.shape[2]
        return states if len(states) <= most else self.rng.choice(states, most, replace=False)

    def _is_steady(self, time: float) -> bool:
        """Whether the walkers' centre and spread are what they were half of their steps ago.

        Walkers that creep along a thin ridge mix well within the part that they know. It shows only
        against old states that this part is still growing.
        """
        paths, span = self._recent()
        some = max(len(paths) // 3, 1)
        old, new = np.concatenate(paths[:some]), np.concatenate(paths[-some:])
        before, after = (np.abs(x - x.mean(axis=0)).mean(axis=0) for x in (old, new))
        # Chance moves a mean 1.7 times as far as it does the log of a mean deviation.
        changes = (new.mean(axis=0) - old.mean(axis=0)) / after / 1.7, np.log(after / before)
        chance = 1 / np.sqrt(paths.shape[1] * max(span / 3 / time, 1))
        return bool(np.abs(changes).max() < 0.04 + chance * np.sqrt(2 * np.log(10 * len(after))))

    def _needed(self, time: float) -> float:
        """The steps that a run should take."""
        plan, count = self.plan, self.walkers.count
        if plan.draws:
            return plan.chains * plan.draws * thinning_for(time, _WORTH) / count
        return time * plan.aimed_ess(count) / count

    def _kept(self, time: float, most: int) -> Run:
        """A run of at most so many steps, unless the plan's draws need more unthinned."""
        walkers, plan = self.walkers, self.plan
        walkers.warm(self.rng, False, time < _QUICK)
        walkers.proposed = walkers.accepted = 0
        unthinned = min(most, max(self.most - self.steps, 1)) * walkers.count // plan.chains
        wanted = thinning_for(time, _WORTH if plan.draws else _WORTH / 4)
        self.thinning = max(1, min(wanted, unthinned // (plan.draws or FIRST_DRAWS // 2)))
        count, dim = walkers.points.shape
        return run_walkers(
            self._advance, count, dim, plan, unthinned // self.thinning, self.progress
        )

    def _suffices(self, run: Run) -> bool:
        """A short run that was asked for may miss the thresholds through no fault of the moves."""
        if self.plan.draws is None:
            return run.converged
        size = run.values[..., 0].size
        return size < 4 * FIRST_DRAWS or (run.converged and run.ess.min() > size * _WORTH / 2)


def _correlation_times(paths: Floats, span: int) -> Floats:
    """Steps to an independent draw of each coordinate, or of its distance from the middle.

    They show in how much the walkers' own means over a `span` of steps differ.
    """
    paths = paths[:: ceil(len(paths) / (4 * _RECORDS))]
    low, middle, high = np.quantile(paths[:: ceil(len(paths) / 8)], [0.01, 0.5, 0.99], axis=(0, 1))
    centred = paths.clip(low, high) - middle
    shares = [x.mean(axis=0).var(axis=0) / x.var(axis=(0, 1)) for x in (centred, np.abs(centred))]
    return np.maximum(span * np.nan_to_num(np.maximum(*shares), nan=1), 1)

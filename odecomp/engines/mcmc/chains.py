"""Advance many walkers, arrange their draws as a few chains, and go on until these converge.

A chain is the first halves of its own walkers' paths, laid end to end, and then the second halves.
Neighbouring draws are then as correlated as they really are, so the usual effective sample size is
honest. And the usual split R-hat becomes a nested one (Margossian and others, 2024), which compares
groups of many short paths, and the early parts of all paths with the late ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.diagnostics import diagnose
from odecomp.engines.progress import Progress

LEAST_ESS = 400
MOST_R_HAT = 1.01
FIRST_DRAWS = 500
# Callers judge functions of the draws, whose figures differ a little, so a run aims further.
_AIMED_ESS = 500
_AIMED_R_HAT = 1.009
# Walkers that never moved would still be worth two draws each.
_LEAST_ESS_PER_WALKER = 4
#: In multiplications: a minute or two.
_MOST_WORK = 2.5e11
#: The columns after the log density are kept for so many draws, or so many numbers in all.
_EXTRA_DRAWS, _FEWEST_EXTRA_DRAWS, _EXTRA_NUMBERS = 2000, 200, 4_000_000


@dataclass(frozen=True)
class Plan:
    chains: int = 4
    #: In each chain, or None to go on until they converge.
    draws: int | None = None

    def walkers(self, about: int) -> int:
        return self.chains * ceil(about / self.chains)

    def affordable(self, work: float, fewest: int, most: int) -> int:
        """How many pieces of so much work a run may do. Asking for many draws raises that."""
        scale = max(self.chains * (self.draws or 0) / (4 * FIRST_DRAWS), 1)
        return int(scale * np.clip(_MOST_WORK / work, fewest, most))

    def aimed_ess(self, walkers: int) -> int:
        return max(_AIMED_ESS, (_LEAST_ESS_PER_WALKER + 1) * walkers)


@dataclass(frozen=True)
class Run:
    """The recorded columns as chains, and the verdict on the points."""

    values: Floats  # (chain, draw, dim + 1): the points, and their log densities
    extras: Floats  # (chain, some draws, the other columns), in float32
    extra_draws: Ints  # the draws of `values` that `extras` belongs to
    ess: Floats
    tail_ess: Floats
    r_hat: Floats
    converged: bool
    interrupted: bool


def run_walkers(
    advance: Callable[[], Floats], walkers: int, dim: int, plan: Plan, most: int, progress: Progress
) -> Run:
    """Record `advance()` until there are the plan's draws, or else until they converge or clearly
    will not with `most` in a chain.

    Each of its rows is a walker's point, its log density, and any extra columns.

    Ctrl-C ends the run early, and is raised again only if nothing has been recorded.
    """
    share, record = walkers // plan.chains, _Record(plan, dim)
    steps = max(ceil((plan.draws or min(FIRST_DRAWS, most)) / share), 1)
    try:
        while True:
            progress.stage("sampling", "draws", steps * walkers, len(record) * walkers)
            while len(record) < steps:
                record.add(advance())
                progress.add(walkers, "draws")
            run = record.judge()
            shortfall = plan.aimed_ess(walkers) / min(run.ess.min(), run.tail_ess.min())
            enough = run.converged and shortfall <= 1 and run.r_hat.max() <= _AIMED_R_HAT
            # Figures from under a third of the way are too rough to give up on.
            if plan.draws or enough or steps * np.fmin(max(shortfall, 1), 3) >= most // share:
                return run
            steps = min(ceil(steps * np.fmin(max(1.1 * shortfall, 1.2), 2)), most // share)
    except KeyboardInterrupt:
        if not len(record):
            raise
        return record.judge(interrupted=True)


def thinning_for(time: float, worth: float) -> int:
    """The steps after which a first-order autoregression's draws are each worth `worth`."""
    if time * worth <= 1:
        return 1
    return ceil(np.log((1 - worth) / (1 + worth)) / np.log((time - 1) / (time + 1)))


class _Record:
    """The steps so far. Whenever the extras outgrow their room, every second one is dropped."""

    def __init__(self, plan: Plan, dim: int) -> None:
        self._plan, self._dim = plan, dim
        self._steps: list[Floats] = []
        self._extras: dict[int, Floats] = {}
        self._stride = 1

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, columns: Floats) -> None:
        values, extras = np.array(columns[:, : self._dim + 1]), columns[:, self._dim + 1 :]
        if len(self) % self._stride == 0:
            self._extras[len(self)] = extras.astype(np.float32)
        self._steps.append(values)
        room = max(_FEWEST_EXTRA_DRAWS, min(_EXTRA_DRAWS, _EXTRA_NUMBERS // (extras.shape[1] + 1)))
        if len(self._extras) > max(room // len(columns), 1):
            self._stride *= 2
            self._extras = {i: kept for i, kept in self._extras.items() if i % self._stride == 0}

    def judge(self, interrupted: bool = False) -> Run:
        paths, chains = np.array(self._steps), self._plan.chains
        steps, walkers, _ = paths.shape
        share = walkers // chains
        walker, step = np.divmod(np.arange(share * steps), steps)
        order = np.argsort(2 * step >= steps, kind="stable")[: self._plan.draws]
        walker, step = share * np.arange(chains)[:, None] + walker[order], step[order]
        values, places = paths[step, walker], np.flatnonzero(step % self._stride == 0)
        extras = np.array(list(self._extras.values()))[
            step[places] // self._stride, walker[:, places]
        ]
        ess, tail_ess, r_hat = diagnose(values[:, :, :-1])
        enough = ess.min() >= _LEAST_ESS_PER_WALKER * walkers and are_mixed(ess, tail_ess, r_hat)
        return Run(values, extras, places, ess, tail_ess, r_hat, bool(enough), interrupted)


def are_mixed(ess: Floats, tail_ess: Floats, r_hat: Floats) -> bool:
    return bool(min(ess.min(), tail_ess.min()) >= LEAST_ESS and r_hat.max() <= MOST_R_HAT)

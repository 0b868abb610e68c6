"""Advance many walkers, arrange their draws as a few chains, and go on until these converge.

A chain is its own walkers' paths laid end to end. Neighbouring draws are then as correlated as
they really are, so the usual effective sample size of the chains is honest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.diagnostics import diagnose, drifts
from odecomp.engines.progress import Progress

LEAST_ESS = 400
MOST_R_HAT = 1.01
FIRST_DRAWS = 500

# Callers judge functions of the draws, whose figures differ a little, so a run aims further.
_AIMED_ESS = 700
_AIMED_R_HAT = 1.007
# Walkers that never moved would still be worth one draw each.
_LEAST_ESS_PER_WALKER = 3


@dataclass(frozen=True)
class Run:
    """The recorded columns as chains, and the verdict on the judged ones."""

    values: Floats  # (chain, draw, full)
    extras: Floats  # (chain, some draws, the other columns), in float32
    extra_draws: Ints  # the draws of `values` that `extras` belongs to
    ess: Floats
    r_hat: Floats
    drifting: bool
    converged: bool
    interrupted: bool


def run_walkers(
    advance: Callable[[], Floats],
    walkers: int,
    *,
    chains: int,
    draws: int | None = None,
    max_draws: int = 20_000,
    judged: int | None = None,
    full: int | None = None,
    max_extras: int = 1000,
    progress: Progress | None = None,
) -> Run:
    """Record `advance()`, a (walkers, columns) array, until there are enough draws.

    Enough is exactly `draws` a chain, or else convergence of the first `judged` columns (default:
    all) within `max_draws` a chain. The first `full` columns (default: the judged ones) are kept
    for every draw. The others are kept at evenly spaced steps, for at most `max_extras` draws
    over all chains, or one for each walker if that is more. Ctrl-C ends the run early, and is
    raised again only if nothing has been recorded.
    """
    if walkers % chains:
        raise ValueError(f"{walkers} walkers cannot be shared equally among {chains} chains")
    progress = progress or Progress()
    share = walkers // chains
    record = _Record(chains, judged, full or judged, max(1, max_extras // walkers))
    steps = ceil((draws or min(FIRST_DRAWS, max_draws)) / share)
    most_steps = max_draws // share
    try:
        while True:
            progress.stage("sampling", "draws", steps * walkers, len(record) * walkers)
            while len(record) < steps:
                record.add(advance())
                progress.add(walkers, "draws")
            run = record.judge(draws)
            growth = _growth(run, walkers)
            if draws or growth == 1 or steps >= most_steps:
                return run
            steps = min(ceil(growth * steps), most_steps)
    except KeyboardInterrupt:
        if not len(record):
            raise
        return record.judge(draws, interrupted=True)


def _growth(run: Run, walkers: int) -> float:
    """The factor by which to lengthen a run: 1 if it is comfortably converged."""
    shortfall = max(_AIMED_ESS, (_LEAST_ESS_PER_WALKER + 1) * walkers) / run.ess.min()
    if run.converged and shortfall <= 1 and run.r_hat.max() <= _AIMED_R_HAT:
        return 1
    return min(1.2 * shortfall, 3) if shortfall > 1.25 else 1.5


class _Record:
    """The steps so far. Whenever the extras outgrow their room, every second one is dropped."""

    def __init__(self, chains: int, judged: int | None, full: int | None, room: int) -> None:
        self._chains, self._judged, self._full, self._room = chains, judged, full, room
        self._steps: list[Floats] = []
        self._extras: dict[int, Floats] = {}
        self._stride = 1

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, columns: Floats) -> None:
        values = np.array(columns[:, : self._full], dtype=float)
        if len(self) % self._stride == 0:
            self._extras[len(self)] = columns[:, values.shape[1] :].astype(np.float32)
        self._steps.append(values)
        if len(self._extras) > self._room:
            self._stride *= 2
            self._extras = {i: kept for i, kept in self._extras.items() if i % self._stride == 0}

    def judge(self, draws: int | None, interrupted: bool = False) -> Run:
        paths = np.array(self._steps)
        steps, walkers, _ = paths.shape
        values = self._as_chains(paths)[:, :draws]
        kept = [step for step in self._extras if step < steps]
        places = (steps * np.arange(walkers // self._chains)[:, None] + kept).ravel()
        places = places[places < values.shape[1]]
        extras = self._as_chains(np.array([self._extras[step] for step in kept]))[:, : len(places)]
        ess, r_hat = diagnose(values[:, :, : self._judged])
        drifting = drifts(paths[:, :, : self._judged])
        enough = ess.min() >= max(LEAST_ESS, _LEAST_ESS_PER_WALKER * walkers)
        converged = bool(enough and r_hat.max() <= MOST_R_HAT and not drifting)
        return Run(values, extras, places, ess, r_hat, drifting, converged, interrupted)

    def _as_chains(self, paths: Floats) -> Floats:
        steps, walkers, columns = paths.shape
        return paths.swapaxes(0, 1).reshape(self._chains, steps * walkers // self._chains, columns)

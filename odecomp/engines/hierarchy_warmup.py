"""Teams of walkers, and the warm-up that tunes their moves and their guide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.hierarchy import Team
from odecomp.engines.hierarchy_moves import Menu
from odecomp.engines.progress import Progress

#: If fewer fresh draws than this are accepted, other moves are tried too.
_EASY = 0.4
_MOST_AIMS = 8


@dataclass(frozen=True)
class _Sweep:
    """What one team tried in one sweep. Arrays begin with the walker, except the last."""

    moves: Ints
    jumps: Floats
    gains: Floats
    centred_jumps: Floats
    groups_taken: Bools | None


class Crowd:
    """The teams, and the moves that they share. `each` is `map`, or that of some threads."""

    def __init__(self, teams: list[Team], menu: Menu, each: Callable[..., Iterable[Any]]) -> None:
        self.teams, self.menu, self._each = teams, menu, each
        #: Sweeps for each independent draw of the slowest unknown.
        self.time = 1.0
        #: The effects get a move of their own once in so many sweeps.
        self.period = 1
        self.sweeps = 0
        self._acceptance = 0.0

    def points(self) -> Floats:
        return np.concatenate([team.points for team in self.teams])

    def sweep(self, count: int = 1) -> list[_Sweep]:
        """Returns what each team tried in the last of `count` sweeps."""
        self.sweeps += count
        return list(self._each(partial(self._sweep, self.sweeps - count, count), self.teams))

    def _sweep(self, first: int, count: int, team: Team) -> _Sweep:
        with np.errstate(all="ignore"):
            for number in range(first, first + count):
                taken = None if number % self.period else team.move_groups()
                start = team.points
                if self.menu.opened:
                    team.move_centred()
                middle = team.points
                moves, points, odds, held = self.menu.propose(team.rng, middle)
                gains = team.move_shared(points, odds, held)
        return _Sweep(moves, points - middle, gains, middle - start, taken)

    def warm_up(self, bar: Progress, most: int) -> bool:
        """Rounds of growing length, until one is long enough and leaves the walkers in place.

        Says whether that happened within about `most` sweeps.
        """
        walkers, dim = self.points().shape
        length = max(3, ceil(7 * dim / walkers))
        for _ in range(_MOST_AIMS):
            if not self._aim(length, bar):
                break
        length, before, settled = max(4, 96 // walkers), None, False
        while not settled and self.sweeps + length <= most:
            paths = self._round(length, bar)
            mean, sd = paths.mean(axis=(0, 1)), paths.std(axis=(0, 1))
            if before is not None and length >= 2 * self.time:
                shift = np.abs(mean - before[0]) / sd + np.abs(np.log(sd / before[1]))
                settled = shift.max() < 0.1 + 5 * np.sqrt(2 * self.time / paths[..., 0].size)
            if not self.menu.opened and self._acceptance < (_EASY if before else _EASY / 4):
                self.menu.open()
                settled = False
            before, length = (mean, sd), ceil(length * (1.5 if self.time < length / 2 else 2))
        self._finish()
        return settled

    def _finish(self) -> None:
        easy = self._acceptance > _EASY
        self.menu.finish(easy)
        if easy and not self.menu.opened:
            # Such an acceptance shows that the shared unknowns hardly depend on w.
            self.period = 3 if self._acceptance > 0.6 else 2
            self.time *= 0.6

    def _aim(self, length: int, bar: Progress) -> bool:
        """Move the flow, if its ratios are mostly a slope, and say whether that was far.

        In a large population the optimum lies many SDs from the posterior's centre. Rejected
        proposals show the way there as well as accepted ones do.
        """
        tries = [sweep for _ in range(length) for sweep in self.sweep()][len(self.teams) :]
        bar.add(length, "sweeps")
        flow, gains = self.menu.flow, np.concatenate([sweep.gains for sweep in tries])
        jumps = flow.white(flow.mean + np.concatenate([sweep.jumps for sweep in tries])).T
        usable = np.isfinite(gains) & (np.concatenate([sweep.moves for sweep in tries]) == 0)
        if usable.sum() < 3 * jumps.shape[1]:
            return False
        gains, jumps = gains[usable], jumps[usable]
        slope = np.linalg.lstsq(jumps, gains)[0]
        if (gains - jumps @ slope).var() > 0.5 * gains.var():
            return False
        self.menu.flow = flow.shifted(slope)
        return bool(slope @ slope > 1)

    def _round(self, length: int, bar: Progress) -> Floats:
        paths, tally, moments = [], self.menu.tally(), _Moments()
        for _ in range(length):
            for team, sweep in zip(self.teams, self.sweep(), strict=True):
                tally.add(sweep.moves, sweep.jumps, sweep.gains)
                tally.free += (sweep.centred_jumps**2).sum(axis=0)
                if sweep.groups_taken is not None:
                    moments.add(team.w, sweep.groups_taken)
            paths.append(self.points())
            bar.add(1, "sweeps")

        kept = np.array(paths[length // 8 :])
        points = kept.reshape(-1, kept.shape[2])
        self.time, self._acceptance = _correlation_time(kept), tally.fresh_acceptance
        self.menu.refit(points, len(points) / min(self.time, len(kept)))
        if self.menu.opened:
            self.menu.tune(tally, points.var(axis=0) + 1e-300)
        guide = self.teams[0].reguided(np.median(points, axis=0), *moments.beyond_noise())
        step = np.sqrt(1 - self.teams[0].group_rho ** 2)
        step = (step * np.exp(3 * (moments.acceptance[:, None] - 0.35))).clip(0.05, 1)
        for team in self.teams:
            team.follow(guide)
            team.group_rho = np.sqrt(1 - step**2)
        return kept


class _Moments:
    """Sums over walkers and sweeps of each group's w, its square, and its accepted moves."""

    def __init__(self) -> None:
        self._first: Any = 0.0
        self._second: Any = 0.0
        self._taken: Any = 0.0
        self._count = 0

    def add(self, w: Floats, taken: Bools) -> None:
        self._first += np.einsum("isw->si", w)
        self._second += np.einsum("isw,jsw->sij", w, w)
        self._taken += np.count_nonzero(taken, axis=1)
        self._count += w.shape[2]

    @property
    def acceptance(self) -> Floats:
        return self._taken / self._count

    def beyond_noise(self) -> tuple[Floats, Floats]:
        """Means and covariances, as far as they differ from standard ones by more than noise."""
        mean, q = self._first / self._count, self._first.shape[1]
        noise = ((2 / np.maximum(self.acceptance, 0.02) - 1) / self._count)[:, None]
        excess = self._second / self._count - mean[:, :, None] * mean[:, None] - np.eye(q)
        mean = mean * np.maximum(1 - q * noise / (mean**2).sum(axis=1, keepdims=True), 0)
        trust = 1 - q * (q + 1) * noise / (excess**2).sum(axis=(1, 2))[:, None]
        excess = np.nan_to_num(trust.clip(0, 0.9)[..., None] * excess)
        return np.nan_to_num(mean), np.eye(q) + excess


def _correlation_time(paths: Floats) -> float:
    """From how much the walkers' own means differ, and from the correlation at one step."""
    variance = paths.var(axis=(0, 1)) + 1e-300
    steps = (np.diff(paths, axis=0) ** 2).mean(axis=(0, 1)) / variance
    by_means = len(paths) * paths.mean(axis=0).var(axis=0) / variance
    return float(np.clip(np.maximum(4 / (steps + 1e-3) - 1, 0.8 * by_means).max(), 1, 1000))

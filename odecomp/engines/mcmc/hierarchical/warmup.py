"""Teams of walkers, and the warm-up that tunes their moves and their guide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.mcmc.hierarchical.gibbs import Team
from odecomp.engines.mcmc.hierarchical.guide import Lesson
from odecomp.engines.mcmc.hierarchical.moves import Menu
from odecomp.engines.progress import Progress

#: If fewer fresh draws than this are accepted, other moves are tried too.
_EASY = 0.4
_MOST_AIMS, _LONGEST_AIM = 10, 4.0
#: A group whose effects move less often than this takes smaller steps.
_GROUP_ACCEPTANCE = 0.5


@dataclass(frozen=True)
class _Sweep:
    """What one team tried in one sweep. Arrays begin with the walker."""

    moves: Ints
    starts: Floats
    proposals: Floats
    odds: Floats
    gains: Floats
    centred_jumps: Floats
    #: The arguments of `Lesson.add`, if they were asked for.
    groups: tuple[Floats, Floats, Floats, Floats] | None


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

    def sweep(self, count: int = 1, studied: bool = False) -> list[_Sweep]:
        """Returns what each team tried in the last of `count` sweeps."""
        numbers, self.sweeps = range(self.sweeps, self.sweeps + count), self.sweeps + count
        return list(self._each(partial(self._sweep, numbers, studied), self.teams))

    def advance(self, count: int) -> Floats:
        """Each walker's shared unknowns and flattened effects, after `count` more sweeps."""
        self.sweep(count)
        effects = [team.effects.reshape(-1, len(team.points)).T for team in self.teams]
        return np.hstack([self.points(), np.concatenate(effects)])

    def _sweep(self, numbers: range, studied: bool, team: Team) -> _Sweep:
        with np.errstate(all="ignore"):
            for number in numbers:
                start, groups = team.points, None
                if studied:
                    effects, errors = team.effects, team.guide_errors()
                    team.move_groups()
                    groups = start, effects, team.effects, team.guide_errors() - errors
                elif number % self.period == 0:
                    team.move_groups()
                if self.menu.opened:
                    team.move_centred()
                middle = team.points
                moves, points, odds, held = self.menu.propose(team.rng, middle)
                gains = team.move_shared(points, odds, held)
        return _Sweep(moves, middle, points, odds, gains, middle - start, groups)

    def warm_up(self, bar: Progress, most: int) -> bool:
        """Rounds of growing length, until one is long enough and leaves the walkers in place.

        Says whether that happened within about `most` sweeps.
        """
        length, before, settled = max(3, 96 // len(self.points())), None, False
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
        if self._acceptance > _EASY and not self.menu.opened:
            # Such an acceptance shows that the shared unknowns hardly depend on w.
            self.period = 2
        return settled

    def aim(self, bar: Progress) -> None:
        """Bring the flow to the posterior, from which a large population's optimum is many SDs off.

        Rejected proposals show the way there as well as accepted ones do.
        """
        walkers, dim = self.points().shape
        length = 1 + ceil(8 * dim / walkers)
        for _ in range(_MOST_AIMS):
            tries = [sweep for _ in range(length) for sweep in self.sweep()][len(self.teams) :]
            bar.add(length, "sweeps")
            flow = self.menu.flow
            shift = _peak(
                flow.white(np.concatenate([sweep.starts for sweep in tries])),
                flow.white(np.concatenate([sweep.proposals for sweep in tries])),
                np.concatenate([sweep.gains - sweep.odds for sweep in tries]),
            )
            self.menu.flow = flow.shifted(shift)
            if shift @ shift < 2:
                break

    def _round(self, length: int, bar: Progress) -> Floats:
        paths, tally, taken = [], self.menu.tally(), []
        lesson = Lesson(self.teams[0], np.median(self.points(), axis=0))
        for _ in range(length):
            for sweep in self.sweep(studied=True):
                tally.add(sweep.moves, sweep.proposals - sweep.starts, sweep.gains)
                tally.free += (sweep.centred_jumps**2).sum(axis=0)
                if sweep.groups:
                    lesson.add(*sweep.groups)
                    taken.append((sweep.groups[-1] != 0).mean(axis=1))
            paths.append(self.points())
            bar.add(1, "sweeps")

        kept = np.array(paths[length // 8 :])
        points = kept.reshape(-1, kept.shape[2])
        self.time, self._acceptance = _correlation_time(kept), tally.fresh_acceptance
        weights = np.full(len(points), 1 / len(points))
        self.menu.refit(points, weights, len(points) / min(self.time, len(kept)))
        if self.menu.opened:
            self.menu.tune(tally, points.var(axis=0) + 1e-300)
        guide = lesson.guide()
        step = np.sqrt(1 - self.teams[0].group_rho ** 2)
        step = (step * np.exp(3 * (np.mean(taken, axis=0)[:, None] - _GROUP_ACCEPTANCE))).clip(
            0.05, 1
        )
        for team in self.teams:
            team.follow(guide)
            team.group_rho = np.sqrt(1 - step**2)
        return kept


def _peak(starts: Floats, ends: Floats, rises: Floats) -> Floats:
    """Of the bell that explains these rises between (dim, n) points; zero if none does."""
    dim, finite = len(starts), np.isfinite(rises)
    terms = np.concatenate([ends - starts, (starts**2 - ends**2) / 2]).T[finite]
    rises = rises[finite]
    if len(rises) < 4 * dim:
        return np.zeros(dim)
    fitted = np.linalg.lstsq(terms, rises)[0]
    if not (rises - terms @ fitted).var() < 0.25 * rises.var():
        return np.zeros(dim)
    return (fitted[:dim] / np.maximum(fitted[dim:], 0.5)).clip(-_LONGEST_AIM, _LONGEST_AIM)


def _correlation_time(paths: Floats) -> float:
    """From how much the walkers' own means differ, and from the correlation at one step."""
    variance = paths.var(axis=(0, 1)) + 1e-300
    steps = (np.diff(paths, axis=0) ** 2).mean(axis=(0, 1)) / variance
    by_means = len(paths) * paths.mean(axis=0).var(axis=0) / variance
    return float(np.clip(np.maximum(4 / (steps + 1e-3) - 1, 0.8 * by_means).max(), 1, 1000))

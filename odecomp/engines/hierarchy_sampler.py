"""Warming up and running the walkers of a hierarchical model."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil, lcm

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.hierarchy import RHOS, Guide, Hierarchy, Team
from odecomp.engines.mixture import Mixture
from odecomp.engines.progress import Progress
from odecomp.engines.running import Run, run_walkers

#: With fewer groups than this, NumPy's overhead outweighs what a second thread could save.
_GROUPS_FOR_TEAMS = 100
_MOST_ROUNDS = 9
_MOST_THINNING = 12
#: Evaluations of one group, after which an open-ended run is given up.
_MOST_EVALUATIONS = 400_000_000
_MOST_SWEEPS = 30_000


def sample_hierarchy(
    model: Hierarchy,
    guide: Guide,
    mixture: Mixture,
    *,
    draws: int | None,
    chains: int,
    seed: np.random.SeedSequence,
    workers: int,
    progress: bool,
) -> Run:
    """The shared unknowns as `Run.values`, and the flattened effects as its extras."""
    groups = guide.pull.shape[1]
    count = 2 if groups >= _GROUPS_FOR_TEAMS else 1
    unit = lcm(8 * count, chains)
    walkers = unit * ceil(min(64, max(8, 1600 // groups)) / unit)
    with (
        Progress(progress) as bar,
        ThreadPoolExecutor(min(workers, count)) as pool,
        np.errstate(all="ignore"),
    ):
        rngs = [np.random.default_rng(child) for child in seed.spawn(count)]
        teams = [_started(model, guide, mixture, walkers // count, rng) for rng in rngs]
        crowd = _Crowd(teams, mixture, pool.map if min(workers, count) > 1 else map)
        bar.stage("warm-up", "sweeps")
        settled = crowd.warm_up(bar)
        crowd.thinning = max(
            1, min(ceil(crowd.time * (0.6 if draws else 0.4) - 0.3), _MOST_THINNING)
        )
        sweeps = min(_MOST_EVALUATIONS // (2 * groups * walkers), _MOST_SWEEPS)
        run = run_walkers(
            crowd.advance,
            walkers,
            chains=chains,
            draws=draws,
            max_draws=max(sweeps // crowd.thinning, 200) * walkers // chains,
            judged=len(guide.point),
            max_extras=max(200, min(2000, 4_000_000 // guide.pull.size)),
            progress=bar,
        )
    return replace(run, converged=run.converged and (settled or run.ess.min() > 20 * walkers))


def _started(
    model: Hierarchy, guide: Guide, mixture: Mixture, size: int, rng: np.random.Generator
) -> Team:
    """Scattered like the mixture, and nearer the guide's point where that finds no density."""
    points = mixture.draw(rng, size)
    for _ in range(12):
        team = Team(model, guide, points, rng)
        lost = ~np.isfinite(team.log_density)
        if not lost.any():
            break
        points[lost] = (points[lost] + 3 * guide.point) / 4
    return team


class _Crowd:
    """The teams, and the proposals that they share."""

    def __init__(self, teams: list[Team], mixture: Mixture, each: Callable[..., object]) -> None:
        self.teams, self.fitted, self._each = teams, mixture, each
        self.mixture = mixture.defended(0.03)
        self.shares = np.full(len(RHOS), 1 / len(RHOS))
        self.thinning = 1
        #: Sweeps for each independent draw of the slowest unknown.
        self.time = 1.0

    def _sweep(self, team: Team) -> tuple[Floats, Floats]:
        """Returns the rung that each walker tried, and how far it went."""
        rungs = self.shares[:-1].cumsum().searchsorted(team.rng.random(len(team.points)))
        with np.errstate(all="ignore"):
            team.move_groups()
            return rungs, team.move_shared(self.mixture, RHOS[rungs]) * (1 - RHOS[rungs])

    def sweep(self) -> list[tuple[Floats, Floats]]:
        return list(self._each(self._sweep, self.teams))  # type: ignore[call-overload]

    def points(self) -> Floats:
        return np.concatenate([team.points for team in self.teams])

    def advance(self) -> Floats:
        for _ in range(self.thinning):
            self.sweep()
        effects = [team.effects.reshape(-1, len(team.points)).T for team in self.teams]
        return np.concatenate([self.points(), np.concatenate(effects)], axis=1)

    def warm_up(self, bar: Progress) -> bool:
        """Rounds of growing length, until one is long enough and leaves the walkers in place."""
        walkers, before = len(self.points()), None
        length = max(8, 160 // walkers)
        for _ in range(_MOST_ROUNDS):
            paths = self._round(length, bar)
            mean, sd = paths.mean(axis=(0, 1)), paths.std(axis=(0, 1))
            error = np.sqrt(2 * self.time / paths[..., 0].size)
            if before is not None and length >= 3 * self.time:
                shift = np.abs(mean - before[0]) / sd + np.abs(np.log(sd / before[1]))
                if shift.max() < 0.1 + 5 * error:
                    return True
            before, length = (mean, sd), ceil(length * (1.5 if self.time < length / 3 else 2))
        return False

    def _round(self, length: int, bar: Progress) -> Floats:
        paths, tried, gone = [], np.full(len(RHOS), 1e-3), np.zeros(len(RHOS))
        first, second, count = 0.0, 0.0, 0
        for team in self.teams:
            team.group_accepted[:] = 0
        for step in range(length):
            for rungs, distances in self.sweep():
                tried += np.bincount(rungs, minlength=len(RHOS))
                gone += np.bincount(rungs, distances, len(RHOS))
            paths.append(self.points())
            for w in (team.w for team in self.teams if step > 1):
                by_group = np.ascontiguousarray(w.swapaxes(0, 1))
                first, second = first + by_group.sum(axis=2), second + by_group @ by_group.mT
                count += w.shape[2]
            bar.add(1, "sweeps")

        reach = (gone / tried + 1e-4 * (1 - RHOS)) ** 4
        self.shares = 0.95 * reach / reach.sum() + 0.05 / len(RHOS)
        kept = np.array(paths[length // 4 :])
        self.time = _correlation_time(kept)
        self._refit(kept.reshape(-1, kept.shape[2]))
        self._reguide(first / count, second / count, count, length)
        return kept

    def _refit(self, points: Floats) -> None:
        worth, dim = len(points) / self.time, points.shape[1]
        old = self.fitted
        if old.size < 3 and worth > 40 * dim * old.size and self.time > 3:
            farthest = old.log_density(points).argsort()[len(points) // 50]
            old = old.grown(points[farthest][None], points)
        fitted = old.refit(points, np.ones(len(points)), 3, worth)
        self.fitted = fitted.shrunk(old, 1 / worth)
        self.mixture = self.fitted.defended(0.03)

    def _reguide(self, mean: Floats, square: Floats, count: int, length: int) -> None:
        """Match each group's moments, as far as they differ from the guide's by more than noise."""
        q = mean.shape[1]
        accepted = np.mean([team.group_accepted for team in self.teams], axis=0) / length
        noise = ((2 / np.maximum(accepted, 0.02) - 1) / count)[:, None]
        excess = square - mean[:, :, None] * mean[:, None] - np.eye(q)
        mean = mean * np.maximum(1 - q * noise / (mean**2).sum(axis=1, keepdims=True), 0)
        trust = 1 - q * (q + 1) * noise / (excess**2).sum(axis=(1, 2))[:, None]
        covariance = np.eye(q) + trust.clip(0, 0.9)[..., None] * excess
        guide = self.teams[0].reguided(np.nan_to_num(mean), np.nan_to_num(covariance))
        step = np.sqrt(1 - self.teams[0].group_rho ** 2)
        step = (step * np.exp(3 * (accepted[:, None] - 0.35))).clip(0.05, 1)
        for team in self.teams:
            team.follow(guide)
            team.group_rho = np.sqrt(1 - step**2)


def _correlation_time(paths: Floats) -> float:
    """From how much the walkers' own means differ, and from the correlation at one step."""
    variance = paths.var(axis=(0, 1)) + 1e-300
    steps = (np.diff(paths, axis=0) ** 2).mean(axis=(0, 1)) / variance
    by_means = len(paths) * paths.mean(axis=0).var(axis=0) / variance
    return float(np.clip(np.maximum(4 / (steps + 1e-3) - 1, 0.8 * by_means).max(), 1, 1000))

"""Sizing, starting and running the walkers of a hierarchical model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil, lcm

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.hierarchy import Guide, Hierarchy, Team
from odecomp.engines.hierarchy_moves import Menu
from odecomp.engines.hierarchy_warmup import Crowd
from odecomp.engines.mixture import Mixture
from odecomp.engines.progress import Progress
from odecomp.engines.running import Run, run_walkers

# Work is counted in likelihoods of one cheap group; see `Hierarchy.work`.
#: With less for each walker, NumPy's overhead outweighs what a second thread could save.
_WORK_FOR_TEAMS = 100
#: A team's likelihoods should outweigh that overhead, but every walker needs its own warm-up.
_WORK_IN_A_CALL, _MOST_WALKERS = 1500, 128
#: An open-ended run is given up after this much work, or this many sweeps. Warm-up gets a quarter.
_MOST_WORK, _MOST_SWEEPS, _FEWEST_SWEEPS = 600_000_000, 30_000, 400
_MOST_THINNING = 16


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
    work = guide.pull.shape[1] * model.work
    count = 2 if work >= _WORK_FOR_TEAMS else 1
    unit = lcm(8 * count, chains)
    walkers = unit * ceil(min(_MOST_WALKERS, count * _WORK_IN_A_CALL / work) / unit)
    sweeps = int(np.clip(_MOST_WORK / (2 * work * walkers), _FEWEST_SWEEPS, _MOST_SWEEPS))
    with (
        Progress(progress) as bar,
        ThreadPoolExecutor(min(workers, count)) as pool,
        np.errstate(all="ignore"),
    ):
        rngs = [np.random.default_rng(child) for child in seed.spawn(count)]
        teams = [_started(model, guide, mixture, walkers // count, rng) for rng in rngs]
        crowd = Crowd(teams, Menu(model, mixture), pool.map if min(workers, count) > 1 else map)
        bar.stage("warm-up", "sweeps")
        settled = crowd.warm_up(bar, sweeps // 4)
        thinning = int(np.clip(ceil(crowd.time * (0.5 if draws else 0.4) - 0.3), 1, _MOST_THINNING))

        def advance() -> Floats:
            crowd.sweep(thinning)
            effects = [team.effects.reshape(-1, len(team.points)).T for team in teams]
            return np.hstack([crowd.points(), np.concatenate(effects)])

        run = run_walkers(
            advance,
            walkers,
            chains=chains,
            draws=draws,
            max_draws=sweeps // thinning * walkers // chains,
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

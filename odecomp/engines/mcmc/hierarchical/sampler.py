"""Sizing, starting and running the walkers of a hierarchical model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil, lcm

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.chains import LEAST_ESS, Run, run_walkers
from odecomp.engines.mcmc.hierarchical.gibbs import Guide, Hierarchy, Team
from odecomp.engines.mcmc.hierarchical.moves import Menu
from odecomp.engines.mcmc.hierarchical.warmup import Crowd
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.progress import Progress

# Work is counted in likelihoods of one cheap group; see `Hierarchy.work`.
#: With less for each walker, NumPy's overhead outweighs what a second thread could save.
_WORK_FOR_TEAMS = 100
#: A team's likelihoods should outweigh that overhead, but every walker needs its own warm-up.
_WORK_IN_A_CALL, _MOST_WALKERS = 1500, 128
#: An open-ended run is given up after this much work, or this many sweeps. Warm-up gets a quarter.
_MOST_WORK, _MOST_SWEEPS, _FEWEST_SWEEPS = 600_000_000, 30_000, 400
_MOST_THINNING, _DOUBLINGS = 32, 3
_MOST_TAPED = 20_000_000
#: With so many groups the posterior is nearly normal, and a rehearsal has nothing to teach.
_MANY_GROUPS = 100
_REHEARSALS, _PAIRS = 3, 40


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
    work = groups * model.work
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
        menu = Menu(model, mixture, groups)
        starts = _rehearsed(model, guide, menu, walkers, rngs[0]) if groups < _MANY_GROUPS else None
        points = mixture.draw(rngs[0], walkers) if starts is None else starts
        teams = [_started(model, guide, points[i::count].copy(), rngs[i]) for i in range(count)]
        crowd = Crowd(teams, menu, pool.map if min(workers, count) > 1 else map)
        bar.stage("warm-up", "sweeps")
        if starts is None:
            crowd.aim(bar)
        settled = crowd.warm_up(bar, sweeps // 4)
        run = _kept(crowd, draws, chains, sweeps, bar)
    forgotten = bool(settled or run.ess.min() > 20 * walkers)
    return replace(run, converged=run.converged and forgotten)


class _Tape:
    """The crowd's steps, `thinning` sweeps apart, and kept for replay while there is room."""

    def __init__(self, crowd: Crowd, thinning: int, room: int) -> None:
        self.thinning, self._crowd, self._room = thinning, crowd, room
        self._steps: list[Floats] = []
        self._played = 0

    def advance(self) -> Floats:
        self._played += 1
        if self._played <= len(self._steps):
            return self._steps[self._played - 1]
        step = self._crowd.advance(self.thinning)
        if self._played * step.size <= self._room:
            self._steps.append(step)
        else:
            self._steps.clear()
        return step

    def thin(self) -> None:
        """Start again, with every second step."""
        self.thinning, self._steps, self._played = 2 * self.thinning, self._steps[1::2], 0


def _kept(crowd: Crowd, draws: int | None, chains: int, sweeps: int, bar: Progress) -> Run:
    """If a set number of draws falls short of converging, they are spread over a longer run."""
    walkers, dim = crowd.points().shape
    size = (draws or 0) * chains
    most = max(min(sweeps * walkers // size, _MOST_THINNING), 1) if size else _MOST_THINNING
    worth = np.clip(1.5 * LEAST_ESS / size, 0.25, 0.6) if size else 0.25
    # The tails take longer to mix than warm-up sees.
    thinning = int(np.clip(round(1.5 * crowd.time * worth), 1, most))
    # Opposed draws help the bulk and not the tails, for which an open-ended run has to wait.
    crowd.menu.finish(opposed=bool(draws) and thinning == 1)
    doublings = _DOUBLINGS if size >= 2 * LEAST_ESS else 0
    tape, run = _Tape(crowd, thinning, _MOST_TAPED if doublings else 0), None
    while True:
        try:
            run = run_walkers(
                tape.advance,
                walkers,
                chains=chains,
                draws=draws,
                max_draws=max(sweeps // thinning, 100) * walkers // chains,
                judged=dim,
                max_extras=max(200, min(2000, 4_000_000 // crowd.teams[0].guide.pull.size)),
                progress=bar,
            )
        except KeyboardInterrupt:
            if run is None:
                raise
            return replace(run, interrupted=True)
        if run.converged or run.interrupted or 2 * tape.thinning > min(most, thinning << doublings):
            return run
        tape.thin()


def _rehearsed(
    model: Hierarchy, guide: Guide, menu: Menu, walkers: int, rng: Generator
) -> Floats | None:
    """Fit the proposals to the density at w = 0, which is Laplace's, and draw starts from it.

    Importance weights show at once the long tails that walkers would take long to fill.
    """
    dim, starts = len(guide.point), None
    for _ in range(_REHEARSALS):
        points, log_proposal = menu.draw(rng, _PAIRS * max(dim, 8))
        logs = np.fmax(Team(model, guide, points, rng).log_density - log_proposal, -np.inf)
        weights = np.exp(logs - logs.max())
        weights = np.minimum(weights, weights.sum() / np.sqrt(len(weights)))
        weights /= weights.sum()
        worth = 1 / (weights**2).sum()
        if not worth > 3 * dim:
            break
        menu.refit(points, weights, worth)
        starts = rng.choice(points, walkers, p=weights)
        if worth > 0.65 * len(points):
            break
    return starts


def _started(model: Hierarchy, guide: Guide, points: Floats, rng: Generator) -> Team:
    """At the points, and nearer the guide's point where they have no density."""
    for _ in range(12):
        team = Team(model, guide, points, rng)
        lost = ~np.isfinite(team.log_density)
        if not lost.any():
            break
        points[lost] = (points[lost] + 3 * guide.point) / 4
    team.move_groups()
    return team

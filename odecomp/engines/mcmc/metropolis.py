"""Metropolis–Hastings for any log density, with nothing to tune."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.first_fit import first_fit
from odecomp.engines.mcmc.adaptation.importance import ImportanceSampler, Proposal, Sample
from odecomp.engines.mcmc.adaptation.mixture_growth import mend
from odecomp.engines.mcmc.adaptation.survey import climb
from odecomp.engines.mcmc.arguments import check_count, checked_covariances, checked_starts
from odecomp.engines.mcmc.chains import FIRST_DRAWS, Run, run_walkers
from odecomp.engines.mcmc.componentwise import ComponentwiseWalkers
from odecomp.engines.mcmc.crank_nicolson import CrankNicolsonWalkers
from odecomp.engines.mcmc.density import Density
from odecomp.engines.mcmc.walkers import IndependentWalkers, LearningWalkers, Walkers
from odecomp.engines.mcmc.warmup import settle, train
from odecomp.engines.progress import Progress
from odecomp.engines.target import Undefined

_PROPOSALS = ("mixture", "triangular", "trapezoidal")
_INDEPENDENT_WALKERS = 64
_LEARNING_WALKERS = 128
_ATTEMPTS = 3


@dataclass(frozen=True)
class Chains:
    """What `metropolis` returns."""

    draws: Floats  # (chain, draw, dim)
    log_density: Floats  # (chain, draw)
    ess: Floats  # bulk, (dim,)
    r_hat: Floats  # (dim,)
    converged: bool
    interrupted: bool
    acceptance: float  # after warm-up
    evaluations: int  # points, warm-up included
    thinning: int  # steps for each kept draw


def metropolis(
    log_density: Callable[[Floats], Any],
    start: ArrayLike,
    *,
    draws: int | None = None,
    chains: int = 4,
    seed: int | np.random.SeedSequence | Generator | None = None,
    workers: int = 1,
    progress: bool = False,
    batched: bool = False,
    covariance: ArrayLike | None = None,
    proposal: str = "mixture",
    max_evaluations: int = 2_000_000,
) -> Chains:
    """Draw from the distribution whose unnormalised log density is given.

    Args:
        log_density: maps a point (dim,) to a number, or with `batched` (n, dim) to (n,).
            Whatever is not finite, such as NaN, counts as -inf.
        start: a point (dim,), or one for each known mode (modes, dim).
        draws: the number in each chain. Left out, sampling goes on until every dimension has a
            bulk ESS of at least 400 and an R-hat of at most 1.01.
        chains: how many chains the walkers are arranged as.
        seed: gives the same draws with any number of `workers`, which are threads.
        progress: show a bar on stderr once a second has passed.
        covariance: a guess at the covariance near the start, (dim, dim) or one for each start.
        proposal: "mixture", or the componentwise "triangular" or "trapezoidal".
        max_evaluations: about where to give up, with `converged=False`. The shortest warm-up,
            and an unthinned run of `draws`, are made in any case.

    Ctrl-C returns the draws so far with `interrupted=True`, and is raised if there are none.
    """
    for name, count in {"chains": chains, "workers": workers}.items():
        check_count(name, count)
    check_count("max_evaluations", max_evaluations)
    if draws is not None:
        check_count("draws", draws)
    if proposal not in _PROPOSALS:
        raise ValueError(f"proposal must be one of {', '.join(_PROPOSALS)}, not {proposal!r}")
    starts = checked_starts(start)
    covariances = None if covariance is None else checked_covariances(covariance, *starts.shape)
    rng = np.random.default_rng(seed)
    with (
        Progress(progress) as bar,
        Density(log_density, batched, workers, bar) as density,
        np.errstate(all="ignore"),
    ):
        bar.stage("warm-up", "evaluations")
        job = _Job(density, rng, bar, chains, draws, max_evaluations)
        try:
            return job.sample(*_modes(density, starts, covariances, max_evaluations // 8), proposal)
        except KeyboardInterrupt:
            if job.latest is None:
                raise
            return replace(job.latest, interrupted=True, evaluations=density.evaluations)


def _modes(
    density: Density, starts: Floats, covariances: Floats | None, budget: int
) -> tuple[Floats, Floats]:
    outside = np.isinf(density(starts))
    if outside.any():
        raise Undefined(
            f"log_density is not finite at the start {starts[outside][0]}; "
            "start where the density is positive"
        )
    if covariances is not None:
        return starts, covariances
    peaks = [
        climb(density, start, np.diag(np.where(start, np.abs(start), 1) / 8), budget // len(starts))
        for start in starts
    ]
    return np.array([mean for mean, _ in peaks]), np.array([shape for _, shape in peaks])


@dataclass
class _Job:
    """One call's attempts: fresh draws alone if they suffice, and then walkers that learn."""

    density: Density
    rng: Generator
    progress: Progress
    chains: int
    draws: int | None
    limit: int
    latest: Chains | None = None

    @property
    def worth(self) -> float:
        """The effective draws that each kept draw should be worth."""
        return 0.75 if self.draws else 0.5

    @property
    def left(self) -> int:
        return max(0, self.limit - self.density.evaluations)

    def sample(self, modes: Floats, covariances: Floats, proposal: str) -> Chains:
        density, rng = self.density, self.rng
        pool = ImportanceSampler(density, rng)
        fit = first_fit(pool, modes, covariances, self.left // 8)
        if proposal == "mixture" and fit.sufficient:
            if result := self._draw_afresh(pool, fit.sufficient, fit.sample):
                return result
            fit = replace(fit, sample=pool.merged()[0])
        starts = fit.sample.resample(rng, self._whole(_LEARNING_WALKERS))
        if proposal == "mixture":
            return self._learn(CrankNicolsonWalkers(density, rng, *starts, fit.mixture))
        trapezoidal = proposal == "trapezoidal"
        return self._learn(ComponentwiseWalkers(density, rng, *starts, fit.mixture, trapezoidal))

    def _draw_afresh(
        self, pool: ImportanceSampler, proposal: Proposal, sample: Sample
    ) -> Chains | None:
        """None if independent proposals turn out not to be enough."""
        for last in (False, True):
            starts = sample.resample(self.rng, self._whole(_INDEPENDENT_WALKERS))
            walkers = IndependentWalkers(pool, *starts, proposal)
            settle(walkers)
            run = self._run(walkers, 4 * FIRST_DRAWS)
            sound = walkers.sound()
            result = self._keep(run, walkers, sound)
            if self._final(run, sound):
                return result
            # What the run met is the best guide to what the proposal lacks.
            strays = np.column_stack([walkers.points, walkers.values])
            end = self.density.evaluations + self.left // 8
            mended = None if last else mend(pool, proposal, strays, end, least_rounds=2)
            if mended is None:
                break
            proposal, sample = mended, pool.merged()[0]
        return None

    def _learn(self, walkers: LearningWalkers) -> Chains:
        for attempt in range(1, _ATTEMPTS + 1):
            self.progress.stage("warm-up", "evaluations", done=self.density.evaluations)
            end = self.density.evaluations + self.left // 2
            settled = train(walkers, self.worth, end, least_rounds=4 * attempt)
            last = attempt == _ATTEMPTS or not settled
            run = self._run(walkers, (40 if last else 4) * FIRST_DRAWS)
            result = self._keep(run, walkers, settled)
            if last or self._final(run, settled):
                break
        return result

    def _whole(self, walkers: int) -> int:
        return self.chains * ceil(walkers / self.chains)

    def _run(self, walkers: Walkers, max_draws: int) -> Run:
        count, dim = walkers.points.shape
        affordable = self.left // walkers.cost * count // self.chains  # unthinned draws a chain
        walkers.thinning = max(1, min(walkers.thinning, affordable // (self.draws or FIRST_DRAWS)))
        walkers.proposed = walkers.accepted = 0
        return run_walkers(
            walkers.advance,
            count,
            chains=self.chains,
            draws=self.draws,
            max_draws=max(count // self.chains, min(max_draws, affordable // walkers.thinning)),
            judged=dim,
            full=dim + 1,
            progress=self.progress,
        )

    def _keep(self, run: Run, walkers: Walkers, sound: bool) -> Chains:
        self.latest = Chains(
            draws=run.values[:, :, :-1],
            log_density=run.values[:, :, -1],
            ess=run.ess,
            r_hat=run.r_hat,
            converged=run.converged and sound,
            interrupted=run.interrupted,
            acceptance=walkers.accepted / walkers.proposed,
            evaluations=self.density.evaluations,
            thinning=walkers.thinning,
        )
        return self.latest

    def _final(self, run: Run, sound: bool) -> bool:
        """Whether another attempt is needless, or would have too little left to do better."""
        if run.interrupted or self.left < self.limit / 3:
            return True
        size = run.values[..., 0].size
        # A short run that was asked for may fail the thresholds through no fault of the moves.
        short = self.draws is not None and size < 4 * FIRST_DRAWS
        mixed = run.converged and (self.draws is None or run.ess.min() > size * self.worth / 3)
        return sound and not run.drifting and (short or mixed)

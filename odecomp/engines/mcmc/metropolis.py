"""Metropolis–Hastings for any log density, with nothing to tune."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.first_fit import FirstFit, first_fit, laplace_mixture
from odecomp.engines.mcmc.adaptation.newton import climb
from odecomp.engines.mcmc.adaptation.rays import surveyed
from odecomp.engines.mcmc.arguments import check_count, checked_covariances, checked_starts
from odecomp.engines.mcmc.chains import FIRST_DRAWS, Plan, Run, run_walkers
from odecomp.engines.mcmc.componentwise import Componentwise
from odecomp.engines.mcmc.crank_nicolson import CrankNicolson
from odecomp.engines.mcmc.density import Density, Threads
from odecomp.engines.mcmc.independence import GOOD_EFFICIENCY, IndependenceSampler, guarded
from odecomp.engines.mcmc.umbrella import UmbrellaWalkers
from odecomp.engines.mcmc.walkers import DensityWalkers, Kernel
from odecomp.engines.mcmc.warmup import AdaptiveRun
from odecomp.engines.progress import Progress
from odecomp.engines.target import Undefined

_PROPOSALS = ("mixture", "triangular", "trapezoidal")
_INDEPENDENT_WALKERS, _WALKERS, _PUSHED = 64, 96, 64
#: In more dimensions no mixture could be learnt that follows the tails.
_MOST_PUSHED_DIMENSIONS = 24


@dataclass(frozen=True)
class Chains:
    """What `metropolis` returns."""

    draws: Floats  # (chain, draw, dim)
    log_density: Floats  # (chain, draw)
    ess: Floats  # bulk, (dim,)
    tail_ess: Floats  # (dim,)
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
            bulk and a tail ESS of at least 400 and an R-hat of at most 1.01.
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
    with Progress(progress) as bar, Threads(workers) as threads, np.errstate(all="ignore"):
        bar.stage("warm-up", "evaluations")
        density, share = Density(log_density, batched, threads, bar), max_evaluations // 8
        mixture = laplace_mixture(*_modes(density, starts, covariances, share))
        job = _Job(density, rng, Plan(chains, draws), max_evaluations, bar)
        return job.sample(
            surveyed(density, rng, first_fit(density, rng, mixture, share), share), proposal
        )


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


@dataclass(frozen=True)
class _Job:
    """One call: the independence sampler if it suffices, and else an adaptive run."""

    density: Density
    rng: Generator
    plan: Plan
    limit: int
    progress: Progress

    def sample(self, fit: FirstFit, name: str) -> Chains:
        density, rng, plan, proposal = self.density, self.rng, self.plan, guarded(fit.proposal)
        if name == "mixture" and fit.sample.efficiency > GOOD_EFFICIENCY and fit.complete:
            count = plan.walkers(_INDEPENDENT_WALKERS)
            fast = IndependenceSampler(density, rng, proposal, fit.sample, count)
            run = run_walkers(
                fast.advance, count, proposal.dim, plan, 6 * FIRST_DRAWS, self.progress
            )
            # A short run that was asked for may miss the thresholds through no fault of the moves.
            if run.interrupted or (fast.sound() and (run.converged or plan.draws)):
                return self._chains(run, fast.accepted / fast.proposed, fast.thinning)
        starts = fit.sample.resample(rng, plan.walkers(_WALKERS))
        walkers, kernel = self._fallback(fit, name, *starts)
        most = (self.limit - density.evaluations) // (kernel.cost * len(walkers.points))
        adaptive = AdaptiveRun(walkers, kernel, rng, plan, most, self.progress)
        return self._chains(adaptive.run(), walkers.accepted / walkers.proposed, adaptive.thinning)

    def _fallback(
        self, fit: FirstFit, name: str, points: Floats, values: Floats
    ) -> tuple[DensityWalkers, Kernel[DensityWalkers]]:
        walkers, dim = DensityWalkers(self.density, points, values), fit.mixture.dim
        if name != "mixture":
            return walkers, Componentwise(fit.mixture, name == "trapezoidal")
        if dim <= _MOST_PUSHED_DIMENSIONS:
            walkers = UmbrellaWalkers(self.density, points, values, _PUSHED)
        return walkers, CrankNicolson(fit.mixture.with_df(4 + dim))

    def _chains(self, run: Run, acceptance: float, thinning: int) -> Chains:
        return Chains(
            run.values[:, :, :-1], run.values[:, :, -1], run.ess, run.tail_ess, run.r_hat,
            run.converged, run.interrupted, acceptance, self.density.evaluations, thinning,
        )  # fmt: skip

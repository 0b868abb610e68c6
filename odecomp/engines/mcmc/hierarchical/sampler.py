"""Sizing, starting and running the walkers of a hierarchical model."""

from dataclasses import replace
from math import ceil, lcm
from typing import Any

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.first_fit import first_fit
from odecomp.engines.mcmc.adaptation.importance import Proposal
from odecomp.engines.mcmc.chains import Plan, Run
from odecomp.engines.mcmc.crank_nicolson import CrankNicolson
from odecomp.engines.mcmc.density import Density, Threads
from odecomp.engines.mcmc.hierarchical.gibbs import Hierarchy
from odecomp.engines.mcmc.hierarchical.guide import Guide
from odecomp.engines.mcmc.hierarchical.walkers import GroupWalkers
from odecomp.engines.mcmc.independence import GOOD_EFFICIENCY
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.warmup import AdaptiveRun
from odecomp.engines.progress import Progress

#: A call's likelihoods should outweigh NumPy's overhead, but every walker needs its own warm-up.
_WORK_IN_A_CALL, _FEWEST_WALKERS, _MOST_WALKERS = 4e5, 16, 128
#: The limits on the steps after which a run is given up.
_FEWEST_STEPS, _MOST_STEPS = 2500, 30_000
#: With so many groups the posterior is nearly normal, and a first fit has nothing to teach.
_MANY_GROUPS = 100


def sample_hierarchy(
    model: Hierarchy,
    mixture: Mixture,
    plan: Plan,
    *,
    seed: np.random.SeedSequence,
    workers: int,
    progress: bool,
) -> Run:
    """The shared unknowns as `Run.values`, and the flattened effects as its extras."""
    guide = Guide([model.expand(mixture.means[0])], mixture.shapes[0])
    groups, rng, unit = guide.groups, np.random.default_rng(seed), lcm(8, plan.chains)
    count = np.clip(_WORK_IN_A_CALL / model.work, _FEWEST_WALKERS, _MOST_WALKERS)
    count = unit * ceil(count / unit)
    most = plan.affordable(2 * model.work * count, _FEWEST_STEPS, _MOST_STEPS)
    with Progress(progress) as bar, Threads(workers) as threads, np.errstate(all="ignore"):
        proposal: Proposal = mixture
        points = mixture.draw(rng, count)
        if groups < _MANY_GROUPS:
            # At w = 0 the density is Laplace's. Importance weights show at once the long tails
            # that walkers would take long to fill.
            bar.stage("warm-up", "evaluations")
            laplace = Density(lambda x: GroupWalkers(model, guide, x).values, True, threads, bar)
            fit = first_fit(laplace, rng, mixture, 0)
            if fit.sample.efficiency > GOOD_EFFICIENCY / 2:
                proposal, points = fit.proposal, fit.sample.resample(rng, count)[0]
        walkers = _started(_threaded(model, threads), guide, points, mixture.means[0])
        kernel = CrankNicolson(proposal, opposed=plan.draws is not None)
        return AdaptiveRun(walkers, kernel, rng, plan, most, bar).run()


def _threaded(model: Hierarchy, threads: Threads) -> Hierarchy:
    def likelihood(context: dict[str, Any], effects: Floats) -> Floats:
        def some(part: slice) -> Floats:
            own = {name: x[..., part] if np.ndim(x) else x for name, x in context.items()}
            return model.likelihood(own, effects[..., part])

        return threads.map(some, effects.shape[2])

    return replace(model, likelihood=likelihood)


def _started(model: Hierarchy, guide: Guide, points: Floats, centre: Floats) -> GroupWalkers:
    """At the points, and nearer the guide's point where they have no density."""
    for _ in range(12):
        walkers = GroupWalkers(model, guide, points)
        lost = ~np.isfinite(walkers.values)
        if not lost.any():
            break
        points[lost] = (points[lost] + 3 * centre) / 4
    return walkers

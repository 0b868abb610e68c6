"""Posterior draws, from the optima and their curvatures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import Dataset
from odecomp.engines import metropolis
from odecomp.engines.hierarchy_sampler import sample_hierarchy
from odecomp.engines.running import LEAST_ESS, MOST_R_HAT
from odecomp.inference import diagnosis
from odecomp.inference.defaults import describe_priors
from odecomp.inference.gibbs import guide_of, hierarchy_of, mixture_of
from odecomp.inference.located import Located, inverse
from odecomp.inference.naming import named_values, own_priors
from odecomp.inference.optimum import Request, find_optima
from odecomp.inference.outcome import Outcome
from odecomp.inference.population import PopulationObjective
from odecomp.inference.smoothness import with_free_roughness
from odecomp.language.model import Model
from odecomp.smoothing.exact import Resolution
from odecomp.smoothing.marginal import columns

#: No coordinate's first proposals are wider than this.
_WIDEST = 3.0


@dataclass(frozen=True)
class Plan:
    """How to run the chains."""

    seed: int
    draws: int | None
    chains: int
    workers: int
    progress: bool
    proposal: str = "mixture"


def draw(
    model: Model, dataset: Dataset, request: Request, plan: Plan, settings: Mapping[str, Any]
) -> Outcome:
    found, freedom = find_optima(model, dataset, request)
    located = found.located
    point = located.best[None]
    information, bend = located.objective.misfit(point)[2][0], located.objective.prior(point)[2][0]
    open_ = diagnosis.unidentified(located.space, located.best, information, bend)
    findings = diagnosis.not_identified(located.space, open_) + diagnosis.multiple_optima(
        located, open_, True
    )
    findings += diagnosis.ode_misfit(found.rejected, located.marginal.slack is not None)

    located = _for_sampling(with_free_roughness(located) if model.functions else located)
    objective, space = located.objective, located.space
    chain_seed, idle_seed = np.random.SeedSequence(plan.seed).spawn(2)
    covariances, subjects = _covariances(located), {}
    if isinstance(objective, PopulationObjective):
        run = sample_hierarchy(
            hierarchy_of(objective),
            guide_of(objective, located.best),
            mixture_of(located.optima, covariances),
            draws=plan.draws,
            chains=plan.chains,
            seed=chain_seed,
            workers=plan.workers,
            progress=plan.progress,
        )
        points, ess, r_hat = run.values, run.ess, run.r_hat
        converged, interrupted = run.converged, run.interrupted
    else:
        chains = metropolis(
            objective.log_density,
            located.optima.point,
            covariance=covariances,
            batched=True,
            draws=plan.draws,
            chains=plan.chains,
            seed=chain_seed,
            workers=plan.workers if _is_costly(located) else 1,
            progress=plan.progress,
            proposal=plan.proposal,
        )
        points, ess, r_hat = chains.draws, chains.ess, chains.r_hat
        converged, interrupted = chains.converged, chains.interrupted

    size = points.shape[0] * points.shape[1]
    values, _ = space.evaluate(points.reshape(size, space.size))
    rng = np.random.default_rng(idle_seed)
    values |= {
        name: prior.from_normal(rng.standard_normal(size)) for name, prior in found.idle.items()
    }
    if isinstance(objective, PopulationObjective):
        which = (np.arange(plan.chains)[:, None] * points.shape[1] + run.extra_draws).ravel()
        vectors = run.extras.reshape(len(which), objective.effects.size, -1).transpose(1, 2, 0)
        own = objective.effects.own(columns(values, which), vectors)
        subjects = {
            "subject_values": {n: v.astype(np.float32) for n, v in own.items()},
            "subject_columns": which,
        }
    if interrupted or not (converged and ess.min() >= LEAST_ESS and r_hat.max() <= MOST_R_HAT):
        names = space.names + [f.name for f in space.functions for _ in f.shapes]
        findings.insert(0, diagnosis.chains_not_converged(names, ess, r_hat, interrupted))
    priors = (
        describe_priors(space) | own_priors(objective) | {n: str(p) for n, p in found.idle.items()}
    )
    return Outcome(
        model,
        dataset,
        settings,
        located.numerics,
        *named_values(model, space, values, size),
        priors,
        tuple(findings),
        freedom,
        plan.chains,
        **subjects,  # type: ignore[arg-type]
    )


def _for_sampling(located: Located) -> Located:
    """A proposal that needs vastly more knots than the optimum did is given up as hopeless."""
    marginal = located.marginal
    marginal.evaluate(located.objective.values_at(located.best), 1)
    resolution = Resolution(marginal.resolution.tolerance, 1000 + 30 * marginal.exact.effort)
    objective = replace(located.objective, marginal=replace(marginal, resolution=resolution))
    return replace(located, objective=objective)


def _covariances(located: Located) -> Floats:
    curvatures = located.optima.curvature
    if located.marginal.slack and not located.space.functions:
        curvatures = np.array(
            [located.objective.curvature(point) for point in located.optima.point]
        )
    covariances = inverse(curvatures + np.eye(located.space.size) / _WIDEST**2)
    return (covariances + covariances.swapaxes(1, 2)) / 2


def _is_costly(located: Located) -> bool:
    """Whether a batch takes long enough to share among threads."""
    exact = located.marginal.exact
    return (
        located.marginal.slack is not None
        or exact.effort * len(exact.subject) * exact.program.states > 100
    )

"""Posterior draws, from the optima and their curvatures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data import Dataset
from odecomp.engines import metropolis
from odecomp.engines.diagnostics import diagnose
from odecomp.engines.hierarchy_sampler import sample_hierarchy
from odecomp.engines.running import LEAST_ESS, MOST_R_HAT
from odecomp.errors import ModelError
from odecomp.inference import correction, diagnosis
from odecomp.inference.defaults import describe_priors
from odecomp.inference.gibbs import guide_of, hierarchy_of, mixture_of
from odecomp.inference.located import Located, inverse
from odecomp.inference.naming import named_values, own_priors
from odecomp.inference.objective import Objective
from odecomp.inference.optimum import Request, find_optima
from odecomp.inference.outcome import Finding, Outcome
from odecomp.inference.population import PopulationObjective
from odecomp.inference.slackening import Slackened
from odecomp.inference.smoothness import with_free_roughness
from odecomp.language.model import Model
from odecomp.smoothing.exact import Resolution, Values
from odecomp.smoothing.marginal import columns

#: No coordinate's first proposals are wider than this.
_WIDEST = 3.0
#: So many times its rough size, a mode has run off.
_RUNAWAY = 1e9


@dataclass(frozen=True)
class Plan:
    """How to run the chains."""

    seed: int
    draws: int | None
    chains: int
    workers: int
    progress: bool
    proposal: str = "mixture"


@dataclass(frozen=True)
class _Drawn:
    """Points as (chain, draw, coordinate), and the engine's verdict on them."""

    points: Floats
    ess: Floats
    r_hat: Floats
    converged: bool
    interrupted: bool
    #: In a population: some draws' positions, and their effects as (effect, subject, draw).
    kept: Ints | None = None
    effects: Floats | None = None

    @property
    def flat(self) -> Floats:
        return self.points.reshape(-1, self.points.shape[2])


def draw(
    model: Model, dataset: Dataset, request: Request, plan: Plan, settings: Mapping[str, Any]
) -> Outcome:
    found, statistics = find_optima(model, dataset, request)
    _check_proper(found.located)
    findings = _findings(found)
    located = _for_sampling(
        with_free_roughness(found.located) if model.functions else found.located
    )
    objective, space = located.objective, located.space
    chain_seed, other_seed = np.random.SeedSequence(plan.seed).spawn(2)
    rng = np.random.default_rng(other_seed)
    if isinstance(objective, PopulationObjective):
        drawn = _population_chains(located, objective, plan, chain_seed)
    else:
        try:
            drawn = _series_chains(located, plan, chain_seed)
        except ValueError as error:
            cure = "Give proper priors, or constraints, to what the data say little about."
            raise ModelError(f"the posterior cannot be sampled: {error}", None, cure) from error
    if correction.is_approximate(located.marginal) and not drawn.interrupted:
        drawn, statistics["slack_error"], trouble = _corrected(objective, drawn, rng)
        findings += trouble
    mixed = drawn.ess.min() >= LEAST_ESS and drawn.r_hat.max() <= MOST_R_HAT
    if drawn.interrupted or not (drawn.converged and mixed):
        names = space.names + [f.name for f in space.functions for _ in f.shapes]
        findings.insert(
            0, diagnosis.chains_not_converged(names, drawn.ess, drawn.r_hat, drawn.interrupted)
        )

    values, size = space.evaluate(drawn.flat)[0], len(drawn.flat)
    priors = describe_priors(space) | own_priors(objective)
    for name, prior in found.idle.items():
        values[name], priors[name] = prior.from_normal(rng.standard_normal(size)), str(prior)
    named, functions = named_values(model, space, values, size)
    outcome = Outcome(
        model, dataset, settings, located.numerics, named, functions, priors,
        tuple(findings), statistics, plan.chains,
    )  # fmt: skip
    if drawn.kept is None:
        return outcome
    own = {name: v.astype(np.float32) for name, v in _own_values(objective, drawn, values).items()}
    return replace(outcome, subject_values=own, subject_columns=drawn.kept)


def _check_proper(located: Located) -> None:
    """Under a flat prior, the mode runs off wherever the likelihood levels off."""
    flat = [
        c.name
        for c, x in zip(
            located.space.coordinates, located.space.slopes(located.best)[0], strict=True
        )
        if c.prior and c.prior.family == "flat" and not abs(x) < _RUNAWAY * c.size
    ]
    if flat:
        raise ModelError(
            f"the posterior is improper: the data do not bound {diagnosis.listed(flat)}, and the "
            "prior is flat",
            located.marginal.exact.model.places.get(flat[0]),
            "Give a proper prior, or leave it out to get a wide default.",
        )


def _findings(found: Slackened) -> list[Finding]:
    located = found.located
    information, bend = (part[2][0] for part in located.objective.expansions(located.best[None]))
    open_ = diagnosis.unidentified(
        located.space, located.best, information, bend, located.unbounded
    )
    return [
        *diagnosis.not_identified(located.space, open_),
        *diagnosis.multiple_optima(located, open_, True),
        *diagnosis.ode_misfit(found.rejected, located.marginal.slack is not None),
    ]


def _series_chains(located: Located, plan: Plan, seed: np.random.SeedSequence) -> _Drawn:
    chains = metropolis(
        located.objective.log_density,
        located.optima.point,
        covariance=_covariances(located),
        batched=True,
        draws=plan.draws,
        chains=plan.chains,
        seed=seed,
        workers=plan.workers if _is_costly(located) else 1,
        progress=plan.progress,
        proposal=plan.proposal,
    )
    return _Drawn(chains.draws, chains.ess, chains.r_hat, chains.converged, chains.interrupted)


def _population_chains(
    located: Located, objective: PopulationObjective, plan: Plan, seed: np.random.SeedSequence
) -> _Drawn:
    run = sample_hierarchy(
        hierarchy_of(objective),
        guide_of(objective, located.best),
        mixture_of(located.optima, _covariances(located)),
        draws=plan.draws,
        chains=plan.chains,
        seed=seed,
        workers=plan.workers,
        progress=plan.progress,
    )
    kept = (np.arange(plan.chains)[:, None] * run.values.shape[1] + run.extra_draws).ravel()
    effects = run.extras.reshape(len(kept), objective.effects.size, -1).transpose(1, 2, 0)
    return _Drawn(run.values, run.ess, run.r_hat, run.converged, run.interrupted, kept, effects)


def _own_values(objective: Objective, drawn: _Drawn, values: Values) -> dict[str, Floats]:
    assert isinstance(objective, PopulationObjective)
    assert drawn.kept is not None
    assert drawn.effects is not None
    return objective.effects.own(columns(values, drawn.kept), drawn.effects)


def _corrected(
    objective: Objective, drawn: _Drawn, rng: np.random.Generator
) -> tuple[_Drawn, float, list[Finding]]:
    """The draws, reweighted if the slack's approximation distorts them, and the error's size."""
    marginal, values, size = (
        objective.marginal,
        objective.space.evaluate(drawn.flat)[0],
        len(drawn.flat),
    )
    if drawn.kept is not None:
        values, size = (
            columns(values, drawn.kept) | _own_values(objective, drawn, values),
            len(drawn.kept),
        )
    spread = correction.error_spread(marginal, values, size, rng)
    if spread < correction.NEGLIGIBLE:
        return drawn, spread, []
    if drawn.kept is not None:  # too few draws have their subjects kept to be reweighted
        return drawn, spread, diagnosis.slack_approximate(spread)
    errors = correction.log_errors(marginal, values, np.arange(size), rng)
    kept = correction.resampled(errors.reshape(drawn.points.shape[:2]), rng)
    points = np.take_along_axis(drawn.points, kept[..., None], axis=1)
    ess, r_hat = diagnose(points)
    return replace(drawn, points=points, ess=ess, r_hat=r_hat), spread, []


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

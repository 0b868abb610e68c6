"""Posterior draws, from the optima and their curvatures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.cores import cores
from odecomp.data import Dataset
from odecomp.engines.diagnostics import diagnose
from odecomp.engines.mcmc.chains import Plan, are_mixed
from odecomp.engines.mcmc.hierarchical.sampler import sample_hierarchy
from odecomp.engines.mcmc.metropolis import metropolis
from odecomp.engines.progress import Progress
from odecomp.engines.target import Improper, Undefined
from odecomp.errors import ModelError
from odecomp.inference.adhesions import Adhered
from odecomp.inference.checks import findings as checks
from odecomp.inference.checks.undefined import check_proper
from odecomp.inference.default_priors import describe_priors
from odecomp.inference.driver import find_optima
from odecomp.inference.outcome import Finding, Outcome
from odecomp.inference.parameters.coordinates import LOG
from odecomp.inference.parameters.naming import named_values, own_priors
from odecomp.inference.problem import Request
from odecomp.inference.roughness import with_free_roughness
from odecomp.inference.sampling import correction
from odecomp.inference.sampling.hierarchy import hierarchy_of, mixture_of
from odecomp.inference.search.marginal import maximised
from odecomp.inference.solution import Solution
from odecomp.inference.targets.base import ModelTarget
from odecomp.inference.targets.population import PopulationTarget
from odecomp.language.model import Model
from odecomp.numerics.covariance import inverse
from odecomp.solver.batch import Values, columns
from odecomp.solver.solver import Resolution

#: No coordinate's first proposals are wider than this.
_WIDEST = 3.0
#: With so many times its optimum for a scale, a soft coordinate is linear below that optimum.
_KNEE = 5.0
#: With so many, FOCE's optimum can lie many SDs from the posterior, too far for walkers to go.
_MANY_SUBJECTS = 200
#: Multiplications in one evaluation. With fewer, Python's lock makes threads a loss.
_WORTH_THREADS = 5000
#: The limits on the evaluations after which a series is given up.
_EVALUATIONS = 1_000_000, 6_000_000


@dataclass(frozen=True, kw_only=True)
class SeededPlan(Plan):
    seed: int
    proposal: str


@dataclass(frozen=True)
class _Drawn:
    """Points as (chain, draw, coordinate), and the engine's verdict on them."""

    points: Floats
    ess: Floats
    tail_ess: Floats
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
    model: Model, dataset: Dataset, request: Request, plan: SeededPlan, settings: Mapping[str, Any]
) -> Outcome:
    with Progress(request.progress) as progress:
        found = find_optima(model, dataset, request, progress)
    statistics = dict(found.solution.statistics)
    check_proper(found.solution.likelihood.model, found.solution.space, found.solution.best)
    findings = list(checks.hedged(_findings(found)))
    solution = _with_soft_noise(found.solution)
    if solution.target.effects.size and dataset.subjects >= _MANY_SUBJECTS:
        solution = maximised(solution)
    solution, work = _for_sampling(with_free_roughness(solution) if model.functions else solution)
    target, space = solution.target, solution.space
    chain_seed, other_seed = np.random.SeedSequence(plan.seed).spawn(2)
    rng = np.random.default_rng(other_seed)
    try:
        if isinstance(target, PopulationTarget):
            drawn = _population_chains(solution, target, request, plan, chain_seed, work)
        else:
            drawn = _series_chains(solution, request, plan, chain_seed, work)
    except Improper as error:
        cure = "Give proper priors, or constraints, to what the data say little about."
        raise ModelError(f"the posterior cannot be sampled: {error}", None, cure) from error
    except Undefined as error:
        raise ModelError(
            "the posterior cannot be sampled: the curves or their noise are undefined almost "
            "everywhere near the optimum",
            suggestion="Constrain the parameters to where the equations have a solution.",
        ) from error
    if correction.is_approximate(solution.likelihood) and not drawn.interrupted:
        drawn, statistics["slack_error"], trouble = _corrected(target, drawn, rng)
        findings += trouble
    mixed = are_mixed(drawn.ess, drawn.tail_ess, drawn.r_hat)
    if drawn.interrupted or not (drawn.converged and mixed):
        names = space.names + [f.name for f in space.functions for _ in range(f.count)]
        findings.insert(
            0,
            checks.chains_not_converged(
                names, np.minimum(drawn.ess, drawn.tail_ess), drawn.r_hat, drawn.interrupted
            ),
        )

    values, size = space.values(drawn.flat), len(drawn.flat)
    priors = describe_priors(space) | own_priors(model, target.effects)
    for name, prior in found.idle.items():
        values[name], priors[name] = prior.from_normal(rng.standard_normal(size)), str(prior)
    named, functions = named_values(model, space, values, size)
    outcome = Outcome(
        model, dataset, settings, solution.numerics, named, functions, priors,
        tuple(findings), statistics, plan.chains,
    )  # fmt: skip
    if drawn.kept is None:
        return outcome
    own = {name: v.astype(np.float32) for name, v in _own_values(target, drawn, values).items()}
    return replace(outcome, subject_values=own, subject_columns=drawn.kept)


def _with_soft_noise(solution: Solution) -> Solution:
    """A rejected equation's slack can take over from the noise, which may then well be 0."""
    space = solution.space
    if not solution.numerics.rough:
        return solution
    changes = {
        c.name: {"soft": True, "scale": _KNEE * value}
        for c, value in zip(space.coordinates, space.slopes(solution.best)[0], strict=True)
        if c.role == "noise" and c.transform is LOG and c.lower == 0
    }
    return solution.over(space.changed(changes)).polished(iterations=0) if changes else solution


def _findings(found: Adhered) -> list[Finding]:
    solution = found.solution
    information = solution.target.misfit(solution.best[None]).curvature[0]
    bend = solution.space.prior(solution.best[None]).curvature[0].diagonal()
    open_ = checks.unidentified(
        solution.space, solution.best, information, bend, solution.unbounded
    )
    return [
        *solution.findings,
        *checks.not_identified(solution.space, open_),
        *checks.multiple_optima(solution, open_, True),
        *found.findings,
    ]


def _series_chains(
    solution: Solution,
    request: Request,
    plan: SeededPlan,
    seed: np.random.SeedSequence,
    work: float,
) -> _Drawn:
    chains = metropolis(
        solution.target.log_density,
        solution.optima.point,
        covariance=_covariances(solution),
        batched=True,
        draws=plan.draws,
        chains=plan.chains,
        seed=seed,
        workers=(request.workers or cores()) if work > _WORTH_THREADS else 1,
        progress=request.progress,
        proposal=plan.proposal,
        max_evaluations=plan.affordable(work, *_EVALUATIONS),
    )
    return _Drawn(
        chains.draws,
        chains.ess,
        chains.tail_ess,
        chains.r_hat,
        chains.converged,
        chains.interrupted,
    )


def _population_chains(
    solution: Solution,
    target: PopulationTarget,
    request: Request,
    plan: SeededPlan,
    seed: np.random.SeedSequence,
    work: float,
) -> _Drawn:
    run = sample_hierarchy(
        hierarchy_of(target, solution.best, work),
        mixture_of(solution.optima, _covariances(solution)),
        plan,
        seed=seed,
        workers=request.workers or cores(),
        progress=request.progress,
    )
    kept = (np.arange(plan.chains)[:, None] * run.values.shape[1] + run.extra_draws).ravel()
    effects = run.extras.reshape(len(kept), target.effects.size, -1).transpose(1, 2, 0)
    return _Drawn(
        run.values[..., :-1],
        run.ess,
        run.tail_ess,
        run.r_hat,
        run.converged,
        run.interrupted,
        kept,
        effects,
    )


def _own_values(target: ModelTarget, drawn: _Drawn, values: Values) -> dict[str, Floats]:
    assert drawn.kept is not None
    assert drawn.effects is not None
    return target.effects.own(columns(values, drawn.kept), drawn.effects)


def _corrected(
    target: ModelTarget, drawn: _Drawn, rng: np.random.Generator
) -> tuple[_Drawn, float, list[Finding]]:
    """The draws, reweighted if the slack's approximation distorts them, and the error's size."""
    likelihood, values, size = (
        target.likelihood,
        target.space.values(drawn.flat),
        len(drawn.flat),
    )
    if drawn.kept is not None:
        values, size = (
            columns(values, drawn.kept) | _own_values(target, drawn, values),
            len(drawn.kept),
        )
    spread = correction.error_spread(likelihood, values, size, rng)
    if spread < correction.NEGLIGIBLE:
        return drawn, spread, []
    if drawn.kept is not None:  # too few draws have their subjects kept to be reweighted
        return drawn, spread, checks.slack_approximate(spread)
    errors = correction.log_errors(likelihood, values, np.arange(size), rng)
    kept = correction.resampled(errors.reshape(drawn.points.shape[:2]), rng)
    points = np.take_along_axis(drawn.points, kept[..., None], axis=1)
    ess, tail_ess, r_hat = diagnose(points)
    return replace(drawn, points=points, ess=ess, tail_ess=tail_ess, r_hat=r_hat), spread, []


def _for_sampling(solution: Solution) -> tuple[Solution, float]:
    """A proposal that needs vastly more steps than the optimum did is given up as hopeless.

    Also returns the work of one evaluation.
    """
    likelihood = solution.likelihood
    found = likelihood.evaluate(solution.values(), 1)
    resolution = Resolution.near(likelihood.resolution.tolerance, found.solved.most_steps)
    work = found.kernel_work * likelihood.cells_a_set / likelihood.cells
    return solution.of(replace(solution.target, likelihood=likelihood.at(resolution))), work


def _covariances(solution: Solution) -> Floats:
    curvatures = solution.optima.curvature
    if solution.likelihood.slack and not solution.space.functions:
        curvatures = np.array([solution.target.curvature(point) for point in solution.optima.point])
    covariances = inverse(curvatures + np.eye(solution.space.size) / _WIDEST**2)
    return (covariances + covariances.swapaxes(1, 2)) / 2

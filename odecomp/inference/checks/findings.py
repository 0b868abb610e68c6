"""Findings: what is wrong with a result, and what to do about it."""

from collections.abc import Iterable, Mapping

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.mcmc.chains import LEAST_ESS, MOST_R_HAT
from odecomp.inference.outcome import Finding
from odecomp.inference.parameters.space import Space
from odecomp.inference.solution import Solution
from odecomp.numerics.covariance import inverse

#: With the information scaled to a unit diagonal, a smaller eigenvalue is rounding error.
FLAT = 1e-10
#: An estimate is not identified if its standard error is this many times its size.
_HOPELESS = 10.0
#: Optima within this many nats of the best are worth showing.
RIVAL = 4.0


def listed(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def unidentified(
    space: Space, point: Floats, information: Floats, bend: Floats, unbounded: Mapping[str, bool]
) -> Bools:
    """The coordinates that the data leave open, unless a written prior pins them down.

    The curvature shows which trade off exactly. Whether the others are `unbounded` is for their
    profiles to say, and where there are none, for their standard errors.
    """
    count = len(space.coordinates)
    penalised = np.where(np.arange(space.size) < count, 0, bend)
    curvature = information + np.diag(penalised)
    variance = np.abs(np.diag(inverse(curvature, FLAT / 100)))
    traded = variance * np.diag(curvature) > 0.1 / FLAT
    values, slopes = (np.append(part, np.ones(space.size - count)) for part in space.slopes(point))
    sizes = np.append([c.size for c in space.coordinates], np.full(space.size - count, 1e4))
    vague = np.sqrt(variance) * slopes > _HOPELESS * np.maximum(np.abs(values), sizes)
    vague[:count] |= (np.sqrt(variance) * slopes)[:count] > [
        2 * (c.upper - c.lower) for c in space.coordinates
    ]
    unseen = np.diag(curvature) == 0

    written = np.zeros(space.size, bool)
    written[:count] = [
        bool(c.prior and c.prior.written and c.prior.family != "flat") for c in space.coordinates
    ]
    with_priors = np.sqrt(np.abs(np.diag(inverse(curvature + np.diag(bend * written)))))
    loose = with_priors * slopes > 0.3 * np.abs(values)
    if written.any():
        vague &= with_priors * slopes > _HOPELESS * np.maximum(np.abs(values), sizes)
    vague[[space.names.index(name) for name in unbounded]] = list(unbounded.values())
    mean, noise = space.having("parameter"), space.having("noise")
    return ((traded | unseen) & loose & (mean | noise)) | (vague & mean)


def not_identified(space: Space, open_: Bools) -> list[Finding]:
    names = [name for name, flag in zip(space.names, open_, strict=False) if flag]
    names += [f"{name}(t)" for name, where in space.weights.items() if open_[where].any()]
    if not names:
        return []
    what = (
        f"The data do not determine {names[0]}: very different values fit equally well."
        if len(names) == 1
        else f"The data do not determine {listed(names)} separately: they trade off, or barely "
        "affect the fit."
    )
    cure = "Fix one, give it an informative prior, simplify the model, or measure more."
    return [Finding("not-identified", f"{what} {cure}")]


def rivals_of(solution: Solution, open_: Bools | None = None, within: float = RIVAL) -> Ints:
    """The optima on other hills than the first, in coordinates that the data do not leave open."""
    space, optima = solution.space, solution.optima
    if len(optima) == 1:
        return np.empty(0, np.int64)
    apart = _apart(solution) & (True if open_ is None else ~open_[: len(space.names)])
    # Optima that differ in their adhesions are two readings of a misfit, not rival estimates.
    alike = (np.abs(optima.point - optima.point[0])[:, space.having("adhesion")] < 3).all(axis=1)
    rivals = np.flatnonzero(apart.any(axis=1) & alike & (optima.value < optima.value[0] + within))
    if not len(rivals):
        return rivals
    # Two points with no dip between them are on one hill.
    # A ridge may be straight in the coordinates, or in the values, as that of `a + b*year` is.
    middles, values = (optima.point[rivals] + optima.point[0]) / 2, space.values(optima.point)
    means = {name: (values[name][rivals] + values[name][0]) / 2 for name in space.names}
    both = solution.target.log_density(np.vstack([middles, space.locate(means, middles)]))
    between = -np.fmax(*both.reshape(2, -1))
    return rivals[~(between < np.maximum(optima.value[rivals], optima.value[0]) + 0.1)]


def multiple_optima(solution: Solution, open_: Bools, mixed: bool) -> list[Finding]:
    """`mixed` says that the result is a posterior over all the optima."""
    rivals = rivals_of(solution, open_)
    rivals = rivals[solution.optima.converged[rivals]][:3]
    return several_optima(solution.keeping([0, *rivals]), mixed, open_) if len(rivals) else []


def several_optima(solution: Solution, mixed: bool, open_: Bools | None = None) -> list[Finding]:
    known = True if open_ is None else ~open_[: len(solution.space.names)]
    shown = _shown(solution, _apart(solution) & known)
    summary = "mixes them, so its means describe none" if mixed else "shows the first"
    return [
        Finding(
            "multiple-optima",
            f"Several optima fit about equally well: {shown}. The summary {summary}. "
            "Choose one with a constraint, such as `ka > ke`, or with a prior.",
        )
    ]


def aliased(solution: Solution, periods: Floats, gap: float) -> Finding:
    return Finding(
        "multiple-optima",
        f"Rows that are {gap:.4g} apart cannot tell the periods "
        f"{listed(f'{period:.3g}' for period in periods)} from each other: "
        f"{_shown(solution, _apart(solution))}. The summary shows the first. Choose "
        "with a constraint on a rate, or measure at uneven times.",
    )


def _apart(solution: Solution) -> Bools:
    """(optimum, coordinate): where it lies over a standard error from the first."""
    space, optima = solution.space, solution.optima
    errors = np.sqrt(np.abs(np.diagonal(inverse(optima.curvature), 0, 1, 2)))
    apart = np.abs(optima.point - optima.point[0]) > np.maximum(np.minimum(errors, errors[0]), 0.02)
    return (apart & space.having("parameter", "spread"))[:, : len(space.names)]


def _shown(solution: Solution, apart: Bools) -> str:
    values, behind = solution.space.values(solution.optima.point), solution.optima.value
    names = [name for name, own in zip(solution.space.names, apart.T, strict=True) if own.any()]
    return "; ".join(
        f"({i + 1}) {', '.join(f'{name} = {values[name][i]:.4g}' for name in names)}"
        + (f", log likelihood {round(behind[0] - behind[i], 2) + 0:+.2f}" if i else "")
        for i in range(len(behind))
    )


def hedged(findings: list[Finding]) -> tuple[Finding, ...]:
    """What the data seem to say at an optimum that is in doubt may be the search's own fault."""
    doubtful = {"not-converged", "uncertain-optimum"}
    if doubtful.isdisjoint(finding.code for finding in findings):
        return tuple(findings)
    hedge = "This may only be because the optimum was not reached: "
    return tuple(
        f if f.code in doubtful else Finding(f.code, hedge + f.message[0].lower() + f.message[1:])
        for f in findings
    )


def uncertain_optimum(starts: int) -> Finding:
    return Finding(
        "uncertain-optimum",
        f"The search ended after {starts} starts without reaching its best optimum again, so a "
        "better one may exist. Search for longer, as with effort=10, or give a start or tighter "
        "bounds.",
    )


def ever_better() -> Finding:
    return Finding(
        "uncertain-optimum",
        "The profile likelihoods led to a better optimum again and again, so a still better one "
        "may exist. Search for longer, as with effort=10, or give a start or tighter bounds.",
    )


def chains_not_converged(
    names: list[str], ess: Floats, r_hat: Floats, interrupted: bool
) -> Finding:
    worst, most = int(np.nan_to_num(ess).argmin()), np.nan_to_num(r_hat, nan=1).max()
    state = (
        f"the least bulk or tail effective sample size is {ess[worst]:.0f} ({names[worst]}) and "
        f"the largest R-hat {most:.3f}, where {LEAST_ESS} and {MOST_R_HAT} are needed"
    )
    if interrupted:
        return Finding("not-converged", f"Sampling was interrupted: {state}. Run it again in full.")
    if ess[worst] >= LEAST_ESS and most <= MOST_R_HAT:
        state = "they were still drifting or finding new ground, which R-hat does not show"
    return Finding(
        "not-converged",
        f"The chains cannot be trusted yet: {state}. Ask for more draws, or give priors or "
        "constraints to the parameters that the data say little about.",
    )


def slack_approximate(spread: float) -> list[Finding]:
    message = (
        f"The equations are so loose and nonlinear that the likelihood is off by {spread:.2f} nats "
        "from draw to draw, which may shift a mean by as many standard deviations. Improve the "
        'equations, or use adhesion="exact".'
    )
    return [Finding("not-converged", message)] if spread > 0.25 else []


def optimum_not_converged(interrupted: bool) -> Finding:
    if interrupted:
        message = "The fit was interrupted, so the estimates are only the best values found so far."
        return Finding("not-converged", f"{message} Run it again in full.")
    return Finding(
        "not-converged",
        "The optimiser stopped before reaching an optimum, so the estimates are only the best "
        "values found. Give starting values or constraints, or simplify the model.",
    )

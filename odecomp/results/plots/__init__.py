"""`plot`: the kinds of figure, and which of them suit a result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from odecomp.errors import ModelError
from odecomp.inference.outcome import Outcome
from odecomp.results.plots import chains, checks, fits, profiles
from odecomp.results.plots.sheet import Sheet, View
from odecomp.results.profiles import profiled_names


@dataclass(frozen=True)
class Kind:
    draw: Callable[[Outcome, View], Sheet]
    title: str
    caption: str
    suits: Callable[[Outcome], Any] = lambda outcome: True
    #: What a result needs in order to suit.
    needs: str = ""
    #: It takes many fits, and is drawn only when asked for.
    costly: bool = False


KINDS = {
    "subjects": Kind(
        fits.subjects,
        "Subjects",
        "Each subject's measurements, with its fitted curve and a 95% band.",
        lambda outcome: outcome.dataset.subjects > 1,
        "several subjects",
    ),
    "curves": Kind(
        fits.curves,
        "Curves",
        "The observations and the hidden states, with 95% bands. Triangles are censored values.",
    ),
    "functions": Kind(
        fits.functions,
        "Unknown functions",
        "Pointwise 95% bands. The ticks mark the times of the measurements.",
        lambda outcome: outcome.functions,
        "a model with an unknown function",
    ),
    "residuals": Kind(
        checks.residuals,
        "Residuals",
        "In standard deviations of the noise. Look for a trend, a funnel or heavy tails.",
    ),
    "vpc": Kind(
        checks.predictive,
        "Predictive check",
        "The measurements beside data simulated from the fit, which they should resemble.",
    ),
    "ode": Kind(
        checks.ode_residuals,
        "ODE residuals",
        "The term that the data would add to each equation. Where the line leaves the grey band, "
        "the state rises faster (above) or more slowly (below) than its equation says.",
    ),
    "traces": Kind(
        chains.traces,
        "Traces",
        "The draws of each chain, which should overlap and show no drift.",
        lambda outcome: outcome.chains and outcome.values,
        "the draws of `sample`",
    ),
    "pairs": Kind(
        chains.pairs,
        "Pairs",
        "How the parameters vary together. A narrow ridge means that they trade off.",
        chains.paired_names,
        "a parameter that the data determine",
    ),
    "profiles": Kind(
        profiles.profiles,
        "Profiles",
        "The best log likelihood at each value. A curve that stays above the line sets no limit.",
        lambda outcome: not outcome.chains and profiled_names(outcome),
        "the point estimate of `fit`, with a parameter",
        costly=True,
    ),
}


def suitable(outcome: Outcome) -> list[str]:
    return [name for name, kind in KINDS.items() if not kind.costly and kind.suits(outcome)]


def plot(outcome: Outcome, name: str | None, page: int, subject: Any, level: float) -> Sheet:
    if name is None:
        name = suitable(outcome)[0] if subject is None else "curves"
    if not isinstance(name, str) or name not in KINDS:
        raise ModelError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {name!r}")
    if not KINDS[name].suits(outcome):
        raise ModelError(f"the plot {name!r} needs {KINDS[name].needs}")
    if subject is not None and name != "curves":
        raise ModelError(f"only the plot 'curves' takes a subject, and {name!r} does not")
    with np.errstate(all="ignore"):
        return KINDS[name].draw(outcome, View(page, subject, level))

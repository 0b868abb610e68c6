"""Where in time the data pull the curves away from each equation.

One equation at a time is loosened, to the adhesion that the data like best. The residual
x' - f(x) of the curve that results estimates the term that the equation lacks. The same smoother
on data simulated from the exact equations shows how large a residual noise alone makes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data import Dataset
from odecomp.data.sorting import pair, starts
from odecomp.inference.outcome import Outcome
from odecomp.likelihood.adhesion import TIGHT, likeliest, relative_levels, rough_slack, thresholds
from odecomp.likelihood.adjoint import Adjoint
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.numerics import exact_likelihood
from odecomp.likelihood.observations import observations_of
from odecomp.likelihood.observe import LOCATION, SCALE
from odecomp.likelihood.residuals import in_noise_units
from odecomp.parameters import adhesion_name
from odecomp.results.prediction import generator
from odecomp.results.residuals import bin_means, some_subjects, thinned, time_bins
from odecomp.results.scenarios import central

_MOST_SUBJECTS, _MOST_ROWS = 100, 5000
_BINS, _REPLICATES, _STEPS = 40, 30, 10


@dataclass(frozen=True)
class Misfit:
    time: Floats
    #: As (equation, time), averaged over the subjects.
    residual: Floats
    #: The residual's root mean square if the equations were right.
    chance: Floats
    #: For each equation, the log likelihood that loosening it gains.
    gain: Floats


def misfit_of(outcome: Outcome, states: list[str]) -> Misfit:
    dataset, who = some_subjects(outcome.dataset, _MOST_SUBJECTS)
    values = {n: x[who] if n in outcome.subject_values else x for n, x in central(outcome).items()}
    dataset = thinned(dataset, _MOST_ROWS)
    exact = exact_likelihood(outcome.model, dataset, outcome.numerics)
    at_rows = exact.states(values)
    levels = relative_levels(outcome.model, at_rows)
    rough = rough_slack(exact, values, levels)
    assert rough.slack is not None
    nodes, weight = rough.slack.mesh.nodes, rough.slack.mesh.at_nodes.weight
    details = exact.details(values)
    threshold = thresholds(Adjoint.along(exact, values, at_rows, levels), details)
    loosened = list(map(outcome.model.states.index, states))
    loose = replace(rough, slack=replace(rough.slack, steps=_STEPS))
    best, logs = np.array([likeliest(loose, values, threshold, k) for k in loosened]).T
    gain = np.maximum(logs - exact.log_likelihood(values, 1).sum(), 0)
    gamma = np.outer(threshold, np.full(len(loosened), TIGHT))
    share, each = _noise_share(dataset, details), np.arange(len(states))
    # share² smooths as if the noise were right. Where a misfit has inflated it, that hides the
    # term among wiggles, and 1 shrinks the term by half, so their geometric mean is taken.
    gamma[loosened, each] = best * max(share, share**2, 0.01)
    named = values | dict(zip(map(adhesion_name, outcome.model.states), gamma, strict=True))
    bins = _between_visits(dataset, nodes.time)
    weighting = np.sqrt(weight[:, None] * gamma[loosened, each])
    if levels:
        curves = exact.solver.solve(exact.solver.batch(values, 1), nodes, exact.resolution).curves[
            0, :, :, 0
        ]
        weighting /= np.maximum(np.abs(curves) / levels, 1)[:, loosened]

    def residual(likelihood: Likelihood) -> Floats:
        found = likelihood.evaluate(named, len(states), details=True).profile.residuals
        own = found.reshape(len(weight), -1, len(states))[:, loosened, each] / weighting
        return np.array([bin_means(bins, x, weight) for x in own.T])

    by_chance = [residual(other) for other in _simulated(loose, details, generator(outcome))]
    chance = np.sqrt(np.square(by_chance).mean(axis=0)) * share
    return Misfit(bin_means(bins, nodes.time, weight), residual(loose), chance, gain)


def _between_visits(dataset: Dataset, time: Floats) -> Ints:
    """Bins no finer than the measurements, which cannot place a departure more closely."""
    measured = dataset.observed.time
    visits = len(np.unique(pair(dataset.observed.segment, measured))) // len(dataset.segments.end)
    edges = bin_means(time_bins(measured, min(max(visits, 6), _BINS)), measured)
    return np.unique(np.searchsorted(edges[1:-1], time), return_inverse=True)[1]


def _noise_share(dataset: Dataset, details: Floats) -> float:
    """A misfit distorts the fitted noise, but not the differences between neighbouring rows."""
    rows = dataset.observed
    order = np.argsort(rows.observation, kind="stable")
    z = in_noise_units(details)[order]
    steps = np.diff(z)[~starts(rows.segment[order], rows.observation[order])[1:]]
    steps = steps[np.isfinite(steps)]
    return float(np.sqrt(np.square(steps).mean() / 2)) if len(steps) >= 10 else 1.0


def _simulated(
    loose: Likelihood, details: Floats, rng: np.random.Generator
) -> Iterator[Likelihood]:
    model, dataset = loose.model, loose.dataset
    rows = dataset.observed
    for _ in range(_REPLICATES):
        value = rows.value.copy()
        for i, observation in enumerate(model.observations):
            own = rows.observation == i
            location, scale = details[LOCATION, own], details[SCALE, own]
            value[own] = observation.distribution.draw(location, scale, rng)
        made = replace(rows, value=np.where(rows.censored == 0, value, rows.value))
        yield loose.using(observations_of(model, replace(dataset, observed=made)))

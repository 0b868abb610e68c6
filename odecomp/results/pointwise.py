"""Each measurement's log density at each draw, given the subject's other measurements.

If the equations are exact, the others do not matter. With slack they shape the curve, which is
integrated out: the density is the subject's likelihood over that without the measurement. Drawing
the curves would be cheaper, but they follow each measurement too closely for importance sampling.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data import Dataset, select, take
from odecomp.errors import DataError
from odecomp.inference.outcome import Outcome
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.loosening import with_slack
from odecomp.likelihood.numerics import exact_likelihood
from odecomp.likelihood.observe import LOG_DENSITY
from odecomp.results import scenarios
from odecomp.solver.batch import Values

#: With slack, the time grows with the square of a subject's measurements.
MAX_SLACK_ROWS = 2000

#: The log densities that are held at one time.
_HELD = 8_000_000


def likelihood_of(outcome: Outcome, dataset: Dataset, values: Values) -> Likelihood:
    numerics = outcome.numerics
    return with_slack(exact_likelihood(outcome.model, dataset, numerics), numerics, values)


def draws_of(outcome: Outcome) -> scenarios.Scenario:
    dataset, most = outcome.dataset, scenarios.MOST_DRAWS
    if outcome.numerics.tightest:
        longest = np.bincount(dataset.segments.subject[dataset.observed.segment]).max()
        if longest > MAX_SLACK_ROWS:
            raise DataError(
                f"a subject has {longest:,} measurements, and for curves that depart from their "
                f'equations the limit of compare is {MAX_SLACK_ROWS:,}. Use adhesion="exact"'
            )
        most = 200 if longest > 200 else 800
    return scenarios.fitted(outcome, np.arange(dataset.subjects), most)


def log_densities(outcome: Outcome, draws: scenarios.Scenario) -> Iterator[tuple[Floats, Floats]]:
    """Blocks of rows as (row, draw), each with its share of the log likelihood as (draw,)."""
    dataset, step = outcome.dataset, _HELD // draws.size
    subject = dataset.segments.subject[dataset.observed.segment]
    cuts = np.arange(0, len(subject), step)
    if outcome.numerics.tightest:
        cuts = np.unique(np.searchsorted(subject, subject[cuts]))
    for rows in np.split(np.arange(len(subject)), cuts[1:]):
        subjects = np.unique(subject[rows])
        part = select(replace(dataset, observed=take(dataset.observed, rows)), subjects)
        values = draws.values(subjects)
        likelihood = likelihood_of(outcome, part, values)
        yield (_integrated if likelihood.slack else _exact)(likelihood, values, draws.size)


def _exact(likelihood: Likelihood, values: Values, size: int) -> tuple[Floats, Floats]:
    each = likelihood.parts(values, size, details=True)
    found = np.concatenate([part.details[LOG_DENSITY].copy() for part in each], axis=1)
    return found, found.sum(axis=0)


def _integrated(likelihood: Likelihood, values: Values, size: int) -> tuple[Floats, Floats]:
    """All subjects leave out their first measurement together, then their second, and so on."""
    whole, first = likelihood.log_likelihood(values, size), likelihood.first_row
    counts, found = np.diff(first), np.empty((first[-1], size))
    for number in range(counts.max()):
        who = np.flatnonzero(counts > number)
        rest = _keeping(likelihood, np.delete(np.arange(first[-1]), first[who] + number))
        found[first[who] + number] = (whole - rest.log_likelihood(values, size))[who]
    return found, whole.sum(axis=0)


def _keeping(likelihood: Likelihood, rows: Ints) -> Likelihood:
    """On the same knots, so that the splines' own error cancels in the ratio."""
    assert likelihood.slack is not None
    mesh, basis = likelihood.slack.mesh, likelihood.slack.mesh.at_rows
    basis = basis._replace(lead=basis.lead[rows], value=basis.value[rows], slope=basis.slope[rows])
    slack = replace(likelihood.slack, mesh=mesh._replace(at_rows=basis))
    return replace(likelihood, observations=likelihood.observations.take(rows), slack=slack)

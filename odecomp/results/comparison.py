"""`compare`: which model predicts the data best."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from odecomp.arrays import Floats
from odecomp.data import Dataset
from odecomp.errors import DataError, ModelError
from odecomp.inference.outcome import Outcome
from odecomp.results.pointwise import draws_of, likelihood_of, log_densities
from odecomp.results.result import Posterior, Result
from odecomp.results.scenarios import central
from odecomp.results.tables import own_columns

_FEWEST_DRAWS = 100
#: Log weights within this range need no smoothing, as for a value that is surely censored.
_LEVEL = 0.1


def compare(results: Mapping[Any, Result]) -> pd.DataFrame:
    """Rank posteriors of the same data, best first.

    The columns are `elpd`, the log predictive density of each measurement given the others, by
    Pareto-smoothed importance sampling; its `se`; `dic`, conditional on the subjects' effects;
    `elpd_diff` from the best and its `diff_se`; the effective number of parameters `p_loo`; and
    `bad_k`, the count of measurements for which the importance sampling is unreliable.
    """
    _check(results)
    scored = {name: _score(result.outcome) for name, result in results.items()}
    ranked = sorted(scored, key=lambda name: -scored[name][0].sum())
    rows = []
    for name in ranked:
        elpd, dic, p_loo, bad = scored[name]
        gaps = elpd - scored[ranked[0]][0]
        rows.append((elpd.sum(), _se(elpd), dic, gaps.sum(), _se(gaps), p_loo, bad))
    labels = ["elpd", "se", "dic", "elpd_diff", "diff_se", "p_loo", "bad_k"]
    return pd.DataFrame(rows, pd.Index(ranked, name="model", tupleize_cols=False), labels)


def _se(terms: Floats) -> float:
    return float(np.sqrt(len(terms) * terms.var()))


def _check(results: Any) -> None:
    if not isinstance(results, Mapping) or not results:
        raise ModelError('compare needs a dict of posteriors, such as {"one": post1, "two": post2}')
    for name, result in results.items():
        if not isinstance(result, Posterior):
            what = "a point estimate" if isinstance(result, Result) else "not a result"
            raise ModelError(f"{name!r} is {what}, and compare needs the draws of `sample`")
        count = len(own_columns(result.outcome))
        if count < _FEWEST_DRAWS:
            raise ModelError(f"{name!r} has {count} draws, and compare needs {_FEWEST_DRAWS}")
    (first, one), *others = ((n, _measurements(r.outcome.dataset)) for n, r in results.items())
    for name, other in others:
        if not np.array_equal(one[:, np.lexsort(one)], other[:, np.lexsort(other)]):
            raise DataError(
                f"{first!r} and {name!r} were fitted to different measurements ({one.shape[1]:,} "
                f"and {other.shape[1]:,} of them), so their densities cannot be compared. Fit "
                "each model to the same rows and observations"
            )


def _measurements(dataset: Dataset) -> Floats:
    """What identifies each, whatever a model calls it and in whichever order."""
    return np.array([dataset.observed.censored, dataset.observed.value, dataset.observed.time])


def _score(outcome: Outcome) -> tuple[Floats, float, float, int]:
    """Each measurement's ELPD, the DIC, p_loo and the count of bad Pareto shapes."""
    draws, centre, found, mean = draws_of(outcome), central(outcome), [], 0.0
    with np.errstate(all="ignore"):
        for block, total in log_densities(outcome, draws):
            found += list(map(_leave_one_out, block))
            mean += total.mean()
        at_centre = likelihood_of(outcome, outcome.dataset, centre).log_likelihood(centre, 1).sum()
    elpd, shape, within = np.array(found).T
    bad = ~(shape <= min(1 - 1 / np.log10(draws.size), 0.7))
    order = np.lexsort(_measurements(outcome.dataset))
    return elpd[order], 2 * at_centre - 4 * mean, (within - elpd).sum(), int(bad.sum())


def _leave_one_out(log_density: Floats) -> tuple[float, float, float]:
    """A measurement's log predictive density without itself, Pareto's k, and the density with."""
    from arviz_stats.base import array_stats

    weights, shape = -log_density - logsumexp(-log_density), 0.0
    if np.ptp(log_density) > _LEVEL:
        try:
            weights, shape = array_stats.psislw(log_density)
        except ValueError:  # a stuck chain has left no tail to fit
            shape = np.inf
    within = logsumexp(log_density) - np.log(len(log_density))
    return logsumexp(weights + log_density), float(shape), within

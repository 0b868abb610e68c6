"""Whether the data reject an equation: a score test at an infinite adhesion, with no refit.

Slack in equation j would add a multiple of K_j to the covariance of the residuals r, so the score
is r' K_j r. That looks for slow departures, and each observation's lag-one product, as Durbin and
Watson's, for fast ones. Both are judged by the wild bootstrap (Wu, 1986): the same residuals with
random signs, which keep their skew, outliers and changing size but lose their order.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from odecomp.arrays import Bools, Floats, Ints
from odecomp.inference.checks.findings import listed
from odecomp.inference.checks.residuals import FAR_TOO_LARGE, RARE, Residuals
from odecomp.inference.outcome import Finding
from odecomp.inference.solution import Solution
from odecomp.likelihood.residuals import serial_correlations
from odecomp.numerics.batches import length, parts

#: The chance of a false alarm that is aimed at. It is low because slack makes `sample` slow.
LEVEL = 2e-3
#: A first few replicates settle any chance above this (Besag and Clifford, 1991).
DOUBT = 0.05

#: The highest level where the residuals are too large for the noise, by whether that is Gaussian.
_BLAME = {False: 0.05, True: 0.5}
#: Without their worst row, they must still be too large at this chance.
_STILL_LARGE = 0.02
#: A ratio of variances that a median of some ten rows can tell from 1.
_CLEARLY = 3.0
_FEW, _MANY = 32, 512
#: Rows times replicates that are held at once, and that are worth drawing in all.
_AT_ONCE, _IN_ALL = 100_000, 500_000
#: Where even the first replicates cost more than that, they also settle a log chance below this.
_CERTAIN = -20.0
#: Among many subjects, the bootstrap's small biases become significant. So a score must also exceed
#: its mean by this share, and a serial correlation by this much.
_LEAST_EXCESS, _LEAST_CORRELATION = 0.2, 0.1
#: Equations whose scores are more alike than this cannot be told apart.
_ALIKE = 0.1
#: Slack in a measured state can absorb any departure, so it wins a near tie by this discount.
_UNMEASURED = 0.8


@dataclass(frozen=True)
class Verdict:
    """The tests are those of the equations, and then those of the observations."""

    states: tuple[str, ...]
    #: The log of each test's chance under sound equations, allowing for their number.
    log_chance: Floats
    #: (test, test): the correlations between their replicates.
    alike: Floats
    #: (equation, observation): whether it reads that state.
    reads: Bools
    #: For each equation, the adhesion that one step of Fisher scoring from infinity reaches.
    adhesion: dict[str, float]
    level: float

    def ranked(self, candidates: Sequence[str]) -> list[str]:
        """The likeliest culprit first."""
        discount = np.where(self.reads.any(axis=1), 1, _UNMEASURED)
        rank = dict(zip(self.states, self.log_chance[: len(discount)] * discount, strict=True))
        return sorted(candidates, key=rank.__getitem__)

    def rejected(
        self, candidates: Sequence[str], first: Sequence[str] = (), level: float = 0
    ) -> list[str]:
        """The fewest equations that answer for every failed test, if possible from the `first`."""
        failed, d = self.log_chance < np.log(max(level, self.level)), len(self.states)
        # Drifting rows accuse the states that they measure.
        accused = failed[:d] | (self.reads @ failed[d:])
        chosen: list[int] = []
        for state in sorted(self.ranked(candidates), key=lambda state: state not in first):
            k = self.states.index(state)
            if accused[k] and not (self.alike[k].take(chosen) > _ALIKE).any():
                chosen.append(k)
        return [self.states[k] for k in chosen]


def score_test(residuals: Residuals) -> Verdict:
    model, rng = residuals.likelihood.model, np.random.default_rng(0)
    read = [{symbol.name for symbol in o.location.free_symbols} for o in model.observations]
    reads = np.array([[state in names for names in read] for state in model.states])
    statistics = _Statistics(residuals)
    columns = _replicates(residuals, _FEW, rng)
    columns[:, 0] = residuals.value
    found = statistics(columns)
    log_chance, alike = _judged(found, statistics.least)
    level = _level(residuals, statistics.previous)
    rows = len(residuals.value)
    settled = rows * _FEW > _IN_ALL and log_chance.min() < _CERTAIN
    if log_chance.min() < np.log(DOUBT + level) and not settled:
        count = int(np.clip(_IN_ALL // rows // _FEW * _FEW, 3 * _FEW, _MANY))
        more = (_replicates(residuals, length(p), rng) for p in parts(count, rows, _AT_ONCE, _FEW))
        found = np.hstack([found, *map(statistics, more)])
        log_chance, alike = _judged(found, statistics.least)
    log_chance += np.log(len(alike) ** 2 / np.square(alike).sum())
    scores, spread = found[: len(reads), 0], found[: len(reads), 1:].std(axis=1)
    steps = (spread / (2 * np.fmax(scores / spread, 2))).tolist()
    adhesion = dict(zip(model.states, steps, strict=True))
    return Verdict(model.states, log_chance, alike, reads, adhesion, level)


def drifting(loose: Solution, verdict: Verdict, candidates: list[str]) -> list[str]:
    """The candidates whose rows are still serially correlated, though the others have slack.

    Rows that measure one of those accuse no more, since its slack can absorb any departure.
    """
    likelihood = loose.likelihood
    found, errors = serial_correlations(likelihood.observations, likelihood.details(loose.values()))
    drifts = np.zeros(verdict.reads.shape[1], bool)
    drifts[: len(found)] = found > np.maximum(-special.ndtri(RARE) * errors, _LEAST_CORRELATION)
    drifts &= ~verdict.reads[~np.isin(verdict.states, candidates)].any(axis=0)
    return [s for s in candidates if verdict.reads[verdict.states.index(s)] @ drifts]


def _level(residuals: Residuals, previous: Ints) -> float:
    """If the residuals are too large even without the worst, the noise or an equation is wrong.

    Only a row with a `previous` one is excused as an outlier, as a fast phase shows in the first.
    The fewer the rows, the less they can show that a departure is smooth, and the less is asked.
    A standard deviation that was written down is believed. Counts are often overdispersed, so their
    noise is believed only if it explains the scatter between neighbours, and the rest dwarfs that.
    """
    likelihood, kept, level = residuals.likelihood, residuals.projection.kept, LEVEL
    later = previous != np.arange(len(previous))
    for i, observation in enumerate(likelihood.model.observations):
        own = (likelihood.observations.measurements.observation == i) & (kept > 1e-6)
        squares, gaussian = residuals.value[own] ** 2, observation.distribution.gaussian
        total, freedom = squares.sum(), kept[own] @ residuals.variance[own] - 1
        rest = total - (squares / kept[own]).max(initial=0, where=later[own])
        if not (rest > FAR_TOO_LARGE * freedom > 0 and special.chdtrc(freedom + 1, total) < RARE):
            continue
        local = (
            0 if gaussian else _local_variance(residuals, previous, own & later & later[previous])
        )
        believed = local < min(_CLEARLY, total / (freedom + 1) / _CLEARLY)
        if believed and special.chdtrc(freedom, rest) < _STILL_LARGE:
            level = max(level, min(2 / freedom, _BLAME[gaussian]))
    return level


def _local_variance(residuals: Residuals, previous: Ints, rows: Bools) -> float:
    """By the median second difference (Gasser, Sroka and Jennen-Steinmetz, 1986), where at least
    three counts are expected."""
    value, rows = residuals.value, rows & (residuals.variance[previous] > 0.75)
    bends = (value - 2 * value[previous] + value[previous[previous]])[rows]
    return float(np.median(bends**2) / 6 / special.chdtri(1, 0.5)) if rows.any() else np.inf


def _replicates(residuals: Residuals, count: int, rng: np.random.Generator) -> Floats:
    projection = residuals.projection
    variance = residuals.value**2 / np.maximum(projection.kept, 1e-6)
    size = np.sqrt(np.maximum(variance, residuals.hidden))[:, None]
    signs = 2 * rng.integers(2, size=(len(size), count), dtype=bool).view(np.int8) - 1
    return projection(size * signs)


class _Statistics:
    """Each subject's statistics less their usual share of its r'r, summed over subjects.

    The first columns that it is given, of which the very first is the data's, set those shares.
    """

    def __init__(self, residuals: Residuals) -> None:
        self.residuals, observations = residuals, residuals.likelihood.observations
        which, segment = observations.measurements.observation, observations.rows.segment
        order = np.argsort(which, kind="stable")
        paired = (np.diff(which[order]) == 0) & (np.diff(segment[order]) == 0)
        self.previous = np.arange(len(order))
        self.previous[order[1:][paired]] = order[:-1][paired]
        likelihood, count = residuals.likelihood, len(residuals.likelihood.model.observations)
        cell = likelihood.solver.subject[segment] * count + which
        shape = likelihood.dataset.subjects * count, len(cell)
        #: Sum all the rows of each subject and observation, and those that have a previous one.
        self.sums = [
            sparse.csc_array((counted.astype(float), cell, np.arange(len(cell) + 1)), shape)
            for counted in (np.ones(len(cell)), self.previous != np.arange(len(cell)))
        ]
        self.shares: Floats | None = None
        self.least = np.empty(0)

    def __call__(self, columns: Floats) -> Floats:
        """As (test, column)."""
        work = self.residuals.weight[:, None] * columns
        scores = self.residuals.adjoint.energies(work)
        shape = len(scores), -1, columns.shape[1]
        squares = (self.sums[0] @ np.square(columns, out=work)).reshape(shape)
        np.take(columns, self.previous, axis=0, out=work, mode="clip")
        products = (self.sums[1] @ np.multiply(work, columns, out=work)).reshape(shape)
        found = np.concatenate([scores, products], axis=1)
        total = squares.sum(axis=1)
        if self.shares is None:
            self.shares = found[..., 1:].sum(axis=2) / (total[:, 1:].sum(axis=1) + 1e-300)[:, None]
            self.least = np.append(
                _LEAST_EXCESS * scores[..., 1:].sum(axis=0).mean(axis=1),
                _LEAST_CORRELATION * squares[..., 0].sum(axis=0),
            )
        return found.sum(axis=0) - self.shares.T @ total


def _judged(found: Floats, least: Floats) -> tuple[Floats, Floats]:
    """The log chance of each row's first entry, by Pearson's type III fit to the others, with
    Wilson and Hilferty's cube root. Also the correlations between the rows."""
    centred = found - found[:, 1:].mean(axis=1, keepdims=True)
    centred /= np.abs(centred).max(axis=1, keepdims=True)
    z = np.nan_to_num(centred / centred[:, 1:].std(axis=1, keepdims=True), posinf=0, neginf=0)
    skew = np.maximum((z[:, 1:] ** 3).mean(axis=1), 1e-3)
    normal = 6 / skew * (np.cbrt(1 + skew * z[:, 0] / 2) - 1) + skew / 6
    large = found[:, 0] - found[:, 1:].mean(axis=1) > least
    alike = z[:, 1:] @ z[:, 1:].T / (z.shape[1] - 1)
    np.fill_diagonal(alike, 1)
    return np.where(large, special.log_ndtr(-normal), 0), alike


def ode_misfit(states: list[str], loosened: bool, roomy: bool = True) -> list[Finding]:
    if not states:
        return []
    cure = '; adhesion="estimate" would allow for the misfit' if roomy else ", for want of memory"
    effect = (
        "The curves were allowed to depart too, which widens the intervals."
        if loosened
        else f"The estimates assume no departure{cure}."
    )
    what, its = ("equation", "its") if len(states) == 1 else ("equations", "their")
    return [
        Finding(
            "ode-misfit",
            f"The data reject the {what} for {listed(states)}: they depart from {its} solution "
            f"smoothly, by more than noise would. {effect} Look for a missing term or input, "
            "where the plot of the ODE residuals shows the departure.",
        )
    ]

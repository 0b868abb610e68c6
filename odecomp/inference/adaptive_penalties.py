"""Priors under which an unknown function is rougher at some times, or frequencies, than at others.

The function is a sum of atoms with independent normal weights, whose log variances form a Gaussian
process along the atoms (Ruppert and Carroll, 2000). The weights are integrated out exactly, and the
log variances by Laplace's approximation (Krivobokova, Crainiceanu and Kauermann, 2008).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from odecomp.arrays import Floats

#: Log variances above that at which the data begin to see the strongest wiggle.
_LEVELS = np.arange(-6, 50, 0.25)
#: Fisher scoring: the longest step in a log variance, and the gain in nats at which it ends.
_LONGEST, _GAIN = 3.0, 0.03
_MOST_STEPS, _HALVINGS = 40, 5
#: What the components left out may hold: degrees of freedom, and a share of the variance.
_UNSEEN_FREEDOM, _UNSEEN_SHARE = 0.1, 0.02


class Drift(NamedTuple):
    """Standard deviations of the log variances: between neighbours, and about their mean."""

    step: float
    spread: float


class Candidate(NamedTuple):
    #: The log restricted likelihood, up to a constant of the regression.
    evidence: float
    #: The weights' prior covariance is root @ root.T.
    root: Floats


class _Scored(NamedTuple):
    """Minus the log restricted likelihood, with its derivatives by the log variances."""

    value: float
    gradient: Floats
    information: Floats


@dataclass(frozen=True)
class Regression:
    """response = design @ weights + standard normal noise."""

    design: Floats
    response: Floats
    #: The sum of squares that no weights explain.
    left: float
    #: The degrees of freedom of the noise's scale, or None if that is known.
    freedom: float | None

    def on(self, columns: Floats) -> "Regression":
        return replace(self, design=self.design @ columns)

    def even(self) -> Candidate:
        """With one variance for all weights."""
        strengths, pulls = self._spectrum
        variances = np.exp(_LEVELS) / strengths.max()
        totals = 1 + variances[:, None] * strengths
        values = self._misfit((pulls**2 / totals).sum(axis=1))[0] + np.log(totals).sum(axis=1) / 2
        best = values.argmin()
        return Candidate(-values[best], np.sqrt(variances[best]) * np.eye(self.design.shape[1]))

    def uneven(self, atoms: Floats, drift: Drift) -> Candidate:
        """`atoms` is (weight, atom, place). Those at one place share a variance.

        The root holds the variances' posterior means. Their modes would give bands that ignore how
        little is known of each.
        """
        count, columns = atoms.shape[2], atoms.reshape(len(atoms), -1)
        apart = np.abs(np.arange(count)[:, None] - np.arange(count))
        covariance = drift.spread**2 * (1 - (drift.step / drift.spread) ** 2 / 2) ** apart
        precision = _without_mean(np.linalg.inv(covariance))
        logs, found = self.on(columns)._descended(np.full(count, self._rough_start()), precision)
        occam = np.linalg.slogdet(np.eye(count) + covariance @ _without_mean(found.information))[1]
        doubts = np.diag(np.linalg.inv(found.information + precision + _leash(count)))
        root = atoms * np.exp((logs + doubts.clip(0, drift.spread**2) / 2) / 2)
        return Candidate(-found.value - occam / 2, root.reshape(columns.shape))

    def components(self, root: Floats, sizes: Floats) -> Floats:
        """The principal components of a prior, for weights of these sizes, as columns. Those at
        the end that the data hardly see, and the bands hardly show, are left out."""
        axes, spreads, _ = np.linalg.svd(sizes[:, None] * root, full_matrices=False)
        columns = axes * np.where(axes[0] < 0, -1, 1) * spreads / sizes[:, None]
        strengths = np.square(self.design @ columns).sum(axis=0)
        freedom, variance = (
            np.cumsum((x / (1 + strengths))[::-1]) for x in (strengths, spreads**2)
        )
        unseen = (freedom < _UNSEEN_FREEDOM) & (variance < _UNSEEN_SHARE * variance[-1])
        return columns[:, : len(spreads) - unseen.sum()]

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        """The design's squared singular values, and the response along their vectors."""
        axes, sizes, _ = np.linalg.svd(self.design)
        return np.pad(sizes**2, (0, len(axes) - len(sizes))) + 1e-300, self.response @ axes

    def _rough_start(self) -> float:
        """A log variance that follows the data closely, as "all noise" is an optimum too."""
        strengths = self._spectrum[0][: self.design.shape[1]]
        return float(np.log(max(1 / np.median(strengths), self.even().root[0, 0] ** 2)))

    def _misfit(self, squares: Floats) -> tuple[Floats, Floats]:
        """Minus the log likelihood's part that holds the response; and the noise's variance."""
        squares = self.left + squares
        if self.freedom is None:
            return squares / 2, np.ones_like(squares)
        return self.freedom / 2 * np.log(squares + 1e-300), squares / self.freedom + 1e-300

    def _descended(self, logs: Floats, precision: Floats) -> tuple[Floats, _Scored]:
        """To the mode of the log variances, by Fisher scoring."""

        def scored(logs: Floats) -> _Scored:
            value, gradient, information = self._scored(logs)
            pull = precision @ logs
            return _Scored(value + float(logs @ pull) / 2, gradient + pull, information)

        here = scored(logs)
        for _ in range(_MOST_STEPS):
            step = -np.linalg.solve(here.information + precision + _leash(len(logs)), here.gradient)
            step *= _LONGEST / max(np.abs(step).max(), _LONGEST)
            trials = (logs + step / 2**i for i in range(_HALVINGS))
            better = ((x, there) for x in trials if (there := scored(x)).value < here.value)
            before, (logs, here) = here.value, next(better, (logs, here))
            if before - here.value < _GAIN:
                break
        return logs, here

    def _scored(self, logs: Floats) -> _Scored:
        count, each = len(logs), self.design.shape[1] // len(logs)
        design = self.design * np.tile(np.exp(logs / 2), each)
        covariance = design @ design.T
        np.fill_diagonal(covariance, (1 + covariance.diagonal()) * (1 + 1e-13))
        root = np.linalg.cholesky(covariance)
        white = linalg.solve_triangular(
            root, np.column_stack([self.response, design]), lower=True, check_finite=False
        )
        products = white.T @ white
        (misfit, noise), pulls, hat = (
            self._misfit(products[0, 0]),
            products[0, 1:],
            products[1:, 1:],
        )
        return _Scored(
            float(misfit + np.log(root.diagonal()).sum()),
            (hat.diagonal() - pulls**2 / noise).reshape(each, count).sum(axis=0) / 2,
            (hat**2).reshape(each, count, each, count).sum(axis=(0, 2)) / 2,
        )


def averaged(candidates: list[Candidate]) -> Candidate:
    """With the best one's evidence, and the covariance of their mixture by their evidences."""
    evidences = np.array([candidate.evidence for candidate in candidates])
    shares = np.exp(evidences - evidences.max())
    roots = [np.sqrt(s / shares.sum()) * c.root for s, c in zip(shares, candidates, strict=True)]
    return Candidate(evidences.max(), np.hstack(roots))


def _without_mean(precision: Floats) -> Floats:
    """What is left of it if a shift of all entries together is free."""
    sums = precision.sum(axis=0)
    return precision - np.outer(sums, sums) / (sums.sum() + 1e-12)


def _leash(count: int) -> Floats:
    """Where the data see no wiggle, nothing else holds the mean log variance."""
    return 1e-3 / count * np.eye(count)

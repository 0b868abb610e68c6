"""The residuals of a fit with exact curves, free of everything that the fit could have absorbed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.inference.solution import Solution
from odecomp.likelihood.adhesion import relative_levels
from odecomp.likelihood.adjoint import Adjoint
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.observe import BY_LOCATION, LOCATION, ON_LOCATION, SCALE
from odecomp.solver.batch import Values

#: Differences have some seven digits, so a direction that adds a smaller share is rounding error.
_DEPENDENT = 1e-6
#: Residuals under this share of the predictions are rounding error.
_NOISE_FREE = 1e-7
#: A ratio of variances, and a chance, beyond which residuals are not those of the stated noise.
FAR_TOO_LARGE, RARE = 1.5, 1e-4
#: Below this share of the stated variance, whatever pattern they have does not matter.
_FAINT = 0.1


@dataclass(frozen=True)
class Projection:
    """Removes each subject's own fitted directions, and then the shared ones."""

    #: Each row's subject, counting only those with rows, and the first row of each.
    subject: Ints
    first: Ints
    #: (direction, row), orthonormal within each subject.
    own: Floats
    #: (row, direction), orthonormal.
    shared: Floats

    @staticmethod
    def off(slopes: Floats, own: int, first_row: Ints) -> "Projection":
        """`slopes` is (row, direction), of which the first so many are the subjects' `own`."""
        counts = np.diff(first_row)
        first, counts = first_row[:-1][counts > 0], counts[counts > 0]
        subject = np.arange(len(counts)).repeat(counts)
        found = Projection(subject, first, np.empty((0, len(slopes))), slopes[:, :0])
        for column in slopes.T[:own, :, None]:
            rest = found(column)
            before, after = (np.add.reduceat(x * x, first) for x in (column, rest))
            rest /= np.sqrt(np.where(after > _DEPENDENT**2 * before, after, np.inf))[subject]
            found = Projection(subject, first, np.vstack([found.own, rest.T]), found.shared)
        shared = slopes[:, own:] / (np.linalg.norm(slopes[:, own:], axis=0) + 1e-300)
        axes, sizes, _ = np.linalg.svd(found(shared), full_matrices=False)
        return Projection(subject, first, found.own, axes[:, sizes > _DEPENDENT])

    def __call__(self, columns: Floats) -> Floats:
        fitted = self.shared @ (self.shared.T @ columns)
        columns = np.subtract(columns, fitted, out=fitted)
        for axis in self.own[:, :, None]:
            columns -= axis * np.add.reduceat(axis * columns, self.first)[self.subject]
        return columns

    @cached_property
    def kept(self) -> Floats:
        """The diagonal: one less each row's leverage."""
        return 1 - np.square(self.own).sum(axis=0) - np.square(self.shared).sum(axis=1)


@dataclass(frozen=True)
class Residuals:
    """Only the location's score counts, as its mean is 0 whatever the noise's shape and size."""

    likelihood: Likelihood
    values: Values
    details: Floats
    #: (row, state).
    states: Floats
    #: Projected, and in units of the noise or of one count, whichever is greater.
    value: Floats
    #: How fast each falls as its location rises.
    weight: Floats
    #: Before the projection, and under the stated noise.
    variance: Floats
    #: A variance that a row has though it may not show it, as a count of 0 or a censored row.
    hidden: Floats
    projection: Projection
    #: For each observation. One without noise has its `value` and `hidden` set to 0.
    noisy: Bools

    @cached_property
    def adjoint(self) -> Adjoint:
        levels = relative_levels(self.likelihood.model, self.states)
        return Adjoint.along(self.likelihood, self.values, self.states, levels)


def residuals_of(exact: Solution) -> Residuals:
    likelihood, rows = exact.likelihood, exact.likelihood.observations.measurements
    details, states, slopes = exact.target.row_slopes(exact.best)
    variance, grain = np.empty((2, len(rows.value)))
    for i, observation in enumerate(likelihood.model.observations):
        own, family = rows.observation == i, observation.distribution
        deviation = family.deviation(details[LOCATION, own], details[SCALE, own])
        variance[own], grain[own] = deviation**2 / rows.weight[own], family.grain**2
    unit, share = np.sqrt(variance + grain), details[ON_LOCATION] * variance
    value, weight = details[BY_LOCATION] * variance / unit, share / unit
    hidden = np.where(rows.censored, share, grain / unit**2) * variance / unit**2
    parts = value, weight, share * variance / unit**2, hidden, slopes * weight[:, None]
    value, weight, variance, hidden, slopes = (np.where(np.isfinite(x), x, 0) for x in parts)
    projection = Projection.off(slopes, exact.target.effects.size, likelihood.first_row)
    value = projection(value[:, None])[:, 0]
    least = _FAINT * variance * projection.kept
    least += np.nan_to_num(_NOISE_FREE * weight * details[LOCATION], posinf=0, neginf=0) ** 2
    count = len(likelihood.model.observations)
    noisy = np.bincount(rows.observation, value**2 - least, count) > 0
    value, hidden = value * noisy[rows.observation], hidden * noisy[rows.observation]
    return Residuals(
        likelihood, exact.values(), details, states, value, weight, variance, hidden, projection,
        noisy,
    )  # fmt: skip

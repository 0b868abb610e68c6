"""The target for a population, with each subject's effects integrated out."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from odecomp.arrays import Bools, Floats
from odecomp.engines.target import Quadratic
from odecomp.inference.parameters.space import Space
from odecomp.inference.targets import laplace
from odecomp.inference.targets.base import ModelTarget, OwnValues
from odecomp.inference.targets.importance import marginal
from odecomp.likelihood.derivatives import expand
from odecomp.numerics.covariance import inverse
from odecomp.numerics.lanes import WIDTH
from odecomp.solver.batch import columns

#: Steps for differences of the effects' distribution, and of the far noisier log determinants.
_FINE_STEP, _COARSE_STEP = 1e-6, 1e-3
_REMEMBERED = 6
#: In nats, about the error of a difference.
_GAUSSIAN = 1e-3


@dataclass(frozen=True)
class Subjects:
    """The subjects about one point of the space. Arrays begin with the subject."""

    point: Floats
    mode: Floats
    covariance: Floats
    #: Of minus the log likelihood, by the effects, and between effects and coordinates.
    gradient: Floats
    information: Floats
    cross: Floats
    #: (subject, effect, coordinate): how the modes follow the coordinates.
    follow: Floats
    #: Minus the population's log likelihood, its gradient and its information.
    misfit: tuple[float, Floats, Floats]
    #: The information that is left if the effects are free, as if they had no distribution.
    within: Floats
    #: The covariance of the gradient's sampling error, if it has any.
    gradient_error: Floats | None = None


@dataclass(frozen=True)
class Linearised:
    """With the measurements linear in the effects. The `subjects` lack the log determinants' share
    of the gradient, and the value."""

    subjects: Subjects
    #: The effects' distribution, and its derivatives by the coordinates.
    mean: Floats
    prior: Floats
    precision: Floats
    d_mean: Floats
    #: Of the covariance's Cholesky factor.
    d_root: Floats


@dataclass(frozen=True)
class PopulationTarget(ModelTarget):
    """By Laplace's approximation with Fisher's information, which is FOCE with interaction."""

    #: Its own optimum is wanted, to all digits, and not only a start for something better.
    final: bool = False
    #: In nats, the weight of a logarithmic barrier against variances of 0 and correlations of 1.
    #: Their coordinates have no gradient there to bring them back. It is also about what each such
    #: edge then costs in likelihood (Chung and others, 2015).
    barrier: float = 0.0
    #: The points last tried, from the nearest of which the modes start; failing those, `hints`.
    visited: list[Subjects] = field(default_factory=list)
    hints: list[Floats] = field(default_factory=list)

    def _changed(self, **changes: Any) -> Self:
        hints = [min(self.visited, key=lambda s: s.misfit[0]).mode] if self.visited else self.hints
        return replace(self, **changes, visited=[], hints=hints)

    def recast(self, space: Space, old: Floats, new: Floats) -> Self:
        near = self.space.carried(space, new + _FINE_STEP * np.eye(len(new)))
        turn, at = (near - old).T / _FINE_STEP, self.subjects_at(old)
        # A coordinate that had flattened out has too few digits left.
        if not np.abs(np.abs(turn) - np.eye(len(new))).max() < 1e-3:
            return self.over(space)
        turn, (value, gradient, information) = turn.round(), at.misfit
        known = Subjects(
            new.copy(), at.mode, at.covariance, at.gradient, at.information, at.cross @ turn,
            at.follow @ turn, (value, gradient @ turn, turn @ information @ turn),
            turn @ at.within @ turn,
        )  # fmt: skip
        return replace(self.over(space), visited=[known])

    def values_at(self, point: Floats) -> dict[str, Any]:
        values = self.space.values(point[None])
        return values | self.effects.own(values, self.subjects_at(point).mode.T[:, :, None])

    def misfit(self, points: Floats) -> Quadratic:
        parts = zip(*(self.subjects_at(point).misfit for point in points), strict=True)
        value, gradient, information = map(np.array, parts)
        return Quadratic(value, gradient, information)

    def quadratic(self, points: Floats) -> Quadratic:
        found = super().quadratic(points)
        if not self.barrier:
            return found
        down, up = self.barrier * self.edges
        low = special.expit(-points)
        value = np.logaddexp(0, -points) @ down + np.logaddexp(0, points) @ up
        # In the logarithm of a variance the barrier is straight. This is the bend at its optimum.
        bend = (down * low + up * (1 - low))[:, None] * np.eye(len(down))
        return found.plus(Quadratic(value, up * (1 - low) - down * low, bend))

    @property
    def saturated(self) -> bool:
        """Whether the subjects have as many effects as there are rows, and could fit them all."""
        return self.likelihood.observations.measured <= self.effects.subjects * self.effects.size

    @cached_property
    def edges(self) -> Floats:
        """(down or up, coordinate): the e-folds by which a variance falls with each step there."""
        space, tied = self.space, self.space.having("partial")
        scales = space.having("spread", "noise")
        scales[: len(space.names)] &= [c.lower == 0 and not c.linear for c in space.coordinates]
        return np.array([2.0 * scales + tied, tied])

    def log_density(self, points: Floats) -> Floats:
        return -self.quadratic(points).value

    def log_likelihood(self, point: Floats) -> float:
        if self.final:
            return -self.subjects_at(point).misfit[0]
        return marginal(self.likelihood, self.effects, self.space.values(point[None]))

    def is_gaussian(self, point: Floats) -> bool:
        """Whether each subject's likelihood is normal in its effects, which makes FOCE exact."""
        at, values = self.subjects_at(point), self.space.values(point[None])
        moves = special.ndtri((laplace.lattice(WIDTH, self.effects.size) + 0.5 / WIDTH) % 1)
        apart = np.append(0 * moves[:1], moves[1:], axis=0) @ np.linalg.cholesky(at.covariance).mT
        logs = laplace.log_likelihoods(
            self.likelihood, self.effects, values, at.mode[:, None] + apart
        )
        foreseen = (apart * (at.gradient[:, None] + apart @ at.information / 2)).sum(axis=2)
        return bool(np.abs(logs - logs[:, :1] + foreseen).max() < _GAUSSIAN)

    def within(self, point: Floats) -> Floats | None:
        return self.subjects_at(point).within

    def spending(self, freedom: float) -> Self:
        """Populations are fitted by plain maximum likelihood."""
        return self

    def nearest(self, point: Floats) -> Subjects:
        return min(self.visited, key=lambda seen: np.abs(seen.point - point).sum())

    def subjects_at(self, point: Floats) -> Subjects:
        start = self.hints[0] if self.hints else None
        if self.visited:
            known = self.nearest(point)
            if not (gap := point - known.point).any():
                return known
            start = known.mode + (known.follow @ gap if np.abs(gap).max() < 0.5 else 0)
        return self._visit(point, start)

    def reconsider(self, point: Floats) -> bool:
        """Look for better modes from other starts, and say whether any subject has one."""
        before = self.subjects_at(point).mode
        modes = laplace.best_modes(
            self.likelihood, self.effects, self.space.values(point[None]), before
        )
        if np.abs(modes - before).max() < 0.05:
            return False
        self.visited.clear()
        self._visit(point, modes)
        return True

    def own_values(self, point: Floats, moves: Floats, step: float) -> OwnValues:
        subjects = self.subjects_at(point)
        mode, own = subjects.mode, step * np.linalg.cholesky(subjects.covariance)
        shifts = np.concatenate(
            [np.zeros((*mode.shape, 1)), subjects.follow @ moves.T, own], axis=2
        )
        which = np.append(np.arange(len(moves) + 1), np.zeros(mode.shape[1], np.int64))
        values = self.space.values(point + np.pad(moves, [(1, 0), (0, 0)])[which])
        return self.effects.own(values, np.moveaxis(mode[:, :, None] + shifts, 1, 0)), which

    def _visit(self, point: Floats, start: Floats | None) -> Subjects:
        size, q, count = self.space.size, self.effects.size, self.effects.subjects
        values = self.space.values(point + _FINE_STEP * np.eye(size + 1, size, -1))
        mean, prior = laplace.moments(self.effects, values, size + 1)
        if not np.isfinite(mean.sum() + prior.sum()):
            vector, matrix, cross = (np.zeros((count, q, *last)) for last in ((), (q,), (size,)))
            misfit = np.inf, np.zeros(size), np.zeros((size, size))
            return Subjects(point, vector, matrix, vector, matrix, cross, cross, misfit, misfit[2])
        tolerance, first = 1e-6 if self.final else 1e-4, columns(values, slice(1))
        modes, lost = start, True
        if start is not None:
            modes, joint = laplace.find_modes(
                self.likelihood, self.effects, first, start, tolerance
            )
            lost = not np.isfinite(joint).all()
        if modes is None or lost:
            modes = laplace.best_modes(self.likelihood, self.effects, first, modes, tolerance)
        found = self._completed(self._linearised(point, modes, mean, prior))
        if np.isfinite(found.misfit[0]):
            self.visited[:] = [found, *self.visited[: _REMEMBERED - 1]]
        return found

    def _linearised(self, point: Floats, modes: Floats, mean: Floats, prior: Floats) -> Linearised:
        """`mean` and `prior` are the effects' moments at the point and its fine neighbours."""
        size, q = self.space.size, self.effects.size
        _, slope, joint = (part[:, 0] for part in self.joint(point, modes[:, None]))
        own, cross, shared = joint[:, :q, :q], joint[:, :q, q:], joint[:, q:, q:].sum(axis=0)
        precision = np.linalg.inv(prior[0])
        covariance = inverse(own + precision, 1e-13)
        d_mean, d_prior = (mean[1:] - mean[0]).T / _FINE_STEP, (prior[1:] - prior[0]) / _FINE_STEP
        pull = (modes - mean[0]) @ precision
        follow = covariance @ (precision @ d_mean + (precision @ d_prior @ pull.T).T - cross)
        gradient = slope[:, q:].sum(axis=0) + np.einsum("si,sik->k", slope[:, :q] + pull, follow)
        gradient -= pull.sum(axis=0) @ d_mean + 0.5 * (d_prior * (pull.T @ pull)).sum(axis=(1, 2))

        # The modes use up some of the noise.
        noise, rows = self.space.having("noise"), self.likelihood.observations.measurements.weight
        shared[np.ix_(noise, noise)] *= max(1 - (covariance * own).sum() / rows.sum(), 0.05)
        seen = precision @ covariance @ own
        coupled = d_mean.T @ (precision @ covariance @ cross).sum(axis=0)
        information = d_mean.T @ seen.sum(axis=0) @ d_mean + coupled + coupled.T
        information += shared - (cross.mT @ covariance @ cross).sum(axis=0)
        pairs = (seen.reshape(-1, q * q).T @ seen.reshape(-1, q * q)).reshape(q, q, q, q)
        flat = d_prior.reshape(size, q * q)
        information += 0.5 * flat @ pairs.transpose(1, 2, 3, 0).reshape(q * q, q * q) @ flat.T
        within = shared - (cross.mT @ inverse(own, 1e-10) @ cross).sum(axis=0)

        misfit = np.nan, gradient, (information + information.T) / 2
        at = Subjects(
            point.copy(), modes, covariance, slope[:, :q], own, cross, follow, misfit, within
        )
        roots = np.linalg.cholesky(prior)
        d_root = (roots[1:] - roots[0]) / _FINE_STEP
        return Linearised(at, mean[0], prior[0], precision, d_mean, d_root)

    def _completed(self, linear: Linearised) -> Subjects:
        """At the modes, only the log determinants feel how the modes move."""
        at, size = linear.subjects, self.space.size
        values = self.space.values(at.point + _COARSE_STEP * np.eye(size + 1, size, -1))
        near = at.mode[:, None] + _COARSE_STEP * np.pad(at.follow, [(0, 0), (0, 0), (1, 0)]).mT
        value, volume = laplace.integrated(
            self.likelihood, self.effects, values, near, int(self.final)
        )
        gradient = at.misfit[1] + (volume[1:] - volume[0]) / _COARSE_STEP
        return replace(at, misfit=(float(value[0]), gradient, at.misfit[2]))

    @cached_property
    def direct(self) -> Bools:
        """The coordinates that reach the measurements other than through the effects."""
        direct = ~self.space.having("spread", "partial")
        direct[: len(self.space.names)] &= ~np.isin(self.space.names, self.effects.varying)
        return direct

    def joint(self, point: Floats, vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """Minus the log likelihood at (subject, set, effect), with its gradient by the effects and
        then the coordinates, and the first set's information."""
        space, direct, (subjects, sets, q) = self.space, self.direct, vectors.shape

        def near(offsets: Floats) -> dict[str, Any]:
            points = np.repeat(point[None], sets * offsets.shape[1], axis=0)
            points[:, direct] += offsets[..., q:].reshape(len(points), -1)
            values = space.values(points)
            return values | self.effects.own(values, laplace.moved(vectors, offsets[..., :q]))

        driving = np.append(np.ones(q, bool), self.driving[direct])
        found = expand(self.likelihood, near, sets, driving, np.arange(subjects))
        at = np.append(np.arange(q), q + np.flatnonzero(direct))
        gradient = np.zeros((subjects, sets, q + space.size))
        gradient[..., at] = found.gradient
        information = np.zeros((subjects, 1, q + space.size, q + space.size))
        information[:, :, at[:, None], at] = np.nan_to_num(
            found.information[:, :1], posinf=0, neginf=0
        )
        return found.value, gradient, information

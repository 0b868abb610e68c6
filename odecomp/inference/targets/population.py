"""The target for a population, with each subject's effects integrated out."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.target import Quadratic
from odecomp.inference.targets import laplace
from odecomp.inference.targets.base import ModelTarget, OwnValues
from odecomp.likelihood.derivatives import expand
from odecomp.solver.batch import columns

#: Steps for differences of the effects' distribution, and of the far noisier log determinants.
_FINE_STEP, _COARSE_STEP = 1e-6, 1e-3
_REMEMBERED = 6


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


@dataclass(frozen=True)
class PopulationTarget(ModelTarget):
    #: The points last tried, from the nearest of which the modes start; failing those, `hints`.
    visited: list[Subjects] = field(default_factory=list)
    hints: list[Floats] = field(default_factory=list)

    def _changed(self, **changes: Any) -> Self:
        hints = [min(self.visited, key=lambda s: s.misfit[0]).mode] if self.visited else self.hints
        return replace(self, **changes, visited=[], hints=hints)

    def values_at(self, point: Floats) -> dict[str, Any]:
        values = self.space.values(point[None])
        return values | self.effects.own(values, self.subjects_at(point).mode.T[:, :, None])

    def misfit(self, points: Floats) -> Quadratic:
        parts = zip(*(self.subjects_at(point).misfit for point in points), strict=True)
        value, gradient, information = map(np.array, parts)
        return Quadratic(value, gradient, information)

    def log_density(self, points: Floats) -> Floats:
        return -self.quadratic(points).value

    def log_likelihood(self, point: Floats) -> float:
        return -self.subjects_at(point).misfit[0]

    def spending(self, freedom: float) -> Self:
        """Populations are fitted by plain maximum likelihood."""
        return self

    def subjects_at(self, point: Floats) -> Subjects:
        start = self.hints[0] if self.hints else None
        if self.visited:
            known = min(self.visited, key=lambda seen: np.abs(seen.point - point).sum())
            if not (gap := point - known.point).any():
                return known
            start = known.mode + (known.follow @ gap if np.abs(gap).max() < 0.5 else 0)
        return self._visit(point, start)

    def reconsider(self, point: Floats, tries: int) -> bool:
        """Look for better modes from other starts, and say whether any subject has one."""
        before = self.subjects_at(point).mode
        modes = laplace.best_modes(
            self.likelihood, self.effects, self.space.values(point[None]), before, tries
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
            return Subjects(point, vector, matrix, vector, matrix, cross, cross, misfit)
        tolerance = 1e-3 if self.space.density else 1e-6
        first = columns(values, slice(1))
        modes = laplace.best_modes(self.likelihood, self.effects, first, start, tolerance=tolerance)
        found = self._expand(point, modes, mean, prior)
        if np.isfinite(found.misfit[0]):
            self.visited[:] = [found, *self.visited[: _REMEMBERED - 1]]
        return found

    def _expand(self, point: Floats, modes: Floats, mean: Floats, prior: Floats) -> Subjects:
        """`mean` and `prior` are the effects' moments at the point and its fine neighbours."""
        size, q = self.space.size, self.effects.size
        slope, joint = self._joint(point, modes)
        own, cross, shared = joint[:, :q, :q], joint[:, :q, q:], joint[:, q:, q:].sum(axis=0)
        precision = np.linalg.inv(prior[0])
        covariance = np.linalg.inv(own + precision)
        d_mean, d_prior = (mean[1:] - mean[0]).T / _FINE_STEP, (prior[1:] - prior[0]) / _FINE_STEP
        pull = (modes - mean[0]) @ precision
        follow = covariance @ (precision @ d_mean + (precision @ d_prior @ pull.T).T - cross)

        # At the modes, only the log determinants feel how the modes move.
        values = self.space.values(point + _COARSE_STEP * np.eye(size + 1, size, -1))
        steps = int(not self.space.density)
        near = modes[:, None] + _COARSE_STEP * np.pad(follow, [(0, 0), (0, 0), (1, 0)]).mT
        value, volume = laplace.integrated(self.likelihood, self.effects, values, near, steps)
        gradient = (volume[1:] - volume[0]) / _COARSE_STEP + slope[:, q:].sum(axis=0)
        gradient -= pull.sum(axis=0) @ d_mean + 0.5 * (d_prior * (pull.T @ pull)).sum(axis=(1, 2))
        gradient += np.einsum("si,sik->k", slope[:, :q] + pull, follow)

        # The information of the model linearised in the effects, whose modes use up some noise.
        noise, rows = (
            self.space.having("noise"),
            self.likelihood.observations.measurements.weight.sum(),
        )
        shared[np.ix_(noise, noise)] *= max(1 - (covariance * own).sum() / rows, 0.05)
        seen = precision @ covariance @ own
        coupled = d_mean.T @ (precision @ covariance @ cross).sum(axis=0)
        information = d_mean.T @ seen.sum(axis=0) @ d_mean + coupled + coupled.T
        information += shared - (cross.mT @ covariance @ cross).sum(axis=0)
        pairs = (seen.reshape(-1, q * q).T @ seen.reshape(-1, q * q)).reshape(q, q, q, q)
        flat = d_prior.reshape(size, q * q)
        information += 0.5 * flat @ pairs.transpose(1, 2, 3, 0).reshape(q * q, q * q) @ flat.T
        misfit = float(value[0]), gradient, (information + information.T) / 2
        return Subjects(point.copy(), modes, covariance, slope[:, :q], own, cross, follow, misfit)

    def _joint(self, point: Floats, modes: Floats) -> tuple[Floats, Floats]:
        """Each subject's gradient and information, by its effects and then the coordinates."""
        space, q = self.space, self.effects.size
        direct = ~space.having("spread", "partial")
        direct[: len(space.names)] &= ~np.isin(space.names, self.effects.varying)

        def near(offsets: Floats) -> dict[str, Any]:
            points = np.repeat(point[None], offsets.shape[1], axis=0)
            points[:, direct] += offsets[0, :, q:]
            values = space.values(points)
            return values | self.effects.own(values, modes.T[:, :, None] + offsets[0].T[:q, None])

        driving = np.append(np.ones(q, bool), self.driving[direct])
        found = expand(self.likelihood, near, 1, driving, np.arange(len(modes)))
        at = np.append(np.arange(q), q + np.flatnonzero(direct))
        gradient = np.zeros((len(modes), q + space.size))
        information = np.zeros((*gradient.shape, q + space.size))
        gradient[:, at] = found.gradient[:, 0]
        information[:, at[:, None], at] = np.nan_to_num(found.information[:, 0], posinf=0, neginf=0)
        return gradient, information

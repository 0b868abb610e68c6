"""Improving the guide by least squares on the likelihoods that the walkers have met, as in
efficient importance sampling (Richard and Zhang, 2007)."""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.mcmc.hierarchical.gibbs import Frame, Guide, Hierarchy

#: Where the data give less than this share of an effect's precision, the guide is hardly changed.
_FAINT = 0.03
#: The present guide counts for so many moves.
_RIDGE = 10.0


class Lesson:
    """Each group's normal equations for the guide's error, as a quadratic in its effects.

    Only changes within one move are used, so terms in the shared unknowns alone drop out. The
    effects are taken in the units x in which they are standard at the shared unknowns `point`.
    """

    def __init__(self, model: Hierarchy, guide: Guide, point: Floats) -> None:
        self._guide, self._frame = guide, Frame.at(model, guide, point[None])
        q, groups = guide.pull.shape
        self._pairs = np.triu_indices(q)
        size = q + len(self._pairs[0])
        self._sums = np.zeros((groups, size, size + 1))

    def add(self, points: Floats, before: Floats, after: Floats, errors: Floats) -> None:
        """The effects on both sides of a move, and the change that the guide did not foresee."""
        guide, (i, j) = self._guide, self._pairs
        old, new = self._frame.standardised(before), self._frame.standardised(after)
        terms = np.concatenate([new - old, old[i] * old[j] - new[i] * new[j], errors[None]])
        terms[:-1] *= np.exp(guide.sharpening @ guide.moved(points))
        # A quadratic cannot follow far tails and other modes, and they would rule its fit.
        terms *= np.maximum((old**2).sum(axis=0), (new**2).sum(axis=0)) < len(old) + 2 * np.sqrt(
            2 * len(old)
        )
        terms = np.nan_to_num(terms.swapaxes(0, 1), posinf=0, neginf=0)
        self._sums += terms[:, :-1] @ terms.mT

    def guide(self) -> Guide:
        guide, frame, q = self._guide, self._frame, len(self._guide.pull)
        root = np.tril(np.moveaxis(frame.root[..., 0], 2, 0))
        if not np.isfinite(root.sum() + self._sums.sum()):
            return guide
        ridged = self._sums[..., :-1] + _RIDGE * np.eye(self._sums.shape[1])
        terms = np.linalg.solve(ridged, self._sums[..., -1:])
        bend = np.zeros(root.shape)
        bend[:, *self._pairs] = terms[:, q:, 0]

        inverse, information = np.linalg.inv(root), np.moveaxis(guide.information, 2, 0)
        known = inverse @ information @ inverse.mT
        # With next to no spread, moves say nothing of the likelihood, and noise would swamp it.
        shares, axes = np.linalg.eigh(known)
        seen = axes * (shares / (shares + _FAINT))[:, None] @ axes.mT
        sizes, axes = np.linalg.eigh(known + seen @ (bend + bend.mT) @ seen)
        change = root @ (axes * sizes.clip(0)[:, None] @ axes.mT - known) @ root.mT
        centre = frame.effects(np.zeros(frame.lifted.shape)).swapaxes(0, 1)
        pull = (root @ seen @ terms[:, :q] + change @ centre)[..., 0]
        return replace(
            guide,
            information=guide.information + np.moveaxis(change, 0, 2),
            pull=guide.pull + pull.T,
        )

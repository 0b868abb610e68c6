"""Estimates, standard deviations and intervals, from arrays whose last axis is the columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from odecomp.arrays import Floats
from odecomp.errors import ModelError
from odecomp.inference.outcome import FLAT_MOVE
from odecomp.inference.parameters.ranges import ANY, Range, wald

#: A quantity that follows a flat move by more than this share of it is not identified.
_FOLLOWS = 1e-3


class Described(NamedTuple):
    estimate: Floats
    sd: Floats
    lower: Floats
    upper: Floats


def checked_level(level: Any) -> float:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise ModelError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return float(level)


@dataclass(frozen=True)
class Draws:
    """The columns are random draws. Those that are undefined, as after a blow-up, are left out."""

    def describe(self, x: Floats, level: float, within: Range = ANY) -> Described:
        x = np.ascontiguousarray(x, float)  # sums round alike, however the draws were stored
        with np.errstate(all="ignore"):
            mean, count = x.mean(axis=-1), np.full(x.shape[:-1], x.shape[-1])
            gaps = x - mean[..., None]
            if np.isnan(mean).any():
                known = ~np.isnan(x)
                count = known.sum(axis=-1)
                mean = np.where(known, x, 0).sum(axis=-1) / count
                gaps = np.where(known, x - mean[..., None], 0)
            sd = np.sqrt(np.einsum("...i,...i", gaps, gaps) / np.maximum(count - 1, 0))
            ordered = np.sort(x, axis=-1)
            tails = [_quantile(ordered, count, (1 + side * level) / 2) for side in (-1, 1)]
        return Described(mean, sd, *tails)


def _quantile(ordered: Floats, count: Any, share: float) -> Floats:
    """NumPy's default quantile of the first `count` entries; `nanquantile` loops over rows."""
    position = (np.maximum(count - 1, 0) * share)[..., None]
    below, above = (
        np.take_along_axis(ordered, side(position).astype(np.intp), -1)
        for side in (np.floor, np.ceil)
    )
    return np.where(below == above, below, below + (above - below) * (position % 1))[..., 0]


@dataclass(frozen=True)
class Moves:
    """The columns are an optimum and small moves from it, as `Outcome` describes."""

    steps: Floats
    #: Student's degrees of freedom, for all the moves or for each.
    freedom: float | Floats
    flat_move: float = FLAT_MOVE

    def sd(self, x: Floats) -> Floats:
        """By the delta method, and infinite for what is not identified."""
        firm = self.steps > 0
        with np.errstate(all="ignore"):
            moved = x[..., 1:] - x[..., :1]
            sd = np.sqrt(np.square(moved[..., firm] / self.steps[firm]).sum(axis=-1))
            if (sd < 1e-150).any():  # the squares may have underflowed
                sd = np.hypot.reduce(moved[..., firm] / self.steps[firm], axis=-1, initial=0)
            drift = np.abs(moved[..., ~firm]).max(axis=-1, initial=0)
            # A straight move leaves a curved ridge a little, which a sensitive quantity magnifies.
            usual = np.abs(moved[..., firm]).max(axis=-1, initial=0)
            usual = np.fmax(usual, self.flat_move * np.fmax(np.abs(x[..., 0]), sd))
            open_ = drift > _FOLLOWS * usual
        return np.where(open_ | ((sd == 0) & (drift > 0)), np.inf, sd)

    def describe(self, x: Floats, level: float, within: Range = ANY) -> Described:
        return self.around(x[..., 0], self.sd(x), level, within, self._freedom_of(x))

    def describe_spread(self, x: Floats, level: float, within: Range, means: float) -> Described:
        """A random effect's standard deviation, by Tukey's and Williams's chi-square interval.

        It is that of the subjects' whole variance, less the part that their noise adds. Maximum
        likelihood has left that variance low by the fitted `means`.
        """
        estimate, sd, freedom = x[0], self.sd(x), self._freedom_of(x)
        if not (0 < sd < np.inf and freedom < np.inf):
            return self.describe(x, level, within)
        # Near 0, the standard error is the root of the square's.
        whole = sd * max(2 * estimate, sd) * np.sqrt(freedom / 2)
        ratios = (freedom + means) / special.chdtri(freedom, (1 + np.array([-level, level])) / 2)
        squares = estimate**2 + whole * (np.array([min(ratios[0], 1), ratios[1]]) - 1)
        return Described(estimate, sd, *np.sqrt(squares.clip(0)).clip(*within))

    def joined_by(self, count: int, step: float) -> "Moves":
        """With further moves of one size, which have the most degrees of freedom of any."""
        freedom = self.freedom
        if np.ndim(freedom):
            freedom = np.pad(freedom, (0, count), "maximum")
        return Moves(np.append(self.steps, np.full(count, step)), freedom, self.flat_move)

    def _freedom_of(self, x: Floats) -> Any:
        """The moves' harmonic mean, weighted by their shares of the variance."""
        if not np.ndim(self.freedom):
            return self.freedom
        firm = self.steps > 0
        with np.errstate(all="ignore"):
            variances = np.square((x[..., 1:] - x[..., :1])[..., firm] / self.steps[firm])
            freedom = variances.sum(axis=-1) / (variances @ (1 / np.asarray(self.freedom)[firm]))
        return np.where(freedom > 0, freedom, np.inf)

    def around(
        self, estimate: Floats, sd: Floats, level: float, within: Range = ANY, freedom: Any = None
    ) -> Described:
        """Student's interval."""
        freedom = np.max(self.freedom) if freedom is None else freedom
        t = special.stdtrit(freedom, (1 + level) / 2)
        return Described(estimate, sd, *wald(estimate, sd, t, within))


Spread = Draws | Moves

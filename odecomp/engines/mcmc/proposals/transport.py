"""A proposal with skew, in which some coordinates set the spread of the others.

The log of a noise scale does both to a posterior, and no ellipse can follow that.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats, Ints
from odecomp.engines.mcmc.proposals.mixture import Mixture

_KNEE = 3.0  # in SDs: the skew is a parabola within this, and a straight line beyond
_CUBIC_PER_SKEW = 0.145  # half the mean curvature of that hyperbola under a standard normal
_MOST_SKEW = 0.8
_MOST_LOG_SPREAD = 6.0


@dataclass(frozen=True)
class TransportMap:
    """Draws y of `base`, bent into v, spread into u, and placed by the one component of `frame`.

    v = y + skews (sqrt(knee² + y²) − knee), and u = v exp(couplings v). No coordinate both has a
    row and a column in `couplings`, so those that set spreads are left as they are, and the map
    is as easy to undo as to do.
    """

    frame: Mixture
    base: Mixture
    skews: Floats
    couplings: Floats

    @classmethod
    def flat(cls, frame: Mixture) -> "TransportMap":
        """The same distribution as `frame`."""
        dim = frame.dim
        base = Mixture(np.ones(1), np.zeros((1, dim)), np.eye(dim)[None], frame.df)
        return cls(frame, base, np.zeros((dim, 1)), np.zeros((dim, dim)))

    @property
    def dim(self) -> int:
        return self.frame.dim

    def scaled(self, factor: float) -> "TransportMap":
        """As `Mixture.scaled`."""
        return replace(self, base=self.base.scaled(factor))

    def defended(self) -> "TransportMap":
        """As `Mixture.defended`."""
        return replace(self, base=self.base.defended())

    def draw(self, rng: Generator, count: int, balanced: bool = False) -> Floats:
        """As `Mixture.draw`."""
        return self._done(self.base.draw(rng, count, balanced))[0]

    def propose(
        self, rng: Generator, points: Floats, rho: Floats, along: Ints
    ) -> tuple[Floats, Floats, Floats]:
        """As `Mixture.propose`, in the base's coordinates."""
        y, old_stretch = self.undo(points)
        y, before, after = self.base.propose(rng, y.T, rho, along)
        moved, new_stretch = self._done(y)
        return moved, before - old_stretch, after - new_stretch

    def log_density(self, points: Floats) -> Floats:
        """The normalised log density of (n, dim) points."""
        y, log_stretch = self.undo(points)
        return self.base.log_density(y.T) - log_stretch

    def bent(self, points: Floats, values: Floats) -> "TransportMap":
        """Bend further, to remove what is cubic in the target's log densities at these draws."""
        y, log_stretch = self.undo(points)
        y = self.base.inverse_roots[0] @ (y - self.base.means.T)
        distances = (y**2).sum(axis=0)
        bulk = distances < self.dim + 5 * np.sqrt(2 * self.dim)
        cubes, mixed = _cubic_terms(y[:, bulk], (values + log_stretch + distances / 2)[bulk])
        skews = (self.skews + cubes[:, None] / _CUBIC_PER_SKEW).clip(-_MOST_SKEW, _MOST_SKEW)
        couplings = self.couplings + mixed
        leads = (couplings**2).sum(axis=0) > (couplings**2).sum(axis=1)
        return replace(self, skews=skews, couplings=couplings * np.outer(~leads, leads))

    def _log_spreads(self, v: Floats) -> Floats:
        return (self.couplings @ v).clip(-_MOST_LOG_SPREAD, _MOST_LOG_SPREAD)

    def _done(self, draws: Floats) -> tuple[Floats, Floats]:
        """The points behind (n, dim) draws of the base, and the map's log determinants."""
        y = np.ascontiguousarray(draws.T)
        root = np.sqrt(_KNEE**2 + y**2)
        v = y + self.skews * (root - _KNEE)
        log_spreads = self._log_spreads(v)
        points = (self.frame.roots[0] @ (v * np.exp(log_spreads))).T + self.frame.means
        return points, self._log_stretch(log_spreads, 1 + self.skews * y / root)

    def _log_stretch(self, log_spreads: Floats, slopes: Floats) -> Floats:
        volume = np.log(self.frame.roots[0].diagonal()).sum()
        return (log_spreads + np.log(slopes)).sum(axis=0) + volume

    def undo(self, points: Floats) -> tuple[Floats, Floats]:
        """The (dim, n) draws of the base behind these points, and the map's log determinants."""
        u = self.frame.inverse_roots[0] @ (points - self.frame.means).T
        log_spreads = self._log_spreads(u)
        lifted = u * np.exp(-log_spreads) + self.skews * _KNEE
        rest = 1 - self.skews**2
        root = np.sqrt(lifted**2 + _KNEE**2 * rest)
        y = (lifted - self.skews * root) / rest
        return y, self._log_stretch(log_spreads, rest * root / (root - self.skews * lifted))


def _cubic_terms(y: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
    """Coefficients of yᵢ³ − 3yᵢ, and of (yᵢ² − 1) yⱼ, where they stand out from the noise.

    These polynomials are nearly orthogonal, so each is regressed on its own.
    """
    middle = np.median(log_weights)
    response = np.nan_to_num(log_weights - middle).clip(-3, 3)
    response -= response.mean()
    squares = y**2 - 1
    cubes = y * (squares - 2)
    products = (squares * response) @ y.T
    sizes = np.outer((squares**2).mean(axis=1), (y**2).sum(axis=1))
    np.fill_diagonal(products, (cubes * response).sum(axis=1))
    np.fill_diagonal(sizes, (cubes**2).sum(axis=1))
    terms = products / sizes * (products**2 > 8 * response.var() * sizes)
    return terms.diagonal(), terms - np.diag(terms.diagonal())

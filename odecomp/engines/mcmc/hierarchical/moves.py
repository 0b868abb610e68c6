"""The ways to move a population's shared unknowns, and how often each is tried."""

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.mcmc.hierarchical.gibbs import Hierarchy
from odecomp.engines.mcmc.proposals.flow import Flow
from odecomp.engines.mcmc.proposals.mixture import Mixture

#: The correlations between a point and its proposal: a fresh draw, and ever smaller steps.
_RHOS = np.array([0.0, 0.7, 0.95])
#: A draw that leans away from the last one makes up for the repeats that rejections leave.
_OPPOSED = -0.5
_FRESH, _LOCAL, _JUMP = 0, 1, len(_RHOS)
_FIRST_BLOCK = _JUMP + 1
_BLOCK_ACCEPTANCE = 0.3
#: The share of tries that is spread over all moves: those that go furthest can also get stuck.
_SPARED = 0.4
#: The flow's degrees of freedom, for scales and for the rest. More groups make for lighter tails.
_LEAST_DF, _MOST_DF = (5.0, 8.0), 30.0


class Tally:
    """For each move: its tries, its expected successes, and its squared jumps by coordinate."""

    def __init__(self, moves: int, dim: int) -> None:
        self.tried, self.taken = np.zeros(moves), np.zeros(moves)
        self.squares = np.zeros((moves, dim))
        #: The squared jumps of the centred updates, which come on top of any move.
        self.free = np.zeros(dim)

    def add(self, moves: Ints, jumps: Floats, gains: Floats) -> None:
        chances = np.exp(np.minimum(np.fmax(gains, -np.inf), 0))
        self.tried += np.bincount(moves, minlength=len(self.tried))
        self.taken += np.bincount(moves, chances, len(self.tried))
        np.add.at(self.squares, moves, np.where(chances[:, None], chances[:, None] * jumps**2, 0))

    @property
    def fresh_acceptance(self) -> float:
        return float(self.taken[_FRESH] / max(self.tried[_FRESH], 1))


class Menu:
    """Steps of a flow, jumps by a mixture, and for each block a random walk, once with the effects
    following and once with them held. Only the first two are tried until the menu is opened."""

    def __init__(self, model: Hierarchy, mixture: Mixture, groups: int) -> None:
        df = np.minimum(np.where(model.scales, *_LEAST_DF) + groups / 8, _MOST_DF)
        self.flow = Flow.unbent(mixture.means[0], mixture.roots[0], df)
        self.opened = False
        self._scales, self._rhos = model.scales, _RHOS.copy()
        self._fitted, self._mixture = mixture, mixture.defended(0.03)
        self._several = mixture.size > 1
        self._blocks = 2 * model.blocks
        self._held = np.arange(_FIRST_BLOCK + len(self._blocks)) >= _FIRST_BLOCK + len(model.blocks)
        self._lengths = np.array([1.5 / np.sqrt(len(block)) for block in self._blocks])
        self._walks = np.zeros((len(self._blocks), mixture.dim, mixture.dim))
        sizes = np.array([_FIRST_BLOCK, len(self._blocks)])
        self._even = np.repeat(0.5 / sizes, sizes)
        self.shares = np.zeros(len(self._held))
        self.shares[[_FRESH, _JUMP]] = (0.2, 0.8) if self._several else (1, 0)

    def tally(self) -> Tally:
        return Tally(len(self.shares), len(self._scales))

    def propose(self, rng: Generator, points: Floats) -> tuple[Ints, Floats, Floats, Bools]:
        """Each walker's move, its proposal, its log Hastings ratio, and whether it is held."""
        edges = self.shares.cumsum()
        moves = edges.searchsorted(edges[-1] * rng.random(len(points)), "right")
        moved, odds = points.copy(), np.zeros(len(points))
        if len(at := np.flatnonzero(moves < _JUMP)):
            moved[at], odds[at] = self.flow.step(rng, points[at], self._rhos[moves[at]])
        if len(at := np.flatnonzero(moves == _JUMP)):
            moved[at] = self._mixture.draw(rng, len(at))
            old, new = np.split(self._mixture.log_density(np.vstack([points[at], moved[at]])), 2)
            odds[at] = old - new
        if len(at := np.flatnonzero(moves > _JUMP)):
            normal = rng.standard_normal((len(at), points.shape[1]))
            normal *= rng.lognormal(0, 0.5, (len(at), 1))
            moved[at] += np.einsum("wij,wj->wi", self._walks[moves[at] - _FIRST_BLOCK], normal)
        return moves, moved, odds, self._held[moves]

    def draw(self, rng: Generator, pairs: int) -> tuple[Floats, Floats]:
        """As `Flow.draw`, from a proposal that covers every optimum."""
        if not self._several:
            return self.flow.draw(rng, pairs)
        points = self._mixture.draw(rng, 2 * pairs)
        return points, self._mixture.log_density(points)

    def refit(self, points: Floats, weights: Floats, worth: float) -> None:
        """As `Flow.refit`, for all the proposals."""
        self.flow = self.flow.refit(points, weights, worth, self._scales)
        if not (self.opened or self._several):
            return
        old = self._fitted
        if self.opened and old.size < 3 and worth > 40 * old.dim * old.size:
            farthest = old.log_density(points).argsort()[len(points) // 50]
            old = old.grown(points[farthest][None], points)
        self._fitted = old.refit(points, weights, 3, worth).shrunk(old, 1 / worth)
        self._mixture = self._fitted.defended(0.03)

    def open(self) -> None:
        self.opened = True
        self.shares = self._even.copy()
        self._shape_walks()

    def tune(self, tally: Tally, variances: Floats) -> None:
        """Give the most tries to the moves that carry the slowest unknowns furthest."""
        acceptance = (tally.taken + _BLOCK_ACCEPTANCE * 3) / (tally.tried + 3)
        self._lengths *= np.exp(2.5 * (acceptance[_FIRST_BLOCK:] - _BLOCK_ACCEPTANCE))
        self._shape_walks()
        reach = tally.squares / (tally.tried[:, None] + 3) / variances
        free = tally.free / tally.tried.sum() / variances + 1e-9
        shares = self._even
        for _ in range(30):
            speeds = free + shares @ reach
            shares = shares * np.sqrt(reach @ (speeds.min() / speeds) ** 3 + 1e-300)
            shares /= shares.sum()
        self.shares = (1 - _SPARED) * shares + _SPARED * self._even

    def finish(self, opposed: bool) -> None:
        """Stop exploring. Small steps stay, to bring walkers home from where draws seldom go."""
        self._rhos[_FRESH] = _OPPOSED if opposed else 0.0
        if not self.opened:
            self.shares[_LOCAL] = 0.05

    def _shape_walks(self) -> None:
        """Each block walks by its covariance given the other unknowns."""
        inverse_root = self.flow.white(self.flow.mean + np.eye(len(self._scales)))
        for walk, block, length in zip(self._walks, self._blocks, self._lengths, strict=True):
            upper = np.linalg.qr(inverse_root[:, block], mode="r")
            walk[np.ix_(block, block)] = length * np.linalg.inv(upper)

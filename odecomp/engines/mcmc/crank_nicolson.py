"""The fallback: preconditioned Crank–Nicolson steps about a mixture of Student distributions.

A step is reversible for the mixture (Cotter, Roberts, Stuart and White, 2013). The longest is an
independent draw and the shortest a plain random walk, so a poor mixture or a density that jumps
costs only time. The mixture is fitted by EM, and gains components as the walkers' states allow.
Some steps move one coordinate, most often the slowest, as in an adaptive-scan Gibbs sampler.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.importance import Proposal
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.walkers import Kernel, Walkers, Window

#: The lengths of the steps of all coordinates, in SDs of the mixture.
_LENGTHS = np.array([1, 0.8, 0.55, 0.35, 0.2, 0.1, 0.03])
#: A draw that leans away from the last one makes up for the repeats that rejections leave.
_OPPOSED = -0.5
#: Where so many independent draws are accepted, the mixture needs no more components. A single
#: coordinate's steps are tuned to it too.
_ACCEPTANCE = 0.4
#: Of the steps, shared evenly among all kinds: walkers in a neglected corner need the short ones,
#: however poor those are on average.
_SPARED = 0.25
#: The share of a tally that outlasts a window, and the tries that are added to it as failures.
_MEMORY, _DOUBT = 0.7, 10
_MOST_COMPONENTS = 48
#: The latest windows are learnt from: the fewest that are worth so many independent states for
#: each dimension, within these limits.
_ENOUGH, _FEWEST_WINDOWS, _MOST_WINDOWS = 60, 3, 8


class CrankNicolson(Kernel[Walkers]):
    """With `opposed`, an easy target's draws are antithetic, which helps means and not tails."""

    def __init__(self, proposal: Proposal, opposed: bool = False) -> None:
        self._opposed, self._first = opposed, _base(proposal)
        # The kinds of step: each length for all coordinates, and then each coordinate alone.
        self._along = np.append(np.full(len(_LENGTHS), -1), np.arange(proposal.dim))
        self._rhos = np.sqrt(1 - np.append(_LENGTHS, np.ones(proposal.dim)) ** 2)
        self._even = np.where(self._along < 0, 0.5 / len(_LENGTHS), 0.5 / proposal.dim)
        self._odds = (self._even + (np.arange(len(self._even)) == 0)) / 2
        self._seen: list[tuple[Floats, float]] = []
        #: For each kind: its tries, its successes, and its squared jumps in each coordinate. Those
        #: of this window, and those of all with the older ones fading.
        self._tally, self._past = np.zeros((2, len(self._rhos), 2 + proposal.dim))
        self._adopt(proposal)

    def step(self, rng: Generator, walkers: Walkers) -> None:
        count = walkers.count
        kinds = self._odds[:-1].cumsum().searchsorted(rng.random(len(walkers.points)))
        if count < len(kinds):  # only short steps get past the edge of the mixture
            kinds[count:] = rng.integers(1, len(_LENGTHS) - 1, len(kinds) - count)
        offer = self._defended.propose(rng, walkers.points, self._rhos[kinds], self._along[kinds])
        start = walkers.points[:count].copy()
        moved = walkers.offer(rng, *offer)[:count]
        found = np.column_stack([np.ones(count), moved, (walkers.points[:count] - start) ** 2])
        self._tally += (kinds[:count] == np.arange(len(self._rhos))[:, None]) @ found

    def adapt(self, rng: Generator, window: Window) -> None:
        self._past = _MEMORY * self._past + self._tally
        easy = window.covered and self._past[0, 1] > _ACCEPTANCE * self._past[0, 0]
        # In the mixture's own terms, an accepted step is worth this share of an independent state.
        gains = (1 - self._rhos.clip(0)) / np.where(self._along < 0, 2, 2 * len(window.times))
        self._learn(rng, window.states, max(self._tally[:, 1] @ gains, window.worth), easy)
        self._tune(window, easy)
        self._tally[:] = 0

    def _tune(self, window: Window, easy: bool) -> None:
        """Most tries go to the kinds of step that carry the slowest coordinates furthest."""
        jumps = self._past[:, 2:] / (self._past[:, :1] + _DOUBT)
        merits = jumps @ (window.times**2 / (window.states[:, :-2].var(axis=0) + 1e-300)) + 1e-300
        odds, spared = (merits / merits.max()) ** 3, _SPARED / (5 if easy else 1)
        self._odds = (1 - spared) * odds / odds.sum() + spared * self._even
        tries, successes = self._tally[alone := self._along >= 0, :2].T
        squares = 1 - self._rhos[alone] ** 2
        squares *= np.exp(4 * (successes - _ACCEPTANCE * tries) / (tries + _DOUBT))
        self._rhos[alone] = np.sqrt(1 - squares.clip(1e-4, 1))
        self._rhos[0] = _OPPOSED * (self._opposed and easy and _base(self._proposal).size == 1)

    def _learn(self, rng: Generator, states: Floats, worth: float, easy: bool) -> None:
        self._seen = [(states, worth), *self._seen[: _MOST_WINDOWS - 1]]
        worths = np.cumsum([worth for _, worth in self._seen])
        count = max(worths.searchsorted(_ENOUGH * states.shape[1]) + 1, _FEWEST_WINDOWS)
        states, worth = np.concatenate([s for s, _ in self._seen[:count]]), worths[:count][-1]
        proposal, base, points = self._proposal, _base(self._proposal), states[:, :-2]
        plain = points if isinstance(proposal, Mixture) else proposal.undo(points)[0].T
        weights, own = np.ones(len(plain)), states[:, -1] > 0
        if not (easy and own.all()):
            # Walkers stick where the target most exceeds the proposal. Elsewhere, states that do
            # not follow the target would only make the proposal too wide.
            logs = states[:, -2] - self._defended.log_density(points)
            need = np.exp(np.clip(logs - np.median(logs[own]), -2, 7))
            weights = np.where(own, 1, np.minimum(need / 2, 1))
            base = base if easy else _grown(rng, base, plain, need, worth)
        base = base.refit(plain, weights, 3, worth)
        base = base.shrunk(self._first, 1 / worth) if base.size == self._first.size == 1 else base
        self._adopt(base if isinstance(proposal, Mixture) else replace(proposal, base=base))

    def _adopt(self, proposal: Proposal) -> None:
        self._proposal, self._defended = proposal, proposal.defended()


def _base(proposal: Proposal) -> Mixture:
    return proposal if isinstance(proposal, Mixture) else proposal.base


def _grown(rng: Generator, mixture: Mixture, points: Floats, need: Floats, worth: float) -> Mixture:
    """With new components at points drawn by their need.

    Each needs an independent point for each of its parameters, and more in many dimensions.
    """
    needed = (mixture.dim + 1) * (mixture.dim + 2) / 2 * (1 + mixture.dim / 10) + 16
    most = min(_MOST_COMPONENTS, max(mixture.size, int(worth / needed)))
    count = min(most - mixture.size + most // 6, 2 + mixture.size // 3)
    if count < 1:
        return mixture
    seeds = rng.choice(len(points), count, replace=False, p=need / need.sum())
    return mixture.pruned(points, most - count).grown(points[seeds], points)

"""Walkers for targets that no simple proposal fits: curved, heavy-tailed or in several pieces.

A point's *neglect* is the log of target over proposal. Where it is high, walkers arrive seldom and
stay long. Learning means finding such places and putting components there.
"""

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.mcmc.adaptation.importance import WIDE_SHARE
from odecomp.engines.mcmc.density import Density
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.walkers import LearningWalkers

_RHOS = np.sqrt(1 - np.array([1, 0.8, 0.5, 0.25, 0.1, 0.02]) ** 2)
_FIRST_ODDS = np.array([0.3, 0.15, 0.15, 0.15, 0.15, 0.1])
_PROBE_ODDS = np.array([0.0, 0.2, 0.35, 0.25, 0.15, 0.05])
_PROBE_SCALE = 1.6
_MOST_COMPONENTS = 64
_REMEMBERED = 3  # rounds
_TILT = 0.9  # the bonus for each SD that a log density lies from the usual one
_MOST_BONUS = 6.0


class CrankNicolsonWalkers(LearningWalkers):
    """Each step has a size drawn from a ladder, from a fresh draw down to a very local move.

    They learn while exploring: unusually low and high log densities then get a bounded bonus, so
    that the far ends of ridges and the necks of funnels are visited often enough to be fitted.
    `focus` ends this, and only then do the walkers follow the target itself.
    """

    _proposal: Mixture
    _neglects: Floats

    def __init__(
        self, density: Density, rng: Generator, points: Floats, values: Floats, mixture: Mixture
    ) -> None:
        super().__init__(density, rng, points, values)
        self._odds = _FIRST_ODDS
        self._usual, self._tilt = 0.0, 0.0
        self._seen: list[tuple[Floats, Floats, float]] = []  # states, log weights, worth
        self._frontier = np.empty((0, mixture.dim + 1))
        self._explorer = mixture.with_df(4 + mixture.dim)
        self._adopt(self._explorer)

    def step(self) -> None:
        rungs = self._odds[:-1].cumsum().searchsorted(self.rng.random(len(self.points)))
        moved = self._move(_RHOS[rungs])
        self._tries += np.bincount(2 * rungs + moved, minlength=len(self._tries))
        self.proposed += len(moved)
        self.accepted += int(np.count_nonzero(moved))

    def review(self, states: Floats, worth: float) -> bool:
        self._adapt_odds()
        low, high = np.quantile(states[:, -1], [0.05, 0.95])
        # Rounds from before the walkers arrived would only mislead.
        recent = self._seen[1 - _REMEMBERED :]
        self._seen = [old for old in recent if low <= np.median(old[0][:, -1]) <= high]
        log_weights = -self._bonus(states[:, -1])
        self._seen.append((states, log_weights - np.log(np.exp(log_weights).mean()), worth))
        neglect = self._neglect(states)
        self._frontier = self._probe(states)
        middle, upper = np.quantile(neglect, [0.5, 0.84])
        far = np.median(self._neglect(self._frontier[-len(self.points) :]))
        return bool(far - middle < 2.5 + 3 * (upper - middle))

    def learn(self) -> None:
        states, weights, worth = self._recall()
        low, self._usual, high = np.quantile(
            states[:, -1], [0.16, 0.5, 0.84], weights=weights, method="inverted_cdf"
        )
        self._tilt = _TILT / max((high - low) / 2, 0.9)
        visited = len(states)
        states = np.concatenate([states, self._frontier])
        points, neglect = states[:, :-1], self._neglect(states)
        need = np.exp(np.clip(neglect - np.median(neglect), -2, 7))
        mixture = self._explorer
        parameters = (mixture.dim + 1) * (mixture.dim + 2) / 2
        most = min(_MOST_COMPONENTS, max(mixture.size, int(worth / (parameters + 16))))
        count = min(most - mixture.size + most // 6, 2 + mixture.size // 4, 4)
        if count > 0:
            seeds = self.rng.choice(len(points), count, replace=False, p=need / need.sum())
            mixture = mixture.pruned(points, most - count).grown(points[seeds], points)
        # Leaning towards the neglected places shortens the longest waits.
        weights = np.minimum(np.sqrt(need), 8)
        weights[visited:] /= 2  # probes overstate the mass of what they find
        self._explorer = mixture.refit(points, weights, 4 if mixture.size > 1 else 2, worth)
        self._adopt(self._explorer)

    def focus(self) -> None:
        states, weights, worth = self._recall()
        chosen = states[self.rng.choice(len(states), len(self.points), p=weights / weights.sum())]
        self.points, self.values, self._tilt = chosen[:, :-1], chosen[:, -1], 0.0
        # The proposal goes only halfway to the target, and so stays generous to the tails.
        wide = self._explorer
        close = wide.refit(states[:, :-1], weights, 1, worth)
        means, shapes = (wide.means + close.means) / 2, (wide.shapes + close.shapes) / 2
        self._adopt(Mixture(wide.weights + close.weights, means, shapes, wide.df))

    def _move(self, rho: Floats, floor: float = -np.inf) -> Bools:
        """One Metropolis–Hastings step, kept to where the neglect is above `floor`."""
        points = self._proposal.propose(self.rng, self.points, rho)
        values = self.density(points)
        neglects = values + self._bonus(values) - self._proposal.log_density(points)
        moved = neglects > np.maximum(
            self._neglects - self.rng.standard_exponential(len(rho)), floor
        )
        self.points = np.where(moved[:, None], points, self.points)
        self.values = np.where(moved, values, self.values)
        self._neglects = np.where(moved, neglects, self._neglects)
        return moved

    def _probe(self, states: Floats) -> Floats:
        """States from ever more neglected parts of the target, by subset simulation.

        The walkers alone reach the tip of a thin ridge too seldom to notice that it goes on.
        """
        home = self.points, self.values, self._neglects, self._proposal
        # Beyond a tip the wide component would take over, with steps of the wrong shape.
        self._proposal = self._explorer.scaled(_PROBE_SCALE)
        neglect = self._neglect(states)
        count, levels = len(self.points), []
        for share in (0.06, 0.25, 0.4):
            floor = float(np.quantile(neglect, 1 - share, method="lower"))
            chosen = self.rng.choice(np.flatnonzero(neglect >= floor), count)
            self.points, self.values = states[chosen, :-1], states[chosen, -1]
            self._neglects = neglect[chosen]
            for rho in self.rng.choice(_RHOS, (8, count), p=_PROBE_ODDS):
                self._move(rho, floor)
            states, neglect = np.column_stack([self.points, self.values]), self._neglects
            levels.append(states)
        self.points, self.values, self._neglects, self._proposal = home
        return np.concatenate(levels)

    def _adopt(self, mixture: Mixture) -> None:
        self._proposal = mixture.defended(WIDE_SHARE)
        self._neglects = self._neglect(np.column_stack([self.points, self.values]))
        self._tries: Ints = np.zeros(2 * len(_RHOS), dtype=int)  # refused, accepted; by rung

    def _bonus(self, values: Floats) -> Floats:
        return np.fmin(self._tilt * np.abs(values - self._usual), _MOST_BONUS)

    def _neglect(self, states: Floats) -> Floats:
        values = states[:, -1]
        return values + self._bonus(values) - self._proposal.log_density(states[:, :-1])

    def _recall(self) -> tuple[Floats, Floats, float]:
        """Recent states, weights that undo their bonus, and what they are worth."""
        states, log_weights, worths = zip(*self._seen, strict=True)
        return np.concatenate(states), np.exp(np.concatenate(log_weights)), sum(worths)

    def _adapt_odds(self) -> None:
        refused, accepted = self._tries.reshape(-1, 2).T
        if accepted.any():
            travel = accepted / (accepted + refused + 1) * (1 - _RHOS)
            travel[0] *= 2  # only fresh draws jump between components
            # Walkers in a neglected corner depend on the small steps, however poor on average.
            self._odds = 0.75 * travel / travel.sum() + 0.25 / len(_RHOS)

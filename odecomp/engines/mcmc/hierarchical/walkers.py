"""Walkers that hold every group's effects beside the shared unknowns."""

from math import lgamma

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats
from odecomp.engines.mcmc.hierarchical.gibbs import Frame, Hierarchy
from odecomp.engines.mcmc.hierarchical.guide import Guide, guide_among
from odecomp.engines.mcmc.walkers import Walkers

#: Degrees of freedom of the effects' proposals, whose tails must outlast those of their target.
_DF = 10.0
#: Of those proposals, drawn from the population. They reach a group's other modes and the places
#: where its likelihood levels off, and bring walkers back from there.
_BLIND = 0.15
#: A group whose independent proposals succeed less often than this also takes shorter steps.
_GROUP_ACCEPTANCE = 0.35
#: If so many moves of the shared unknowns succeed, those hardly depend on w, which can wait.
_EASY = 0.6
#: The guide is made anew whenever warm-up has doubled, once it is too long for an easy target.
_FIRST_GUIDED = 40
#: Beyond so many sweeps, ever fewer are kept for the next guide.
_REMEMBERED = 300
#: In nats for each group: what a new guide may lose on the present effects, by chance.
_WORSE = 0.1


class GroupWalkers(Walkers):
    """They start at w = 0. A kernel moves the shared unknowns, and the effects follow."""

    def __init__(self, model: Hierarchy, guide: Guide, points: Floats) -> None:
        self.model, self.guide, self.points, self.count = model, guide, points, len(points)
        self._frame = Frame.at(model, guide, points)
        self.w: Floats = np.zeros(self._frame.lifted.shape)
        self.effects, self._density = self._evaluate(self._frame, self.w)
        #: For each group, the length of its short steps, and how often its moves have succeeded.
        self._lengths, self._taken = np.ones((len(self._density), 1)), np.zeros(len(self._density))
        self._period, self._sweeps, self._tuned = 1, 0, 0
        #: The points since the guide was made, and the sweep at which it was.
        self._visited: list[Floats] = []
        self._guided = 0
        self.window, self.thoroughness = max(4, 160 // self.count), 0

    @property
    def values(self) -> Floats:  # type: ignore[override]
        """Given w. With a perfect guide it is the shared unknowns' marginal density."""
        errors = self._density + 0.5 * np.einsum("isw,isw->sw", self.w, self.w)
        return self._frame.log_prior + (self._frame.log_stretch + errors).sum(axis=0)

    def row(self) -> Floats:
        return np.column_stack([super().row(), self.effects.reshape(-1, self.count).T])

    def offer(self, rng: Generator, points: Floats, before: Floats, after: Floats) -> Bools:
        old, new = self._frame, Frame.at(self.model, self.guide, points)
        effects, density = self._evaluate(new, self.w)
        gains = new.log_prior - old.log_prior + before - after
        take = self._decide(
            rng, gains + (density - self._density + new.log_stretch - old.log_stretch).sum(axis=0)
        )
        self.points, self._frame = (
            np.where(take[:, None], points, self.points),
            old.chosen(new, take),
        )
        self.effects = np.where(take, effects, self.effects)
        self._density = np.where(take, density, self._density)
        return take

    def refresh(self, rng: Generator) -> None:
        if not self._sweeps:  # w = 0 is no draw, and a centred update would shrink the spreads
            self._move_groups(rng)
        if self._sweeps % self._period == 0:
            self._taken += self._move_groups(rng).mean(axis=1)
            if self.model.centred and self._period == 1:
                self.points = self.model.centred(rng, self.points, self.effects)
                self._follow(self.guide)
        self._sweeps += 1
        if self._sweeps % (1 + (self._sweeps - self._guided) // _REMEMBERED) == 0:
            self._visited.append(self.points)

    def _follow(self, guide: Guide) -> None:
        """Change the guide, keeping the effects and their likelihoods as they are."""
        frame = Frame.at(self.model, guide, self.points)
        self._density += frame.exponent(self.effects) - self._frame.exponent(self.effects)
        self.guide, self._frame, self.w = guide, frame, frame.standardised(self.effects)

    def _consider(self, guide: Guide | None) -> None:
        """Far expansions can be wild, so a guide must foresee the present effects as well."""
        old, before = self.guide, self._foreseen()
        self._follow(guide or old)
        if not self._foreseen() > before - _WORSE:
            self._follow(old)

    def _foreseen(self) -> float:
        return float((_log_student(self.w) - self._frame.log_stretch).mean())

    def warm(self, rng: Generator, on: bool, easy: bool) -> None:
        if self._sweeps > self._tuned and self._period == 1:
            excess = self._taken / (self._sweeps - self._tuned) - _GROUP_ACCEPTANCE
            self._lengths = (self._lengths * np.exp(3 * excess[:, None])).clip(0.03, 1)
        if on and self._sweeps >= max(2 * self._guided, _FIRST_GUIDED):
            self._consider(guide_among(self.model.expand, np.concatenate(self._visited)))
            self._guided, self._visited = self._sweeps, []
        self._period = 1 + (easy and self.accepted > _EASY * self.proposed)
        self._taken[:], self._tuned, self.proposed, self.accepted = 0, self._sweeps, 0, 0

    def _evaluate(self, frame: Frame, w: Floats) -> tuple[Floats, Floats]:
        effects = frame.effects(w)
        density = self.model.likelihood(frame.context, effects) + frame.exponent(effects)
        return effects, np.fmax(density, -np.inf)

    def _move_groups(self, rng: Generator) -> Bools:
        """For every group at once, an independent draw or else a Crank–Nicolson step."""
        frame, shape, q = self._frame, self._density.shape, len(self.w)
        normal, old = rng.standard_normal(self.w.shape), _log_student(self.w)
        local = (self._lengths < 1) & (rng.random(shape[1]) < 0.6)
        length = np.where(local, self._lengths, 1)
        floor = _DF + local * np.einsum("isw,isw->sw", self.w, self.w)
        w = normal * (length * np.sqrt(floor / rng.chisquare(_DF + local * q)))
        w += np.sqrt(1 - length**2) * self.w
        blind = ~local & (rng.random(shape) < _BLIND)
        w = np.where(blind, frame.standardised(frame.drawn(normal)), w)
        effects, density = self._evaluate(frame, w)
        new = _log_student(w)
        # The population's density of w, weighed against that of Student's t.
        level = frame.log_stretch - frame.log_volume + np.log(_BLIND / (1 - _BLIND))
        either = np.logaddexp(old, level + frame.exponent(self.effects))
        either -= np.logaddexp(new, level + frame.exponent(effects))
        gains = density - self._density + np.where(local, old - new, either)
        take = gains > -rng.standard_exponential(shape)
        self.w, self.effects = np.where(take, w, self.w), np.where(take, effects, self.effects)
        self._density = np.where(take, density, self._density)
        return take


def _log_student(w: Floats) -> Floats:
    """The log density, less a standard normal's at 0."""
    q = len(w)
    constant = lgamma((_DF + q) / 2) - lgamma(_DF / 2) - q / 2 * np.log(_DF / 2)
    return constant - (_DF + q) / 2 * np.log1p(np.einsum("isw,isw->sw", w, w) / _DF)

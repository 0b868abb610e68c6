"""Generators of starts that begin with an easier problem and make it harder in steps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats, Ints
from odecomp.data import take
from odecomp.engines.optimise.optima import distinct
from odecomp.engines.optimise.tasks import ROUGH, Starts, race
from odecomp.engines.optimise.trust_region import Descents, Minima
from odecomp.engines.target import Quadratic
from odecomp.inference.search.scatter import TRIED, Scatter, screened
from odecomp.inference.targets.series import SeriesTarget
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.loosening import kinks, row_times, tied_slack
from odecomp.likelihood.profiling.mesh import keys
from odecomp.likelihood.residuals import in_noise_units
from odecomp.parameters import adhesion_name
from odecomp.solver.solver import RadauSolver

#: Each stage only has to bring a start into the next one's basin.
_STEPS = 12
_STARTS = 4
#: Horizons lie on a grid, each with this many times the rows of the last. A stage goes on by as
#: many places as the curve so far foresees, up to the most.
_GROWTH, _MOST_PLACES = 1.1, 7
#: Rows are foreseen while their mean squared residual is within this many times the fitted rows'.
_FORESEEN = 4.0
_ADHESIONS = 5
#: So that a segment with few rows can still bend between them.
_LEAST_INTERVALS = 12


@dataclass(frozen=True)
class Horizons:
    """Fit the first rows, and then ever more: incremental single shooting (Michalik, Hannemann and
    Marquardt, 2009). A short record has a wide basin, however long or chaotic the whole is."""

    target: SeriesTarget
    scatter: Scatter
    name, weight, share = "growing horizons", 1, 2.0

    def __call__(self, rng: Generator, known: Minima, allowance: float) -> Starts:
        if len(self._horizons) < 2:
            return Starts(known.point[:0])
        # Mostly from the shortest, but a few rows may not be enough to tell anything.
        first = min(int(rng.geometric(0.25)) - 1, len(self._horizons) // 2)
        hurry = self.scatter.scales.pace + rng.uniform(-1, 0.5, 2 * TRIED * _STARTS)
        starts = screened(self._stage(first), self.scatter.hurried(rng, hurry), 2 * _STARTS)
        return self.grown(starts, allowance, first)

    def grown(self, starts: Starts, allowance: float, place: int = 0) -> Starts:
        """The worst start is dropped at each stage, and so is any that has met a better one."""
        points, work = starts
        while place < len(self._horizons) - 1 and work < allowance and len(points):
            found, spent = race(self._stage(place), points, steps=_STEPS, free=~self.scatter.noise)
            points, work = distinct(found, most=max(len(points) - 1, 2)).point, work + spent
            if len(points):
                place, spent = self._foreseen(points[0], place)
                work += spent
        return Starts(points, work)

    def _foreseen(self, point: Floats, place: int) -> tuple[int, float]:
        """The next place, and the work of finding it."""
        last = min(place + _MOST_PLACES, len(self._horizons) - 1)
        likelihood = self._stage(last).likelihood
        found = likelihood.evaluate(self.target.values_at(point), 1, details=True)
        squares = np.nan_to_num(np.square(in_noise_units(found.details[..., 0])), nan=np.inf)
        places = np.searchsorted(self._horizons, _elapsed(likelihood)).clip(place) - place
        means = np.bincount(places, squares) / np.bincount(places)
        return place + int(
            np.append(means[1:] > _FORESEEN * max(means[0], 1), True).argmax() or 1
        ), found.work

    @cached_property
    def _horizons(self) -> Floats:
        """Times since a segment's start. The first has two rows an unknown, and the last all."""
        ordered = np.sort(_elapsed(self.target.likelihood))
        fewest = min(2 * len(self.scatter.space.coordinates) + 1, len(ordered))
        count = int(np.log(len(ordered) / fewest) / np.log(_GROWTH)) + 1
        horizons = np.unique(
            ordered[np.geomspace(len(ordered), fewest, count).round().astype(int) - 1]
        )
        return horizons[horizons > 0]

    def _stage(self, place: int) -> SeriesTarget:
        if place not in self._stages:
            self._stages[place] = self.target.given(
                _until(self.target.likelihood, self._horizons[place])
            )
        return self._stages[place]

    @cached_property
    def _stages(self) -> dict[int, SeriesTarget]:
        return {}


def _elapsed(likelihood: Likelihood) -> Floats:
    rows = likelihood.observations.rows
    return rows.time - likelihood.dataset.segments.start[rows.segment]


def _until(likelihood: Likelihood, horizon: float) -> Likelihood:
    solver, dataset = likelihood.solver, likelihood.dataset
    rows = np.flatnonzero(_elapsed(likelihood) <= horizon)
    observations, segments = likelihood.observations.take(rows), dataset.segments
    end = np.minimum(segments.end, np.nextafter(segments.start + horizon, np.inf))
    early = replace(
        dataset,
        segments=replace(segments, end=end),
        doses=take(dataset.doses, np.flatnonzero(dataset.doses.time <= end[dataset.doses.segment])),
    )
    shorter = RadauSolver(solver.model, early, solver.bases, solver.knots, solver.order)
    return Likelihood(shorter, observations, likelihood.resolution)


@dataclass(frozen=True)
class Adhesions:
    """The papers' method: minimise data misfit + penalty over splines and parameters, while the
    adhesion rises. At a low adhesion the splines follow the data and the parameters need only match
    their slopes, which has none of the local optima of matching a whole oscillating solution."""

    target: SeriesTarget
    scatter: Scatter
    horizons: Horizons
    name, weight, share = "rising adhesions", 1, 1.0

    def __call__(self, rng: Generator, known: Minima, allowance: float) -> Starts:
        scatter, dataset = self.scatter, self.target.dataset
        span = (dataset.segments.end - dataset.segments.start).mean()
        if not span:
            return Starts(known.point[:0])
        hurry = scatter.scales.pace * rng.uniform(0.5, 1.1)
        points, work = scatter.hurried(rng, np.full(_STARTS, hurry)), 0.0
        loose, everyone = self._loose(points[0]), np.arange(len(points))
        assert loose.slack is not None
        # The splines average the data over a time of `reach`, with noise at its rough size.
        rate = len(loose.observations.rows.time) / len(dataset.segments.start) / span
        gap = span * len(dataset.segments.start) / len(loose.slack.splines.points)
        size, tempo = scatter.scales.size, scatter.scales.tempo
        noise = {s: 0.3 * size[s] * np.exp(hurry * tempo[s]) for s in loose.model.states}
        splines, value = np.zeros((loose.slack.mesh.first[-1], len(points))), np.zeros(len(points))
        for reach in np.geomspace(gap / 2, max(span / 2 * np.exp(-hurry), 2 * gap), _ADHESIONS):
            gamma = {adhesion_name(s): reach**2 * rate / level**2 for s, level in noise.items()}
            space = replace(scatter.space, fixed={**scatter.space.fixed, **gamma})
            profile = _Profile(SeriesTarget.of(loose, space), splines)
            descents = Descents(profile, space.box, len(points), ROUGH)
            descents.begin(everyone, points, free=~scatter.noise)
            for _ in range(_STEPS):
                if work + descents.work < allowance and len(which := descents.running(everyone)):
                    descents.advance(which)
            points, work = descents.state.point, work + descents.work
            value = np.where(descents.work > 0, descents.state.value, value)
        # The splines may follow a chaotic record that no solution from these values yet does.
        grown = self.horizons.grown(Starts(points[[value.argmin()]], work), 2 * allowance)
        return Starts(np.concatenate([points, grown.points]), grown.work)

    def _loose(self, reference: Floats) -> Likelihood:
        likelihood = self.target.likelihood
        solver, segments = likelihood.solver, likelihood.dataset.segments
        shares = np.linspace(0, 1, _LEAST_INTERVALS + 1)
        even = segments.start[:, None] + (segments.end - segments.start)[:, None] * shares
        wanted = [
            kinks(solver, self.target.values_at(reference)),
            row_times(likelihood.observations, len(likelihood.observations.rows.time)),
            keys(solver.segments[:, None], even).ravel(),
        ]
        slack = tied_slack(likelihood, np.concatenate(wanted), 3, None)
        # Only the solution knows the level from which a steady state starts.
        steady = bool(likelihood.dataset.doses.steady.any())
        return likelihood.loosened(replace(slack, about_solution=steady, steps=_STEPS))


class _Profile:
    """Misfit + penalty at the best splines, which each start keeps from call to call."""

    def __init__(self, target: SeriesTarget, splines: Floats) -> None:
        self._likelihood, self._splines = target.likelihood, splines
        slack = target.likelihood.slack
        assert slack is not None
        self._target = target.given(target.likelihood.loosened(replace(slack, steps=1)))
        self._best = np.full(splines.shape[1], np.inf)

    def __call__(self, points: Floats, which: Ints) -> Quadratic:
        # The splines are found for all the starts in one group of lanes, and the neighbours that
        # give derivatives then need the fewest steps.
        space = self._target.space
        best = self._likelihood.evaluate(
            space.values(points), len(points), start=self._splines[:, which]
        )
        found = self._target.expansion(points, best.profile.coefficients)
        work = best.work + found.work
        misfit = Quadratic(found.value[0], found.gradient[0], found.information[0], work)
        total = misfit.plus(space.prior(points))
        better = total.value < self._best[which]
        assert found.splines is not None
        self._best[which[better]] = total.value[better]
        self._splines[:, which[better]] = found.splines[:, better]
        return total

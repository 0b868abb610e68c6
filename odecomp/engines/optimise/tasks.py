"""One task of a global search: some starts from one generator, descended in a race."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.optimise.optima import distinct
from odecomp.engines.optimise.trust_region import Descents, Minima, settings
from odecomp.engines.target import Target

#: Longer steps throw the parameters that the data barely see against their bounds.
ROUGH = settings(0.01, longest=4.0)
#: A start is given up if its pace over so many steps would need so many more to catch the best.
_WINDOW, _PATIENCE = 6, 50
_MOST_STEPS = 300


class Starts(NamedTuple):
    points: Floats
    work: float = 0.0


class StartGenerator(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def weight(self) -> int:
        """What a start that reaches the best optimum counts for. 0 if it came from an optimum."""

    @property
    def share(self) -> float:
        """Its part of the work, beside the others'. With 0, it opens the search and then stops."""

    def __call__(self, rng: np.random.Generator, known: Minima, allowance: float) -> Starts:
        """Some starts, for about the `allowance` of work at the most. `known` is best first."""


@dataclass(frozen=True)
class Task:
    generator: int
    seed: int
    known: Minima
    #: It calls the generator until it has had so many starts, or done their usual work.
    starts: int
    usual: float
    #: The work at which a generator must cut its own short.
    allowance: float


@dataclass(frozen=True)
class Ends:
    """Where a task's starts ended."""

    minima: Minima
    work: float


def run_task(
    target: Target,
    generator: StartGenerator,
    task: Task,
    stop: Callable[[], bool],
    free: Bools | None,
) -> Ends:
    """The result depends on the arguments alone, unless `stop()` comes true."""
    rng, known = np.random.default_rng(task.seed), task.known
    ends, begun, work = [Minima.none(len(target.box.lower))], 0, 0.0
    with np.errstate(all="ignore"):
        while begun < task.starts and work < task.usual and not (begun and stop()):
            starts = generator(rng, known, task.allowance - work)
            begun, work = begun + (len(starts.points) or task.starts), work + starts.work
            if len(starts.points):
                best = known.value.min(initial=np.inf)
                found, spent = race(target, starts.points, best, stop, free=free)
                ends.append(found)
                work += spent
                if not generator.weight:
                    known = distinct(Minima.joined([known, found]))
    return Ends(Minima.joined(ends), work)


def race(
    target: Target,
    starts: Floats,
    best: float = np.inf,
    stop: Callable[[], bool] = bool,
    steps: int = _MOST_STEPS,
    free: Bools | None = None,
) -> tuple[Minima, float]:
    """Descend roughly, giving up on starts that are too slow to catch `best` or each other.

    Also returns the work.
    """
    descents = Descents(lambda points, _: target.quadratic(points), target.box, len(starts), ROUGH)
    everyone = np.arange(len(starts))
    which: Ints = everyone
    descents.begin(everyone, starts, free=free)
    history: list[Floats] = []
    while len(which) and len(history) < steps and not (history and stop()):
        descents.advance(which)
        history.append(descents.state.value.copy())
        which = descents.running(which)
        if len(history) > _WINDOW:
            which = _hopeful(which, history[-1 - _WINDOW], history[-1], best)
    return descents.minima(everyone), descents.work


def _hopeful(which: Ints, before: Floats, now: Floats, best: float) -> Ints:
    pace, behind = (before - now)[which] / _WINDOW, now[which] - min(best, now.min())
    return which[_PATIENCE * pace > np.maximum(behind, 5 * ROUGH.tolerance)]

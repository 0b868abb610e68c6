"""The global search: rounds of tasks, each with a generator of starts, and one stopping rule.

The search ends when independent starts have reached the best optimum again, and enough starts have
failed to improve on it; or else when its budget of work is spent. Nothing depends on the clock, or
on where the tasks run.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count, islice

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.engines.optimise.optima import LEVEL, coincide, distinct, levels
from odecomp.engines.optimise.tasks import Ends, StartGenerator, Task, run_task
from odecomp.engines.optimise.trust_region import Minima
from odecomp.engines.progress import Progress
from odecomp.engines.target import Target

log = logging.getLogger(__name__)

_STARTS_IN_A_TASK = 12
#: No task may take more than this share of the budget, once it has made its first starts.
_TASK_SHARE = 1 / 16
#: Optima this many nats behind the best are its rivals.
_RIVALS = 10.0
#: Where starts are costly, this share of the budget is patience enough.
_PATIENT_SHARE = 1 / 4
#: Rounds widen with the search, to keep many cores busy while the optima are still shared often.
_FEWEST_TASKS, _MOST_TASKS, _STARTS_FOR_A_TASK = 4, 64, 48


class Doubt(IntEnum):
    """What the best optimum itself says of the chance that there is a better one."""

    #: There is only one optimum.
    NONE = 0
    #: It explains the data, and all its coordinates are well determined.
    LITTLE = 1
    #: It does not explain the data, or lies on flat ground, as the false optima of large models do.
    MUCH = 2


@dataclass(frozen=True)
class Search:
    """All that a task needs, wherever it runs."""

    target: Target
    generators: Sequence[StartGenerator]
    #: The coordinates that move, if not all do.
    free: Bools | None = None

    def run(self, task: Task, stop: Callable[[], bool] = bool) -> Ends:
        return run_task(self.target, self.generators[task.generator], task, stop, self.free)


@dataclass(frozen=True)
class Rule:
    #: Of the best optimum: its doubt, and the nats by which an end as good may seem worse.
    judge: Callable[[Minima], tuple[Doubt, float]]
    #: The starts that must fail to improve on a doubtful optimum, and on any.
    patience: int
    least_patience: int
    budget: float


@dataclass(frozen=True)
class Found:
    #: Distinct, and best first.
    optima: Minima
    confirmed: bool
    starts: int


class _Tally:
    """Every end so far, in the order of the tasks."""

    def __init__(self, search: Search) -> None:
        self.optima = Minima.none(len(search.target.box.lower))
        self.points: list[Floats] = []
        self.values: list[float] = []
        self.weights: list[int] = []
        #: By generator.
        self.work, self.tasks = np.zeros((2, len(search.generators)))
        #: The best value when it last fell by a level, and the ends and the work before that task.
        self.record, self.since, self.work_before = np.inf, 0, 0.0

    def add(self, ends: Ends, number: int, generator: StartGenerator) -> None:
        found = ends.minima
        if (least := found.value.min(initial=np.inf)) < self.record - LEVEL:
            self.record, self.since, self.work_before = least, len(self.values), self.work.sum()
        self.optima = distinct(Minima.joined([self.optima, found]))
        self.points += list(found.point)
        self.values += found.value.tolist()
        self.weights += [generator.weight] * len(found)
        # A generator with nothing to offer must not be asked for ever.
        self.work[number] += ends.work if len(found) else max(ends.work, self.work.max())
        self.tasks[number] += 1
        message = "%d starts from %s reach %.3f, with work of %.2g"
        log.debug(message, len(found), generator.name, least, ends.work)

    def verdict(self, rule: Rule) -> tuple[bool, bool]:
        """Whether the best optimum is confirmed, and whether it has stood for long enough."""
        if not len(self.optima):
            return False, len(self.values) >= rule.patience
        values, weights = np.array(self.values), np.array(self.weights)
        (doubt, blur), best = rule.judge(self.optima), self.optima.value[0]
        near = coincide(np.array(self.points) - self.optima.point[0])
        reached = near | (values < best + max(LEVEL, blur))
        hits, rivals = (
            weights @ reached,
            values[~reached & (weights > 0) & (values < best + _RIVALS)],
        )
        # By Good and Turing, the rivals not yet seen draw as many starts as those seen just once.
        unseen = (np.bincount(levels(np.sort(rivals))) == 1).sum()
        needed, patience = ((1, 0), (2, 0), (max(3, unseen), rule.patience))[doubt]
        message = "after %d starts, %.3f has %s doubt and %d of the %d hits that it needs"
        log.debug(message, len(values), best, doubt.name.lower(), hits, needed)
        patient = len(values) - self.since >= max(patience, rule.least_patience)
        patient |= self.work.sum() - self.work_before > _PATIENT_SHARE * rule.budget
        return bool(hits >= needed), bool(patient)


def multistart(
    search: Search,
    rule: Rule,
    run: Callable[[list[Task], float], Iterable[Ends]],
    progress: Progress,
) -> Found:
    """`run(tasks, work)` gives the tasks' ends in order. `work` is that of a usual start."""
    tally, seeds, spent = _Tally(search), count(), 0.0
    shares = np.array([generator.share for generator in search.generators])
    openers = np.flatnonzero(shares == 0).tolist()
    progress.stage("searching", "starts")
    while True:
        ended = len(tally.values)
        usual, allowance = spent / max(ended, 1), _TASK_SHARE * rule.budget
        if openers:
            tasks = [Task(openers.pop(0), next(seeds), tally.optima, 1, np.inf, allowance)]
        else:
            width = int(np.clip(ended // _STARTS_FOR_A_TASK, _FEWEST_TASKS, _MOST_TASKS))
            allowance = min(allowance, (rule.budget - spent) / width)
            work = min(_STARTS_IN_A_TASK * usual, allowance)
            tasks = [
                Task(number, next(seeds), tally.optima, _STARTS_IN_A_TASK, work, allowance)
                for number in islice(_turns(tally, shares, work), width)
            ]
        for task, ends in zip(tasks, run(tasks, usual), strict=False):
            tally.add(ends, task.generator, search.generators[task.generator])
            spent += ends.work
            progress.add(len(ends.minima), "starts", f"best {-tally.record:.1f}")
        confirmed, patient = tally.verdict(rule)
        over = progress.interrupted or (spent > (1 - _TASK_SHARE) * rule.budget and not openers)
        if over or (patient and (confirmed or not len(tally.optima))):
            return Found(tally.optima, confirmed, len(tally.values))


def _turns(tally: _Tally, shares: Floats, usual: float) -> Iterator[int]:
    """Generators, each time the one that has had least of its share of the work."""
    work = tally.work.copy()
    each = np.where(tally.tasks > 0, tally.work / np.maximum(tally.tasks, 1), usual)
    while True:
        with np.errstate(divide="ignore", invalid="ignore"):
            number = int(np.where(shares > 0, (work + each / 2) / shares, np.inf).argmin())
        work[number] += each[number]
        yield number

"""Each subject's log likelihood, with the splines integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data import Dataset
from odecomp.language.model import Model
from odecomp.likelihood import observe
from odecomp.likelihood.observations import Observations
from odecomp.likelihood.profiling.marginalise import MARGINAL
from odecomp.likelihood.profiling.slack import Profile, Slack
from odecomp.numerics.batches import length, parts
from odecomp.numerics.lanes import WIDTH
from odecomp.solver.batch import Batch, Values, columns
from odecomp.solver.solver import RadauSolver, Resolution, Solved

_NO_DETAILS = np.empty((0, 0, 0, WIDTH))
#: Cells of curves that one call fills, few enough to stay in the processor's cache.
_CHUNK_CELLS = 16_000
#: What Python spends around one call, in the kernels' multiplications.
_CALL_WORK = 3e5


@dataclass(frozen=True)
class Evaluation:
    #: As (subject, batch), and -inf where a curve or density is undefined.
    log_likelihood: Floats
    solved: Solved
    #: (`observe.DETAILS`, row, batch), and empty unless asked for.
    details: Floats
    slack: Profile | None = None

    @property
    def work(self) -> float:
        return _CALL_WORK + self.kernel_work

    @property
    def kernel_work(self) -> float:
        return self.solved.work + (self.slack.work if self.slack else 0)

    @property
    def profile(self) -> Profile:
        assert self.slack is not None
        return self.slack


@dataclass(frozen=True)
class Likelihood:
    solver: RadauSolver
    observations: Observations
    resolution: Resolution = field(default_factory=Resolution)
    slack: Slack | None = None

    @property
    def model(self) -> Model:
        return self.solver.model

    @property
    def dataset(self) -> Dataset:
        return self.solver.dataset

    @property
    def gaussian(self) -> bool:
        """Whether every observation is normal in its family's units."""
        return all(observation.distribution.gaussian for observation in self.model.observations)

    @cached_property
    def first_row(self) -> Ints:
        """Subject i has the rows first_row[i]:first_row[i + 1]."""
        return self.observations.times.first[self.first_segment]

    @cached_property
    def first_segment(self) -> Ints:
        return np.searchsorted(self.solver.subject, np.arange(self.dataset.subjects + 1))

    @cached_property
    def cells(self) -> int:
        """What one group of lanes fills, as a measure of memory and of work."""
        nodes = 3 * len(self.slack.mesh.nodes.time) if self.slack else 0
        return max((len(self.observations.rows.time) + nodes) * self.solver.program.states, 1)

    @property
    def cells_a_set(self) -> float:
        """The same for each of a batch of unrelated parameter sets."""
        return self.cells / (1 if self.solver.timeline.moves else WIDTH)

    def exact(self) -> "Likelihood":
        """With curves that obey the ODE."""
        return self.loosened(None) if self.slack else self

    def loosened(self, slack: Slack | None) -> "Likelihood":
        return replace(self, slack=slack)

    def at(self, resolution: Resolution) -> "Likelihood":
        return replace(self, resolution=resolution)

    def using(self, observations: Observations) -> "Likelihood":
        return replace(self, observations=observations)

    def spending(self, freedom: float) -> "Likelihood":
        """With the noise's degrees of freedom lowered by so many, as in RSS / (n - p)."""
        return self.using(self.observations.spending(freedom))

    def log_likelihood(self, values: Values, size: int) -> Floats:
        """As (subject, batch), and -inf where a curve or density is undefined."""
        return np.concatenate([part.log_likelihood for part in self.parts(values, size)], axis=1)

    def details(self, values: Values) -> Floats:
        """For a batch of one: (`observe.DETAILS`, row)."""
        return self.evaluate(values, 1, details=True).details[..., 0]

    def states(self, values: Values) -> Floats:
        """For a batch of one: (row, state)."""
        return self.evaluate(values, 1).solved.curves[0, :, :, 0]

    def totals(self, values: Values, size: int) -> Floats:
        """With slack: `marginalise.TOTALS` summed over subjects, as (total, batch)."""
        return np.hstack([part.profile.totals.sum(axis=1) for part in self.parts(values, size)])

    def parts(self, values: Values, size: int, details: bool = False) -> Iterator[Evaluation]:
        """`evaluate`, a few sets at a time."""
        for part in parts(size, self.cells_a_set, _CHUNK_CELLS, WIDTH):
            some = values if length(part) == size else columns(values, part)
            yield self.evaluate(some, length(part), details)

    def evaluate(
        self,
        values: Values,
        size: int,
        details: bool = False,
        subjects: Ints | None = None,
        start: Floats | None = None,
        rng: np.random.Generator | None = None,
        neighbours: bool = False,
    ) -> Evaluation:
        """Results for other `subjects` than those listed are rubbish.

        `start` and `rng` are `Slack.profile`'s, and `neighbours` is `RadauSolver.batch`'s.
        """
        solver, slack = self.solver, self.slack
        batch, segments = solver.batch(values, size, neighbours), solver.segments
        if subjects is not None and len(subjects) < self.dataset.subjects:
            segments = np.flatnonzero(np.isin(solver.subject, subjects))
        doses_only = slack is not None and not slack.about_solution
        solved = solver.solve(batch, self.observations.times, self.resolution, segments, doses_only)
        profile, total = None, None
        detail: Floats = _NO_DETAILS
        if slack:
            slack = slack.settled() if details else slack
            nodes = solver.solve(batch, slack.mesh.nodes, self.resolution, segments, doses_only)
            profile = slack.profile(
                solver, self.observations, batch, values, segments, nodes.curves, solved.curves,
                start, rng,
            )  # fmt: skip
            total = profile.totals[MARGINAL]
        if details or total is None:
            observed, detail = self._observe(batch, segments, solved.curves, details)
            total = observed if total is None else total
        total[~(total < np.inf)] = -np.inf
        return Evaluation(total, solved, detail, profile)

    def _observe(
        self, batch: Batch, segments: Ints, curves: Floats, details: bool
    ) -> tuple[Floats, Floats]:
        solver, observations = self.solver, self.observations
        totals = np.zeros((self.dataset.subjects, batch.groups, WIDTH))
        shape = len(observe.DETAILS), len(observations.rows.time), batch.groups, WIDTH
        detail = np.empty(shape) if details else _NO_DETAILS
        memory = np.empty((observe.work_cells(solver.program, batch.slots.shape[2]), WIDTH))
        observe.observe(
            solver.program, observations.times, observations.measurements, solver.subject, segments,
            batch.slots, curves, memory, totals, detail,
        )  # fmt: skip
        return batch.from_lanes(totals), batch.from_lanes(detail) if details else detail

"""Each subject's log likelihood, with the splines integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.numerics.lanes import WIDTH
from odecomp.smoothing.evidence import Evidence
from odecomp.smoothing.exact import Batch, ExactCurves, Resolution, Values, aligned_cells
from odecomp.smoothing.kernels import integrate, observe
from odecomp.smoothing.mesh import Splines, penalty_blocks

_NOTHING = np.empty((0, 0, 0, WIDTH))
#: Cells of curves that one call fills, few enough to stay in the processor's cache.
_CHUNK_CELLS = 12_000
_INNER_STEPS = 40
_WIDEST_RATIO = 1e10


def adhesion_name(state: str) -> str:
    return f"adhesion({state})"


@dataclass(frozen=True)
class Slack:
    """Room for the curves to depart from the ODE."""

    splines: Splines
    mesh: integrate.Mesh
    #: The splines are added to the exact curves. Otherwise, as in the papers, they are the curves.
    about_exact: bool
    #: For each state, an adhesion that the data cannot tell from exact. None: use values as given.
    tightest: Floats | None
    #: Inner steps. One is exact for a linear Gaussian model.
    steps: int = _INNER_STEPS
    #: For each state, the level beyond which its slack is relative to the curve. Empty: none.
    levels: tuple[float, ...] = ()

    def within_reach(self, gamma: Floats) -> Floats:
        """Adhesions, as (state, batch), that mean the same but leave the factors their digits."""
        if self.tightest is None:
            return gamma
        relative = gamma / self.tightest[:, None]
        if self.about_exact:
            relative = np.minimum(relative, 100.0)
        else:  # here the ratios decide which equation bears the splines' error, so they are kept
            given = np.where(relative < np.inf, relative, 1.0).max(axis=0)
            relative = np.minimum(relative, 10 * np.maximum(given, 1))
            relative /= np.maximum(relative.min(axis=0) / 1e6, 1)
        return np.minimum(relative, _WIDEST_RATIO * relative.min(axis=0)) * self.tightest[:, None]


@dataclass
class Evaluation:
    """The batch is each array's last axis, except in `curves`, which is in lanes."""

    log_likelihood: Floats
    curves: Floats
    #: (`observe.DETAILS`, row, batch), if asked for.
    details: Floats | None = None
    #: With slack: (`integrate.TOTALS`, subject, batch), the weighted ODE residuals as
    #: (node * state, batch) if details were asked for, and the spline coefficients.
    totals: Floats | None = None
    residuals: Floats | None = None
    c: Floats | None = None


@dataclass(frozen=True)
class Marginal:
    exact: ExactCurves
    evidence: Evidence
    resolution: Resolution = field(default_factory=Resolution)
    slack: Slack | None = None

    @cached_property
    def first_row(self) -> Ints:
        """Subject i has the rows first_row[i]:first_row[i + 1]."""
        return self.evidence.moments.first[self.first_segment]

    @cached_property
    def first_segment(self) -> Ints:
        return np.searchsorted(self.exact.subject, np.arange(self.exact.dataset.subjects + 1))

    @cached_property
    def cells(self) -> int:
        """What one group of lanes fills, as a measure of memory and of work."""
        moments = len(self.evidence.rows.time) + (
            3 * len(self.slack.mesh.nodes.time) if self.slack else 0
        )
        return max(moments * self.exact.program.states, 1) * (
            WIDTH if self.exact.timeline.moves else 1
        )

    def log_likelihood(self, values: Values, size: int) -> Floats:
        """As (subject, batch), and -inf where a curve or density is undefined."""
        return np.concatenate([part.log_likelihood for part in self._parts(values, size)], axis=1)

    def details(self, values: Values) -> Floats:
        """For a batch of one: (`observe.DETAILS`, row)."""
        details = self.evaluate(values, 1, details=True).details
        assert details is not None
        return details[..., 0]

    def totals(self, values: Values, size: int) -> Floats:
        """With slack: `integrate.TOTALS` summed over subjects, as (total, batch)."""
        parts = (part.totals for part in self._parts(values, size))
        return np.hstack([totals.sum(axis=1) for totals in parts if totals is not None])

    def _parts(self, values: Values, size: int) -> Iterator[Evaluation]:
        chunk = WIDTH * max(_CHUNK_CELLS // self.cells, 1)
        if size <= 2 * chunk:
            yield self.evaluate(values, size)
            return
        for at in range(0, size, chunk):
            yield self.evaluate(columns(values, slice(at, at + chunk)), min(chunk, size - at))

    def evaluate(
        self,
        values: Values,
        size: int,
        details: bool = False,
        subjects: Ints | None = None,
        start: Floats | None = None,
        rng: np.random.Generator | None = None,
    ) -> Evaluation:
        """Results for other `subjects` than those listed are rubbish.

        With slack, `start` is a guess at `c`, and an `rng` makes the curves posterior draws.
        """
        exact, batch = self.exact, self.exact.batch(values, size)
        segments = exact.segments
        if subjects is not None and len(subjects) < exact.dataset.subjects:
            segments = np.flatnonzero(np.isin(exact.subject, subjects))
        frozen = self.slack is not None and not self.slack.about_exact
        curves = exact.read(batch, self.evidence.moments, self.resolution, segments, frozen)
        result = Evaluation(curves, curves)
        if self.slack:
            # The residuals are those of the last step's start, which must then be the optimum.
            slack = replace(self.slack, steps=max(self.slack.steps, 3)) if details else self.slack
            self._integrate(slack, batch, values, segments, start, rng, result)
        if details or not self.slack:
            self._observe(batch, segments, details, result)
        if result.totals is not None and result.residuals is not None:
            result.log_likelihood = result.totals[integrate.MARGINAL]
            result.residuals = (
                batch.from_lanes(result.residuals.swapaxes(0, 1)) if details else None
            )
        result.log_likelihood[~(result.log_likelihood < np.inf)] = -np.inf
        return result

    def _observe(self, batch: Batch, segments: Ints, details: bool, result: Evaluation) -> None:
        exact, evidence = self.exact, self.evidence
        totals = np.zeros((exact.dataset.subjects, batch.groups, WIDTH))
        shape = len(observe.DETAILS), len(evidence.rows.time), batch.groups, WIDTH
        detail = np.empty(shape) if details else _NOTHING
        cells = observe.work_cells(
            exact.program, batch.slots.shape[2], len(exact.model.observations)
        )
        observe.observe(
            exact.program, evidence.moments, evidence.measurements, exact.subject, segments,
            batch.slots, result.curves, np.empty((cells, WIDTH)), totals, detail,
        )  # fmt: skip
        result.log_likelihood = batch.from_lanes(totals)
        result.details = batch.from_lanes(detail) if details else None

    def _integrate(
        self,
        slack: Slack,
        batch: Batch,
        values: Values,
        segments: Ints,
        start: Floats | None,
        rng: np.random.Generator | None,
        result: Evaluation,
    ) -> None:
        exact, mesh, d = self.exact, slack.mesh, self.exact.program.states
        gamma: Floats = np.empty((d, batch.size))
        for k, state in enumerate(exact.model.states):
            gamma[k] = values.get(adhesion_name(state), np.inf)
        gamma = slack.within_reach(gamma)
        c = np.zeros((batch.groups, mesh.first[-1], WIDTH))
        if start is not None:
            c[:] = batch.to_lanes(start).swapaxes(0, 1)
        nodes = exact.read(batch, mesh.nodes, self.resolution, segments, not slack.about_exact)
        residuals = np.empty((batch.groups, len(mesh.nodes.time) * d, WIDTH))
        noise = (
            rng.standard_normal(size=c.shape, out=np.empty_like(c))
            if rng
            else np.empty((0, 0, WIDTH))
        )
        totals = np.zeros((len(integrate.TOTALS), exact.dataset.subjects, batch.groups, WIDTH))
        largest = np.diff(mesh.first).max()
        cells = integrate.work_cells(
            exact.program, batch.slots.shape[2], largest, slack.splines.order
        )
        integrate.integrate(
            exact.program, penalty_blocks(d, exact.kernel.entries), mesh, self.evidence.moments,
            self.evidence.measurements, exact.subject, segments, batch.slots,
            np.ascontiguousarray(batch.to_lanes(gamma).swapaxes(0, 1)),
            np.array(slack.levels or [np.inf] * d), slack.about_exact,
            slack.steps, integrate.Curves(nodes, result.curves, c, residuals, noise),
            aligned_cells(cells), totals,
        )  # fmt: skip
        result.totals, result.residuals = batch.from_lanes(totals), residuals
        result.c = batch.from_lanes(c.swapaxes(0, 1))


def columns(values: Values, which: slice | Ints) -> dict[str, Floats]:
    """Some of a batch's parameter sets."""
    return {
        name: value[..., which] if getattr(value, "ndim", 0) and value.shape[-1] > 1 else value
        for name, value in values.items()
    }

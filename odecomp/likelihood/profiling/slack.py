"""Room for the curves to depart from the ODE, and the likelihood with that integrated out."""

from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.likelihood.observations import Observations
from odecomp.likelihood.profiling import marginalise
from odecomp.likelihood.profiling.mesh import Splines, penalty_blocks
from odecomp.numerics.lanes import WIDTH
from odecomp.parameters import adhesion_name
from odecomp.solver.batch import Batch, Values, aligned_cells
from odecomp.solver.solver import RadauSolver

_INNER_STEPS = 40
_WIDEST_RATIO = 1e10
#: The multiplications that go into a row of the band, beside factorising it.
_ROW_WORK = 150
_NO_NOISE = np.empty((0, 0, WIDTH))


@dataclass(frozen=True)
class Profile:
    """The best splines for each parameter set. The batch is each array's last axis."""

    #: (`marginalise.TOTALS`, subject, batch).
    totals: Floats
    batch: Batch
    #: In lanes: the weighted residuals of the ODE, and the splines' coefficients.
    lane_residuals: Floats
    lane_coefficients: Floats
    #: About the multiplications that it took.
    work: float

    @property
    def residuals(self) -> Floats:
        """As (node * state, batch). They belong to the start of the last inner step."""
        return self.batch.from_lanes(self.lane_residuals.swapaxes(0, 1))

    @property
    def coefficients(self) -> Floats:
        return self.batch.from_lanes(self.lane_coefficients.swapaxes(0, 1))


@dataclass(frozen=True)
class Slack:
    splines: Splines
    mesh: marginalise.Mesh
    #: The splines are added to the ODE's solution. If not, as in the papers, they are the curves.
    about_solution: bool
    #: For each state, an adhesion that the data cannot tell from exact. None: use values as given.
    tightest: Floats | None
    #: Inner steps. One is exact for a linear Gaussian model.
    steps: int = _INNER_STEPS
    #: For each state, the level beyond which its slack is relative to the curve. Empty: none.
    levels: tuple[float, ...] = ()
    #: Twice the nats left to gain at which the inner steps end.
    tolerance: float = 1e-9

    def settled(self) -> "Slack":
        """For derivatives. The residuals are those of the last step's start, which must then be
        the optimum."""
        return replace(self, steps=max(self.steps, 3), tolerance=min(self.tolerance, 1e-7))

    def within_reach(self, gamma: Floats) -> Floats:
        """Adhesions, as (state, batch), that mean the same but leave the factors their digits."""
        if self.tightest is None:
            return gamma
        relative = gamma / self.tightest[:, None]
        if self.about_solution:
            relative = np.minimum(relative, 100.0)
        else:  # here the ratios decide which equation bears the splines' error, so they are kept
            given = np.where(relative < np.inf, relative, 1.0).max(axis=0)
            relative = np.minimum(relative, 10 * np.maximum(given, 1))
            relative /= np.maximum(relative.min(axis=0) / 1e6, 1)
        return np.minimum(relative, _WIDEST_RATIO * relative.min(axis=0)) * self.tightest[:, None]

    def profile(
        self,
        solver: RadauSolver,
        observations: Observations,
        batch: Batch,
        values: Values,
        segments: Ints,
        at_nodes: Floats,
        at_rows: Floats,
        start: Floats | None,
        rng: np.random.Generator | None,
    ) -> Profile:
        """The baseline is `at_nodes` and `at_rows`, and the latter becomes the best curve.

        `start` is a guess at the coefficients, and an `rng` makes them posterior draws.
        """
        mesh, program, d = self.mesh, solver.program, solver.program.states
        gamma: Floats = np.empty((d, batch.size))
        for k, state in enumerate(solver.model.states):
            gamma[k] = values.get(adhesion_name(state), np.inf)
        gamma = np.ascontiguousarray(batch.to_lanes(self.within_reach(gamma)).swapaxes(0, 1))
        c = np.zeros((batch.groups, mesh.first[-1], WIDTH))
        if start is not None:
            c[:] = batch.to_lanes(start).swapaxes(0, 1)
        residuals = np.empty((batch.groups, len(mesh.nodes.time) * d, WIDTH))
        noise = rng.standard_normal(size=c.shape, out=np.empty_like(c)) if rng else _NO_NOISE
        totals = np.zeros((len(marginalise.TOTALS), solver.dataset.subjects, batch.groups, WIDTH))
        cells = marginalise.work_cells(
            program, batch.slots.shape[2], np.diff(mesh.first).max(), self.splines.order
        )
        rows = marginalise.marginalise(
            program, penalty_blocks(d, solver.kernel.entries), mesh, observations.times,
            observations.measurements, solver.subject, segments, batch.slots, gamma,
            np.array(self.levels or [np.inf] * d), self.about_solution, self.steps, self.tolerance,
            marginalise.Curves(at_nodes, at_rows, c, residuals, noise), aligned_cells(cells),
            totals,
        )  # fmt: skip
        work = rows * ((self.splines.order * d) ** 2 + solver.kernel.operations / d + _ROW_WORK)
        return Profile(batch.from_lanes(totals), batch, residuals, c, work)

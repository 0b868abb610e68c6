"""What slack would add to the covariance of the predictions, without building the slack.

Slack of adhesion γ in equation j adds K_j / γ. For any pulls g on the rows,
    g' K_j g = ∫ λ_j(t)² s_j(t)² dt,   where   -λ' = A'λ + Σ_i H_i' g_i δ(t - t_i).
Here A is the Jacobian along the exact curve, H_i the slope of row i's location by the states, and
s_j the size of slack that is relative to the curve. One backward pass serves every equation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from odecomp.arrays import Floats
from odecomp.likelihood.backward import backward, work_cells
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.loosening import ROUGH, chosen_knots, row_times
from odecomp.likelihood.profiling.mesh import tied_splines
from odecomp.numerics.collocation import radau_rule, radau_scheme
from odecomp.numerics.lanes import WIDTH
from odecomp.solver.batch import Values, aligned_cells
from odecomp.solver.program import OutputTimes

#: Of order 5, which on the solver's rough knots keeps an oscillation for some tens of periods.
_DEGREE = 3
#: A segment's further rows share knots, which only blurs what is finer than this.
_MOST_KNOTS = 200


class Path(NamedTuple):
    """The exact curves, as (time, state), at each interval's nodes and at the rows."""

    nodes: OutputTimes
    at_nodes: Floats
    at_rows: Floats
    widths: Floats
    #: (node, state): the quadrature's weight, times s².
    weights: Floats


@dataclass(frozen=True)
class Adjoint:
    likelihood: Likelihood
    slots: Floats
    path: Path
    #: `Slack.levels`.
    levels: tuple[float, ...]

    @staticmethod
    def along(
        likelihood: Likelihood, values: Values, at_rows: Floats, levels: tuple[float, ...] = ()
    ) -> "Adjoint":
        """For a batch of one, whose states `at_rows` are known."""
        solver, dataset = likelihood.solver, likelihood.dataset
        wanted = row_times(likelihood.observations, _MOST_KNOTS)
        wanted = np.concatenate([wanted, chosen_knots(solver, values, ROUGH)])
        points = tied_splines(dataset, wanted, _DEGREE + 1).points
        same = np.diff(points.real) == 0
        left, widths = points[:-1][same], np.diff(points.imag)[same]
        # Backwards, the last node is the left end. It stays a hair after any dose there.
        within, weights = (part[::-1] for part in radau_rule(_DEGREE))
        time = (left.imag[:, None] + widths[:, None] * np.maximum(1 - within, 1e-7)).ravel()
        segment = left.real.astype(np.int64).repeat(_DEGREE)
        nodes = OutputTimes(
            np.searchsorted(segment, np.arange(len(solver.segments) + 1)),
            time,
            np.zeros(len(time), np.int64),
            np.ascontiguousarray(dataset.pieces.at(segment, time)),
        )
        batch = solver.batch(values, 1)
        at_nodes = solver.solve(batch, nodes, ROUGH).curves[0, :, :, 0].copy()
        sizes = np.fmax(np.square(at_nodes / (levels or np.inf)), 1)
        weights = sizes * np.outer(widths, weights).reshape(-1, 1)
        path = Path(nodes, at_nodes, np.ascontiguousarray(at_rows), widths, weights)
        return Adjoint(likelihood, batch.slots, path, levels)

    def energies(self, pulls: Floats) -> Floats:
        """g' K g as (subject, equation, column), for pulls with a multiple of WIDTH columns."""
        solver, observations = self.likelihood.solver, self.likelihood.observations
        program, groups = solver.program, pulls.shape[1] // WIDTH
        transposed = tuple((k, j) for j, k in solver.kernel.entries)
        scheme = radau_scheme(program.states, transposed, _DEGREE)
        totals = np.zeros((solver.dataset.subjects, program.states, groups, WIDTH))
        backward(
            program, scheme, self.path, observations.times, observations.measurements.observation,
            solver.subject, self.slots, np.ascontiguousarray(pulls).reshape(-1, groups, WIDTH),
            aligned_cells(work_cells(program, scheme, self.slots.shape[2], groups)), totals,
        )  # fmt: skip
        return totals.reshape(*totals.shape[:2], -1)

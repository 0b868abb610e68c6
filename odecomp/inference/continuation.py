"""Getting near the optimum by raising the adhesion in steps.

At a low adhesion the splines follow the data and the parameters need only match their slopes,
which has none of the local optima of matching a whole oscillating solution.
"""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.newton import minimize
from odecomp.inference.derivatives import expand, stencil, step_for
from odecomp.inference.objective import Objective, Quadratic
from odecomp.inference.scales import Scales
from odecomp.smoothing.marginal import Marginal, adhesion_name
from odecomp.smoothing.mesh import keys
from odecomp.smoothing.numerics import kinks, row_times, tied_slack

_MOST_INTERVALS = 400
_MOST_STATES = 12
_FIRST_LEVELS = 5


def tighten(objective: Objective, scales: Scales, starts: Floats) -> Floats:
    """Better starts, from minimising data misfit + penalty over splines and parameters."""
    marginal, space = objective.marginal, objective.space
    exact, segments = marginal.exact, marginal.exact.dataset.segments
    states, span = exact.model.states, (segments.end - segments.start).mean()
    fixed_doses = not (exact.timeline.moves or exact.dataset.doses.steady.any())
    if not (fixed_doses and span and len(starts)) or len(states) > _MOST_STATES:
        return starts[:0]
    rows = row_times(marginal.evidence, _MOST_INTERVALS // len(exact.segments) + 8)
    shares = np.linspace(0, 1, 40 // len(exact.segments) + 4)
    even = segments.start[:, None] + (segments.end - segments.start)[:, None] * shares
    jumps = kinks(exact, objective.values_at(starts[0]))
    wanted = np.concatenate([jumps, rows, keys(exact.segments[:, None], even).ravel()])
    loose = tied_slack(marginal, wanted, 3, None)
    assert loose.slack is not None

    # The splines then average the data over a time of `reach`, with noise at its rough size.
    count = len(marginal.evidence.rows.time) / len(exact.segments)
    noise = 0.3 * np.array([scales.size[state] for state in states])
    splines = np.zeros((loose.slack.mesh.first[-1], len(starts)))
    points, gap = starts, span * len(exact.segments) / len(rows)
    for reach in np.geomspace(gap / 2, max(span / 6, gap), _FIRST_LEVELS):
        gamma = reach**2 * count / span / noise**2
        slack = replace(loose.slack, about_exact=False, steps=12)
        named = dict(zip(map(adhesion_name, states), gamma, strict=True))
        fixed = replace(objective, space=replace(space, fixed={**space.fixed, **named}))
        level = _Level(fixed, replace(loose, slack=slack), splines)
        points = minimize(level, points, tolerance=0.03, iterations=12, longest_step=2.0).point
    return points[np.isfinite(space.evaluate(points)[1])]


class _Level:
    """The profile at one adhesion. Each start's splines are kept from call to call."""

    def __init__(self, objective: Objective, marginal: Marginal, splines: Floats) -> None:
        self.objective, self.marginal, self.splines = objective, marginal, splines
        self.best = np.full(splines.shape[1], np.inf)

    def __call__(self, points: Floats, which: Ints) -> Quadratic:
        space = self.objective.space
        free, offsets = ~space.having("noise"), step_for(self.marginal) * stencil(space.size)
        values, _ = space.evaluate((points[:, None] + offsets * free).reshape(-1, space.size))
        start = np.repeat(self.splines[:, which], len(offsets), axis=1)
        found = expand(self.marginal, values, len(points), space.size, start=start)
        prior, pull, bend = self.objective.prior(points)
        value = found.value[0] + prior
        better = value < self.best[which]
        assert found.evaluation.c is not None
        self.best[which[better]] = value[better]
        self.splines[:, which[better]] = found.evaluation.c[:, :: len(offsets)][:, better]
        curvature = found.information[0] + (bend + ~free)[:, None] * np.eye(space.size)
        return value, (found.gradient[0] + pull) * free, curvature

"""The fitted curves with their bands and the data."""

from typing import Any

import numpy as np
import sympy
from matplotlib.axes import Axes

from odecomp.arrays import Floats
from odecomp.data import Dataset, Observed, select, take
from odecomp.data.sorting import pair
from odecomp.inference.outcome import Outcome
from odecomp.language.model import Model, Observation
from odecomp.results import designs, scenarios
from odecomp.results.plots import sheet as marks
from odecomp.results.plots.sheet import COLOURS, GREY, INK, Sheet, View
from odecomp.results.prediction import bands, generator, position, quantities
from odecomp.results.residuals import thinned
from odecomp.results.tables import spread_of

MOST_DOTS = 20_000

_POINTS = 150
_MOST_MARKED = 400
_DRAWS = 1000


def curves(outcome: Outcome, view: View) -> Sheet:
    """A typical or new subject is shown over everybody's data."""
    model, data, rng = outcome.model, outcome.dataset, generator(outcome)
    subject = "typical" if view.subject is None else view.subject
    imagined = subject in ("typical", "new")
    if imagined and data.subjects > 1:
        design = _dense(model, designs.typical_subject(model, data), data.segments.end.max())
        scenario = (
            scenarios.typical(outcome, design)
            if subject == "typical"
            else scenarios.new(outcome, design, rng, _DRAWS)
        )
        title, colour = f"A {subject} subject, over the data of all", GREY
    else:
        who = np.array([0 if imagined else position(data, subject)])
        data = select(data, who)
        design, scenario = _dense(model, data), scenarios.fitted(outcome, who, _DRAWS)
        title, colour = f"Subject {data.ids[0]}" if data.ids else "Fitted curves", INK
    titled = _titled(outcome, design)
    titles, page = view.paged(list(titled))
    found = bands(outcome, design, scenario, view.level, False, rng, dict(map(titled.get, titles)))
    sheet, rows = Sheet(), thinned(data, MOST_DOTS).observed
    panels = sheet.panels(titles, marks.time_label(data))
    for axes, (name, what) in zip(panels, map(titled.get, titles), strict=True):
        _panel(axes, model, design, found[name], what, rows, colour)
    return sheet.entitled(f"{title}, with {100 * view.level:g}% bands{page}")


def subjects(outcome: Outcome, view: View) -> Sheet:
    model, data, count = outcome.model, outcome.dataset, len(outcome.model.observations)
    listed, page = view.paged(range(data.subjects), max(marks.PER_PAGE // count, 1))
    who = np.array(listed)
    design = _dense(model, select(data, who))
    wanted: dict[str, Any] = {observation.name: observation for observation in model.observations}
    scenario = scenarios.fitted(outcome, who, _DRAWS)
    found = bands(outcome, design, scenario, view.level, False, generator(outcome), wanted)
    sheet, owner = Sheet(), design.segments.subject[design.requested.segment]
    titles = [f"subject {label}: {name}" for label in design.ids or () for name in wanted]
    panels = iter(sheet.panels(titles, marks.time_label(data), count if 1 < count <= 4 else 0))
    for i in range(len(who)):
        one = select(design, [i])
        rows = thinned(one, MOST_DOTS).observed
        for name, observation in wanted.items():
            _panel(next(panels), model, one, found[name][:, owner == i], observation, rows, INK)
    return sheet.entitled(f"Subjects, with {100 * view.level:g}% bands{page}")


def functions(outcome: Outcome, view: View) -> Sheet:
    names, page = view.paged(list(outcome.functions))
    spread, sheet = spread_of(outcome), Sheet()
    measured = np.unique(thinned(outcome.dataset, _MOST_MARKED).observed.time)
    panels = sheet.panels([f"{name}(t)" for name in names], marks.time_label(outcome.dataset))
    for axes, name in zip(panels, names, strict=True):
        basis = outcome.numerics.bases[name]
        time = np.linspace(basis.start, basis.end, 2 * _POINTS)
        band = spread.describe(basis.at(time) @ outcome.functions[name], view.level)
        _band(axes, time, np.array([band.estimate, band.lower, band.upper]), COLOURS[0])
        axes.vlines(measured, 0, 0.025, GREY, linewidth=0.6, transform=axes.get_xaxis_transform())
    return sheet.entitled(f"Unknown functions, with {100 * view.level:g}% bands{page}")


def _titled(outcome: Outcome, design: Dataset) -> Any:
    """Names and quantities by title. An observation stands in for the quantity that it measures."""
    found, titled = quantities(outcome, design), {}
    for observation in outcome.model.observations:
        logged, location = observation.distribution.logarithmic, observation.location
        middle = sympy.exp(location) if logged else location
        same = [name for name, what in found.items() if what == middle]
        title = observation.name + "".join(f" ({name})" for name in same[:1])
        titled[title] = observation.name, observation
        found = {n: what for n, what in found.items() if n not in (*same, observation.name)}
    return titled | {name: (name, what) for name, what in found.items()}


def _dense(model: Model, dataset: Dataset, until: float = -np.inf) -> Dataset:
    """An even grid in each segment, with the times of its rows and both sides of its doses."""
    segments, moments = dataset.segments, []
    goes_on = np.diff(designs.clock_runs(dataset), append=-1) == 0
    ends = np.where(goes_on, np.roll(segments.start, -1), segments.end)
    if len(ends) == 1:
        ends = np.maximum(ends, until)
    for i, (start, end) in enumerate(zip(segments.start, ends, strict=True)):
        doses, rows = (r.time[r.segment == i] for r in (dataset.doses, dataset.observed))
        count = min(_POINTS + 2 * len(rows) + 12 * len(doses), 10 * _POINTS)
        # Most curves move fastest just after their start.
        shares = np.append(np.linspace(0, 1, count), np.geomspace(1e-3, 0.1, 30))
        marked = [x for x in (rows, doses, doses - 1e-9 * (end - start)) if len(x) <= _MOST_MARKED]
        time = np.concatenate([start + (end - start) * shares, *marked])
        moments.append(pair(np.array(i), np.unique(time[(time >= start) & (time <= end)])))
    keys = np.concatenate(moments)
    return designs.at_moments(model, dataset, keys.real.astype(np.int64), keys.imag.copy())


def _panel(
    axes: Axes, model: Model, design: Dataset, band: Floats, what: Any, rows: Observed, colour: str
) -> None:
    """One subject's curve, in a colour for each time that its clock starts."""
    time, run = design.requested.time, designs.clock_runs(design)[design.requested.segment]
    if isinstance(what, Observation):
        marks.name_unit(axes.yaxis, design, what.name)
        rows = take(rows, rows.observation == model.observations.index(what))
        if run[-1] > 0 and colour == INK:
            for number in range(run[-1] + 1):
                own = designs.clock_runs(design)[rows.segment] == number
                marks.measurements(axes, take(rows, own), COLOURS[number % len(COLOURS)])
        else:
            marks.measurements(axes, rows, colour)
    for number in range(run[-1] + 1):
        _band(axes, time[run == number], band[:, run == number], COLOURS[number % len(COLOURS)])
    if isinstance(what, Observation) and what.distribution.logarithmic:
        near = band[:, band[0] > rows.value.min(initial=np.inf) / 3] if len(rows.time) else band
        marks.make_log(
            axes, "y", np.concatenate([rows.value, near[0], near[2].clip(0, 3 * near[0])])
        )


def _band(axes: Axes, time: Floats, band: Floats, colour: str) -> None:
    axes.plot(time, band[0], color=colour, linewidth=1.4)
    # A band that runs off to infinity must not flatten the curve, so it is cut at the panel's edge.
    low, high = axes.get_ylim()
    reach = 3 * max(high - low, abs(high), abs(low))
    lower, upper = band[1:].clip(low - reach, high + reach)
    marks.shade(axes, time, lower, upper, colour, 0.22)
    if np.isinf(band[1:]).any():
        marks.remark(axes, "not identified")

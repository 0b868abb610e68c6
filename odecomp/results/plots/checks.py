"""Plots that test the fit: residuals, a predictive check and the ODE's residuals."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from odecomp.arrays import Floats
from odecomp.data import Observed, take
from odecomp.inference.outcome import Outcome
from odecomp.results import residuals as measured
from odecomp.results.intervals import Draws
from odecomp.results.misfit import misfit_of
from odecomp.results.plots import sheet as marks
from odecomp.results.plots.fits import MOST_DOTS
from odecomp.results.plots.sheet import BLUE, GREY, INK, ORANGE, RED, Sheet, View

_PERCENTILES = {5: BLUE, 50: ORANGE, 95: BLUE}
#: With fewer subjects than this, percentiles say less than the measurements themselves.
_FEWEST_SUBJECTS = 5
_MOST_SUBJECTS = 1000
_REPLICATES = 200


def residuals(outcome: Outcome, view: View) -> Sheet:
    shown, page = view.paged(list(enumerate(outcome.model.observations)), 4)
    dataset = measured.thinned(outcome.dataset, MOST_DOTS)
    rows, (fitted, residual) = dataset.observed, measured.residuals(outcome, dataset)
    sheet, time = Sheet(), marks.time_label(dataset)
    panels = sheet.panels([o.name for _, o in shown for _ in range(3)], time, across=3)
    for at, (i, observation) in enumerate(shown):
        own = (rows.observation == i) & np.isfinite(residual)
        by_time, by_value, by_rank = panels[3 * at : 3 * at + 3]
        _scatter(by_time, rows.time[own], residual[own])
        _scatter(by_value, fitted[own], residual[own])
        if observation.distribution.logarithmic:
            marks.make_log(by_value, "x", fitted[own])
        expected = ndtri((np.arange(own.sum()) + 0.5) / own.sum())
        by_rank.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        marks.dots(by_rank, expected, np.sort(residual[own]))
        marks.name_axis(by_time.yaxis, "residual / noise sd")
    for axes, label in zip(panels[-3:], (time, "fitted value", "normal quantile"), strict=True):
        marks.name_axis(axes.xaxis, label)
    return sheet.entitled(f"Residuals, with their means in bins{page}")


def _scatter(axes: Axes, x: Floats, residual: Floats) -> None:
    axes.axhline(0, color=GREY, linewidth=0.8)
    marks.dots(axes, x, residual)
    if len(x) >= 20:
        bins = measured.time_bins(x, min(len(x) // 8, 15))
        means = (measured.bin_means(bins, y) for y in (x, residual))
        axes.plot(*means, color=RED, linewidth=1.4)


def predictive(outcome: Outcome, view: View) -> Sheet:
    shown, page = view.paged(list(enumerate(outcome.model.observations)))
    dataset, _ = measured.some_subjects(outcome.dataset, _MOST_SUBJECTS)
    many = dataset.subjects >= _FEWEST_SUBJECTS
    dataset = measured.thinned(dataset, MOST_DOTS if many else 2000)
    made = measured.replicates(outcome, dataset, _REPLICATES if many else 10 * _REPLICATES)
    sheet = Sheet()
    panels = sheet.panels([o.name for _, o in shown], marks.time_label(dataset))
    for axes, (i, observation) in zip(panels, shown, strict=True):
        marks.name_unit(axes.yaxis, dataset, observation.name)
        own = dataset.observed.observation == i
        if not own.any():
            continue
        rows = take(dataset.observed, own)
        marks.measurements(axes, rows, GREY if many else INK)
        drawn = (
            _percentiles(axes, rows, made[own], view.level)
            if many
            else _ranges(axes, rows, made[own])
        )
        if observation.distribution.logarithmic:
            marks.make_log(axes, "y", np.append(rows.value, drawn.clip(rows.value.min() / 3)))
    title = (
        f"The data's 5th, 50th and 95th percentiles, with {100 * view.level:g}% simulated bands"
        if many
        else "The measurements, and where 50% and 90% of simulated ones lie"
    )
    return sheet.entitled(title + page)


def _percentiles(axes: Axes, rows: Observed, made: Floats, level: float) -> Floats:
    """Simulated values are censored as the measurements were, at the commonest limit."""
    for flag, cut in ((1, np.maximum), (-1, np.minimum)):
        if (rows.censored == flag).any():
            limits, counts = np.unique(rows.value[rows.censored == flag], return_counts=True)
            made = cut(made, limits[counts.argmax()])
    bins = measured.time_bins(rows.time, int(np.clip(len(rows.time) // 11, 2, 12)))
    members = [bins == number for number in range(bins.max() + 1)]
    time = np.array([np.median(rows.time[own]) for own in members])
    both = np.column_stack([rows.value, made])
    found = np.stack([np.percentile(both[own], list(_PERCENTILES), axis=0) for own in members], 1)
    band = Draws().describe(found[..., 1:], level)
    for i, (percentile, colour) in enumerate(_PERCENTILES.items()):
        marks.shade(axes, time, band.lower[i], band.upper[i], colour, 0.3)
        axes.plot(time, found[i, :, 0], "-" if percentile == 50 else "--", color=INK, linewidth=1.2)
    return np.array([band.lower, band.upper])


def _ranges(axes: Axes, rows: Observed, made: Floats) -> Floats:
    segments = np.unique(rows.segment)
    alpha = 0.2 / np.sqrt(len(segments))
    for level in (0.5, 0.9):
        band = Draws().describe(made, level)
        for segment in segments:
            own = rows.segment == segment
            marks.shade(axes, rows.time[own], band.lower[own], band.upper[own], BLUE, alpha)
    return np.array([band.lower, band.upper])


def ode_residuals(outcome: Outcome, view: View) -> Sheet:
    states, page = view.paged(outcome.model.states)
    misfit, sheet = misfit_of(outcome, list(states)), Sheet()
    # After a fit with slack the exact curves are no optimum, and a gain over them means nothing.
    titles = [
        f"{state}′" + f": loosening gains {gain:.1f} nats" * (not outcome.numerics.tightest)
        for state, gain in zip(states, misfit.gain, strict=True)
    ]
    for axes, residual, chance in zip(
        sheet.panels(titles, marks.time_label(outcome.dataset)),
        misfit.residual,
        misfit.chance,
        strict=True,
    ):
        axes.axhline(0, color=GREY, linewidth=0.8)
        marks.shade(axes, misfit.time, -2.5 * chance, 2.5 * chance, GREY, 0.3)
        axes.plot(misfit.time, residual, color=RED, linewidth=1.4)
    return sheet.entitled(
        f"ODE residuals x′ − f(x), and the range that noise alone would give{page}"
    )

"""The profile likelihoods of a point estimate."""

from odecomp.inference.outcome import Outcome
from odecomp.inference.profiles.traces import fall_at, traces
from odecomp.results.plots import sheet as marks
from odecomp.results.plots.sheet import BLUE, GREY, INK, Sheet, View
from odecomp.results.profiles import profiled_names


def profiles(outcome: Outcome, view: View) -> Sheet:
    (names, page), sheet = view.paged(profiled_names(outcome)), Sheet()
    fall = fall_at(outcome, view.level)
    for axes, (value, logs) in zip(
        sheet.panels(names, "value"), traces(outcome, names), strict=True
    ):
        axes.plot(value, logs - logs.max(), color=BLUE)
        marks.dots(axes, value, logs - logs.max(), INK)
        axes.axhline(-fall, color=GREY, linestyle="--", linewidth=1)
        axes.set_ylim(-2.5 * fall, fall / 5)
        if 0 < 20 * value[0] < value[-1]:
            marks.make_log(axes, "x", value)
    title = f"Profile log likelihoods, less their maximum, with the {100 * view.level:g}% cut-off"
    return sheet.entitled(title + page)

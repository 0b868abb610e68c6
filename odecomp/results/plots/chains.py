"""The parameters' draws: traces and pairs."""

from itertools import combinations_with_replacement

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.outcome import Outcome
from odecomp.parameters import adhesion_name
from odecomp.results.plots import sheet as marks
from odecomp.results.plots.sheet import BLUE, COLOURS, Sheet, View
from odecomp.results.prediction import generator
from odecomp.results.scenarios import population_draws
from odecomp.results.tables import column_count, fixed_names, spread_of

_MOST_STEPS, _MOST_CHAINS, _MOST_DOTS = 500, 8, 1500
_PAIRED = 7


def traces(outcome: Outcome, view: View) -> Sheet:
    fixed, sheet = fixed_names(outcome), Sheet()
    names, page = view.paged([name for name in outcome.values if name not in fixed])
    length = column_count(outcome) // outcome.chains
    steps = np.arange(0, length, -(-length // _MOST_STEPS))
    for axes, name in zip(sheet.panels(names, "draw"), names, strict=True):
        chains = outcome.values[name].reshape(outcome.chains, -1)[:_MOST_CHAINS, steps]
        for i, chain in enumerate(chains):
            axes.plot(steps, chain, color=COLOURS[i % len(COLOURS)], linewidth=0.5, alpha=0.7)
        if _spans_decades(chains):
            marks.make_log(axes, "y", chains)
    return sheet.entitled(f"Traces, in a colour for each chain{page}")


def _spans_decades(x: Floats) -> bool:
    return bool(0 < 100 * x.min() < x.max() and x.max() > 5 * np.median(x))


def paired_names(outcome: Outcome) -> list[str]:
    adhesions, spread = set(map(adhesion_name, outcome.model.states)), spread_of(outcome)
    return [
        name
        for name, x in outcome.values.items()
        if name not in adhesions and 0 < spread.describe(x, 0.5).sd < np.inf
    ]


def pairs(outcome: Outcome, view: View) -> Sheet:
    """Each page after the first sets one group of parameters against itself or another."""
    names, sheet = paired_names(outcome), Sheet()
    groups = [names[at : at + _PAIRED] for at in range(0, len(names), _PAIRED)]
    ((across, down),), page = view.paged(list(combinations_with_replacement(groups, 2)), 1)
    count = min(_MOST_DOTS, column_count(outcome)) if outcome.chains else _MOST_DOTS
    draws = population_draws(outcome, count, generator(outcome))
    places = sheet.grid(len(down), len(across), min(7.2 / len(across), 2.2), tight=True)
    for i, first in enumerate(down):
        for j, second in enumerate(across[: i + 1] if across == down else across):
            axes = sheet.panel(places[i, j])
            axes.locator_params(nbins=3, steps=[1, 2, 2.5, 5, 10], min_n_ticks=2)
            if first == second:
                axes.stairs(*np.histogram(draws[first], 30), fill=True, color=BLUE, alpha=0.5)
            else:
                marks.dots(axes, draws[second], draws[first], BLUE)
            if j == 0:
                marks.name_axis(axes.yaxis, first)
            if j > 0 or first == second:
                axes.set_yticks([])
            if i == len(down) - 1:
                marks.name_axis(axes.xaxis, second)
                if len(across) > 4:
                    axes.tick_params("x", labelrotation=30, labelsize=7, pad=1)
            else:
                axes.set_xticks([])
    source = "Posterior draws" if outcome.chains else "Draws from the estimate's standard errors"
    return sheet.entitled(f"{source}, in pairs{page}")

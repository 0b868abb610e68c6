"""Pages of panels, and the marks that all plots share. pyplot is not involved."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from odecomp.arrays import Floats
from odecomp.data import Dataset, Observed
from odecomp.errors import ModelError

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = BLUE, RED, GREEN, ORANGE, PINK = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
INK, GREY = "#1c2126", "#8a939c"
PER_PAGE = 12

#: In inches. Margins are fixed, since matplotlib's layout engines draw everything twice more.
_WIDTH, _LEFT, _RIGHT, _BOTTOM, _TOP, _ACROSS, _DOWN = 9.3, 0.8, 0.2, 0.55, 0.7, 0.75, 0.7

Item = TypeVar("Item")


@dataclass(frozen=True)
class View:
    """What the user asked to see."""

    page: int
    subject: Any
    level: float

    def paged(self, items: Sequence[Item], size: int = PER_PAGE) -> tuple[Sequence[Item], str]:
        """The page's items, and words to add to its title."""
        pages = -(-len(items) // size)
        if not isinstance(self.page, Integral) or not 1 <= self.page <= pages:
            raise ModelError(f"page must be a whole number from 1 to {pages}, not {self.page!r}")
        shown = items[(self.page - 1) * size : self.page * size]
        return shown, f" (page {self.page} of {pages})" * (pages > 1)


class Sheet(Figure):
    """A figure that shows itself in a notebook, or in a window when asked."""

    def png(self) -> bytes:
        stream = BytesIO()
        self.savefig(stream, format="png", dpi=100, pil_kwargs={"compress_level": 3})
        return stream.getvalue()

    _repr_png_ = png

    def show(self, warn: bool = True) -> None:
        from matplotlib import pyplot

        window = pyplot.figure(figsize=self.get_size_inches()).canvas
        window.figure = self
        self.set_canvas(window)
        pyplot.show()

    def grid(self, rows: int, across: int, height: float, tight: bool = False) -> Any:
        """Size the figure for panels of this height, and lay out their places."""
        gap, down = (0.12, 0.12) if tight else (_ACROSS, _DOWN)
        tall = _TOP + _BOTTOM + rows * height + (rows - 1) * down
        self.set_size_inches(_WIDTH, tall)
        wide = (_WIDTH - _LEFT - _RIGHT - (across - 1) * gap) / across
        return self.add_gridspec(
            rows, across, left=_LEFT / _WIDTH, right=1 - _RIGHT / _WIDTH, bottom=_BOTTOM / tall,
            top=1 - _TOP / tall, wspace=gap / wide, hspace=down / height,
        )  # fmt: skip

    def panel(self, place: Any, title: str = "") -> Axes:
        axes = self.add_subplot(place)
        # A given height spares matplotlib from measuring every label to place the title.
        axes.set_title(title, fontsize=10, parse_math=False, y=1)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        intervals = 6 if place.get_gridspec().nrows < 3 else 4
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(
                ticker.MaxNLocator(intervals, steps=[1, 2, 5, 10], min_n_ticks=3)
            )
            axis.set_major_formatter(_label)
        return axes

    def panels(self, titles: Sequence[str], xlabel: str, across: int = 0) -> list[Axes]:
        across = across or (2 if len(titles) == 4 else min(len(titles), 3))
        rows = -(-len(titles) // across)
        places = self.grid(rows, across, {1: 3.6, 2: 2.6}.get(across, 2.4 if rows == 1 else 1.7))
        found = [self.panel(places[i], title) for i, title in enumerate(titles)]
        for axes in found[-across:]:
            name_axis(axes.xaxis, xlabel)
        return found

    def entitled(self, title: str) -> "Sheet":
        top = 1 - 0.1 / self.get_figheight()
        self.suptitle(title, x=_LEFT / _WIDTH, y=top, ha="left", fontsize=11, parse_math=False)
        return self


def _label(x: float, position: Any = None) -> str:
    short = f"{x:.10g}" if abs(x) < 1e5 else np.format_float_scientific(x, 9, trim="-")
    return short.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def time_label(dataset: Dataset) -> str:
    return f"time ({dataset.clock.counting})" if dataset.clock.counting else "time"


def name_unit(axis: Axis, dataset: Dataset, name: str) -> None:
    """Show the unit that the observation's header gave."""
    if unit := dataset.account.units.get(name):
        name_axis(axis, unit)


def name_axis(axis: Axis, name: str) -> None:
    axis.set_label_text(name, fontsize=9, parse_math=False)


def make_log(axes: Axes, which: str, values: Floats) -> None:
    """A log axis that spans the positive `values`, with plain numbers for labels."""
    values = values[np.isfinite(values) & (values > 0)]
    if not len(values):
        return
    low, high = values.min(), values.max()
    margin = max((high / low) ** 0.06, 1.1)
    axes.set(**{f"{which}lim": (low / margin, high * margin)})
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    if high > 100 * low:
        axis.set_major_locator(ticker.LogLocator(numticks=6))
    elif high > 5 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    else:
        axis.set_major_locator(ticker.MaxNLocator(4))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(_label)


def dots(axes: Axes, x: Floats, y: Floats, colour: str = INK, marker: str = "o") -> None:
    """Smaller and fainter the more there are."""
    size, alpha = (3.5, 0.85) if len(x) < 200 else (2.2, 0.5) if len(x) < 3000 else (1.3, 0.25)
    axes.plot(
        x, y, marker, color=colour, markersize=size * (1 if marker == "o" else 1.6), alpha=alpha,
        markeredgewidth=0, rasterized=len(x) > 3000,
    )  # fmt: skip


def measurements(axes: Axes, rows: Observed, colour: str = INK) -> None:
    """A censored one is a triangle at its limit, pointing to where the truth lies."""
    for flag, marker in ((0, "o"), (1, "v"), (-1, "^")):
        if (own := rows.censored == flag).any():
            dots(axes, rows.time[own], rows.value[own], RED if flag else colour, marker)


def shade(axes: Axes, x: Floats, lower: Floats, upper: Floats, colour: str, alpha: float) -> None:
    axes.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0)


def remark(axes: Axes, words: str) -> None:
    axes.text(0.93, 0.9, words, transform=axes.transAxes, ha="right", va="top", color=RED, size=9)

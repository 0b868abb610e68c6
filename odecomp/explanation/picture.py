"""A picture of the basis, and of where R is not zero."""

import os
from typing import TYPE_CHECKING

import numpy as np

from odecomp.arrays import Floats
from odecomp.compiler.symbolic import symbolic_penalty
from odecomp.errors import ModelError
from odecomp.language import Model, compile
from odecomp.numerics.splines import DEFAULT_ORDER, Knots, breakpoints, checked_order, design_matrix

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_COEFFICIENTS = 2000
_MOST_LABELS = 12


def picture(
    model: Model | str | os.PathLike[str], knots: Knots = 13, order: int = DEFAULT_ORDER
) -> "Figure":
    """The B-splines, and the pattern of R in two orders of the coefficients."""
    from matplotlib.figure import Figure

    model = compile(model)
    start = model.start or 0.0
    points, order = breakpoints(knots, start, start + 1), checked_order(order)
    d, size = len(model.states), len(points) + order - 2
    if d * size > MAX_COEFFICIENTS:
        message = f"the picture shows at most {MAX_COEFFICIENTS:,} coefficients, not {d * size:,}"
        raise ModelError(message, None, "Use fewer knots.")
    coupled = np.zeros((d, d), bool)
    coupled[tuple(np.transpose(symbolic_penalty(model, clipped=False).blocks))] = True
    overlapping = np.abs(np.subtract.outer(np.arange(size), np.arange(size))) < order

    figure = Figure(figsize=(8, 6.8), layout="constrained")
    axes = figure.subplot_mosaic("BB;SI", height_ratios=[1, 2])
    _draw_basis(axes["B"], points, order)
    _draw_pattern(axes["S"], np.kron(coupled, overlapping), "R, state by state: banded blocks")
    _draw_pattern(axes["I"], np.kron(overlapping, coupled), "R, basis function first: one band")
    if d <= _MOST_LABELS:
        _label_blocks(axes["S"], model.states, size)
    return figure


def _draw_basis(axes: "Axes", points: Floats, order: int) -> None:
    steps = max(4, 400 // len(points))
    times = np.interp(
        np.arange(0, steps * (len(points) - 1) + 1) / steps, range(len(points)), points
    )
    values = design_matrix(points, order, times)
    axes.plot(times, np.where(values > 0, values, np.nan), linewidth=1.2)
    axes.plot(points, np.zeros(len(points)), "^", color="black", markersize=5, clip_on=False)
    title = f"{values.shape[1]} B-splines of order {order} on {len(points)} knots"
    axes.set(title=title, xlabel="t", xlim=(points[0], points[-1]), ylim=(0, 1.02))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_pattern(axes: "Axes", pattern: np.ndarray, title: str) -> None:
    axes.imshow(pattern, cmap="Blues", vmin=0, vmax=1.3, interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])


def _label_blocks(axes: "Axes", states: tuple[str, ...], size: int) -> None:
    centres = size * (np.arange(len(states)) + 0.5) - 0.5
    axes.set_xticks(centres, states, parse_math=False, rotation=90 * (len("".join(states)) > 30))
    axes.set_yticks(centres, states, parse_math=False)
    axes.tick_params(length=0)
    for edge in centres[:-1] + size / 2:
        axes.axhline(edge, color="grey", linewidth=0.6)
        axes.axvline(edge, color="grey", linewidth=0.6)

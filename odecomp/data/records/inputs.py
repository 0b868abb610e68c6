"""Inputs: from scattered cells to a value for each row and a piecewise linear curve."""

from dataclasses import dataclass

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.dataset import EARLY, LATE, InputPieces, Segments, take
from odecomp.data.events.formulas import deciding_inputs
from odecomp.data.files.table import Table
from odecomp.data.records.layout import Layout, absent
from odecomp.data.records.levels import check_levels, indicator, occasion_labels
from odecomp.data.records.ordering import Ordering
from odecomp.data.sorting import ends, latest, soonest, starts
from odecomp.language.model import Input, Model


@dataclass(frozen=True)
class _Curve:
    """One input at each sorted row: its value there, and its line from there on."""

    own: Floats
    onward: Floats
    slope: Floats


def read_inputs(
    model: Model, table: Table, layout: Layout, stacked: dict[str, Floats], whole: bool, raw: bool
) -> list[Floats]:
    """Each input's cells, with NaN where missing. Only a `whole` table must hold every level."""
    cells, sources = [], model.inputs.values()
    for source in sources:
        column = layout.inputs.get(source.column)
        if source.occasions:
            codes = occasion_labels(table, column).codes
            cells.append(np.where(codes < 0, np.nan, codes))
        elif column is not None and source.level is not None:
            cells.append(indicator(table, column, source.level))
        elif column is not None:
            cells.append(table.numbers(column))
            if raw and not {"dv", "amt", "evid"}.isdisjoint(layout.roles):
                _check_dots(table, column, cells[-1])
        elif source.column in stacked and source.level is None:
            cells.append(stacked[source.column])
        else:
            raise absent(table, source.column, layout.options, "that input")
    for name, column in layout.inputs.items():
        compared = [s.level for s in sources if s.column == name and s.level is not None]
        if compared and raw:
            check_levels(table, column, compared, whole)
    return cells


def _check_dots(table: Table, column: str, values: Floats) -> None:
    """A weight is never 0, so its `.` is missing. A flag's may be either."""
    missing = np.isnan(values)
    if not missing.any() or not (values > 0).any():
        return
    if (values == 0).any() or (values[~missing] == 1).all():
        table.refuse(
            table.dotted(column),
            column,
            "NONMEM reads '.' as 0, which this input can be, but here it would be filled in from "
            "the rows around it. Write 0, or leave the cell empty to have it filled in",
        )


def interpolate(
    model: Model,
    table: Table,
    layout: Layout,
    cells: list[Floats],
    rows: Ordering,
    segments: Segments,
    steady: Bools,
) -> tuple[Floats, InputPieces]:
    """The inputs at each sorted row, and their pieces. `steady` marks the rows with `SS`."""
    columns = [layout.inputs.get(s.column, s.column) for s in model.inputs.values()]
    cells = [rows.arrange(values) for values in cells]
    first = np.flatnonzero(starts(rows.subject))
    lowest = np.empty((len(first), len(cells)))
    for i, values in enumerate(cells):
        lowest[:, i] = np.fmin.reduceat(values, first)
        if (lacking := np.isnan(lowest[:, i])).any():
            message = "this input is missing on all of the rows. Give it on at least one"
            table.fail(rows.index[first[lacking]], columns[i], message)
    if all((np.fmax.reduceat(v, first) == lowest[:, i]).all() for i, v in enumerate(cells)):
        value, every = lowest[segments.subject], np.arange(len(segments.start))
        constant = InputPieces(
            every, segments.start, value, np.zeros_like(value), np.full_like(every, EARLY)
        )
        return lowest.take(rows.subject, axis=0), constant
    # Inputs run on through a reset, unless it sets the clock back.
    fresh = rows.begins.copy()
    fresh[1:] |= rows.time[1:] < rows.time[:-1]
    run = np.cumsum(fresh, dtype=np.int64)
    decisive = deciding_inputs(model)
    curves = []
    for (name, source), values, column in zip(model.inputs.items(), cells, columns, strict=True):
        if name in decisive:
            _check_single(table, column, values, rows)
        curves.append(_curve(source, values, rows, run))
    own, onward, slope = (
        np.stack([getattr(curve, part) for curve in curves], axis=1)
        for part in ("own", "onward", "slope")
    )
    return own, _pieces(_Curve(own, onward, slope), rows, segments, steady)


def _check_single(table: Table, column: str, values: Floats, rows: Ordering) -> None:
    known = np.flatnonzero(~np.isnan(values))
    clash = ~starts(rows.rank[known]) & starts(values[known])
    if clash.any():
        table.fail(
            rows.index[known[clash | np.roll(clash, -1)]],
            column,
            "the input has different values at one time. Give it one. For a step, write "
            f"`input hold({column})` and give the new value at the time of the step",
        )


def _curve(source: Input, values: Floats, rows: Ordering, run: Ints) -> _Curve:
    known, time, last = ~np.isnan(values), rows.time, len(values) - 1
    behind = latest(known)
    ahead = np.append(soonest(known)[1:], last + 1)
    # A missing neighbour is replaced by the other one, which makes the input constant there.
    left, right = np.maximum(behind, 0), np.minimum(ahead, last)
    has_left = (behind >= 0) & (rows.subject[left] == rows.subject)
    has_right = (ahead <= last) & (run[right] == run)
    has_left &= (run[left] == run) | ~has_right
    left, right = np.where(has_left, left, right), np.where(has_right | ~has_left, right, left)
    flat = np.zeros(len(values))
    if source.interpolation == "next":
        earlier = np.where(time[left] == time, values[left], values[right])
        return _Curve(np.where(known, values, earlier), values[right], flat)
    if source.interpolation == "hold" or source.level is not None:
        own = np.where(
            (time[right] == time) & ~known & (time[left] < time), values[right], values[left]
        )
        return _Curve(own, values[left], flat)
    span = time[right] - time[left]
    slope = np.divide(values[right] - values[left], span, out=flat, where=span > 0)
    line = values[left] + slope * (time - time[left])
    return _Curve(line, line, slope)


def _pieces(curve: _Curve, rows: Ordering, segments: Segments, steady: Bools) -> InputPieces:
    """List every moment at which the inputs could change, and keep those at which they do."""
    opens = starts(rows.segment)
    first = np.flatnonzero(opens)
    lead_in = first[segments.start < rows.time[first]]
    anchored = np.flatnonzero(opens | steady)
    closing = np.flatnonzero(ends(starts(rows.segment, rows.time)))
    row = np.concatenate([lead_in, anchored, closing])
    stage = np.repeat([0, 1, 2], [len(lead_in), len(anchored), len(closing)])
    sequence = np.argsort(3 * row + stage, kind="stable")
    row, stage = row[sequence], stage[sequence]
    segment = rows.segment[row]
    time = np.where(stage == 0, segments.start[segment], rows.time[row])
    value = np.where((stage == 2)[:, None], curve.onward[row], curve.own[row])
    slope = np.where((stage == 0)[:, None], 0.0, curve.slope[row])
    order = np.where(starts(segment), EARLY, np.where(stage == 2, LATE, rows.order[row]))
    pieces = InputPieces(segment, time, value, slope, order)
    return take(pieces, pieces.changes(slice(None)))

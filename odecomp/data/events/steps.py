"""Merging unsorted steps into `Events`, with an order of its own for each parameter set."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.dataset import LATE
from odecomp.data.events.kinds import BREAK, Events


@dataclass(frozen=True)
class Steps:
    """Events of one kind. Arrays after `target` are (event, column), or broadcast to that."""

    kind: Any
    segment: Ints
    target: Any
    time: Floats
    order: Any
    value: Any = 0.0
    #: Whether the event happens at all.
    active: Any = True
    #: The time by which it is sorted, if not its own.
    moment: Floats | None = None
    #: The dose whose bioavailability scales `value`.
    dose: Any = -1


def assemble(steps: list[Steps], ends: Floats, group: int = 1) -> tuple[Events, Ints]:
    """Sort the steps into events. Also gives the dose behind each event of the first column.

    Each `group` of columns has the events of its first, and the others' times become delays.
    """
    count = sum(len(step.segment) for step in steps)
    width = max(max(columns_of(step.time), columns_of(step.active)) for step in steps)
    segment, kind, target, dose = np.empty((4, count), np.int64)
    time, moment = np.empty((2, count, width))
    order, active = np.empty((count, width), np.int64), np.empty((count, width), bool)
    value = np.empty((count, max(width, *(columns_of(step.value) for step in steps))))
    stop = 0
    for step in steps:
        part = slice(stop, stop := stop + len(step.segment))
        segment[part], kind[part], target[part] = step.segment, step.kind, step.target
        time[part], order[part], value[part] = step.time, step.order, step.value
        moment[part] = step.time if step.moment is None else step.moment
        active[part], dose[part] = step.active, step.dose

    group, delay = min(group, width), None
    if group > 1:
        delay = time - time[:, ::group].repeat(group, axis=1)
        time, moment = time[:, ::group], moment[:, ::group]
        order, active = order[:, ::group], active[:, ::group]
        width //= group

    # An event that does not happen in some column waits there as a BREAK before END.
    end = ends[segment, None]
    active &= moment <= end
    idle: Bools = ~active
    if padded := bool(idle.any()):
        time, moment = np.where(idle, end, time), np.where(idle, end, moment)
        order, value = np.where(idle, LATE, order), np.where(idle.repeat(group, 1), 0.0, value)
    kept = np.flatnonzero(active.any(axis=1))
    index = kept[_sort(segment[kept], moment[kept], order[kept])]
    kinds, targets = kind[index], target[index]
    cell = index * width + np.arange(width)
    if padded:
        waits = idle.take(cell)
        kinds[waits], targets[waits] = BREAK, 0
    first = np.searchsorted(segment[index[:, 0]], np.arange(len(ends) + 1))
    each = index.repeat(group, axis=1)
    if delay is not None:
        delay = np.take_along_axis(np.where(idle.repeat(group, 1), 0.0, delay), each, axis=0)
    values = np.take_along_axis(value, each, axis=0)
    events = Events(first, kinds, time.take(cell), order.take(cell), targets, values, delay)
    return events, dose[index[:, 0]]


def _sort(segment: Ints, moment: Floats, order: Ints) -> Ints:
    """Each column's stable order by (segment, moment, order)."""
    index = np.lexsort((order[:, 0], moment[:, 0], segment))
    result = np.repeat(index[:, None], moment.shape[1], axis=1)
    if moment.shape[1] == 1:
        return result
    # Nearby parameter sets mostly agree on the order, so sort only the segments that do not.
    segment, moment, order = segment[index], moment[index], order[index]
    swapped = (order[1:] < order[:-1]) | (
        (order[1:] == order[:-1]) & (index[1:] < index[:-1])[:, None]
    )
    wrong = (moment[1:] < moment[:-1]) | ((moment[1:] == moment[:-1]) & swapped)
    disputed = np.zeros(segment[-1] + 1, bool)
    disputed[segment[1:][wrong.any(axis=1) & (segment[1:] == segment[:-1])]] = True
    rows = np.flatnonzero(disputed[segment])
    if len(rows):
        keys = np.broadcast_arrays(result[rows], order[rows], moment[rows], segment[rows, None])
        result[rows] = index[rows][np.lexsort(keys, axis=0)]
    return result


def columns_of(array: Any) -> int:
    return np.shape(array)[-1] if np.ndim(array) else 1

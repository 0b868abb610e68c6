"""Some subjects of a dataset, as a dataset."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from odecomp.arrays import Ints
from odecomp.data.dataset import Cells, Dataset, Record, take
from odecomp.data.sorting import spread, starts


def select(dataset: Dataset, subjects: Sequence[int] | Ints) -> Dataset:
    """The subjects at these positions, in this order. The cost follows the size of the result."""
    chosen = np.asarray(subjects, np.int64)
    if ((chosen < 0) | (chosen >= dataset.subjects)).any():
        raise IndexError(f"the dataset has {dataset.subjects} subjects")
    subject, segments = _members(dataset.segments.subject, chosen)

    def within(record: Record) -> Record:
        segment, index = _members(record.segment, segments)
        return take(record, index, segment=segment)

    cells = _cells(dataset.cells, chosen)
    return replace(
        dataset,
        ids=None if dataset.ids is None else tuple(dataset.ids[i] for i in chosen.tolist()),
        segments=take(dataset.segments, segments, subject=subject),
        observed=within(dataset.observed),
        requested=within(dataset.requested),
        doses=within(dataset.doses),
        pieces=within(dataset.pieces),
        missing=dict(zip(dataset.missing, cells.missing.sum(axis=0).tolist(), strict=True)),
        cells=cells,
    )


def _members(groups: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The entries of sorted `groups` that are in a chosen one: its new number, and their index."""
    first = np.searchsorted(groups, chosen)
    number, offset = spread(np.searchsorted(groups, chosen, "right") - first)
    return number, first[number] + offset


def _cells(cells: Cells, chosen: Ints) -> Cells:
    subject, members = _members(cells.subject, chosen)
    columns = {name: column[cells.index[members]] for name, column in cells.columns.items()}
    rank = np.cumsum(starts(subject, cells.rank[members])) - 1
    return Cells(
        columns, cells.levels, np.arange(len(members)), subject, rank, cells.missing[chosen]
    )

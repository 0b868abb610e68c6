"""Each subject's occasions, and the inputs that tell them apart."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data.dataset import Dataset, Record
from odecomp.errors import DataError
from odecomp.language.model import Model
from odecomp.language.occasions import with_occasions
from odecomp.parameters import occasion_name

#: Each one is a dimension of every subject's integral.
MAX_OCCASIONS = 100


def occasion_codes(model: Model, dataset: Dataset, column: str) -> Ints:
    """(subject, number): indices into `dataset.occasions[column]`, and -1 past a subject's last."""
    at, size = list(model.inputs).index(occasion_name(column)), len(dataset.occasions[column])
    records = (dataset.observed, dataset.requested, dataset.doses)
    segment = np.concatenate([dataset.pieces.segment, *(rows.segment for rows in records)])
    code = np.concatenate([dataset.pieces.value[:, at], *(rows.inputs[:, at] for rows in records)])
    met = np.unique(dataset.segments.subject[segment] * size + code.astype(np.int64))
    subject = met // size
    number = np.arange(len(met)) - np.searchsorted(subject, subject)
    if number.max() >= MAX_OCCASIONS:
        raise DataError(
            f"a subject has {number.max() + 1:,} occasions, and the limit is {MAX_OCCASIONS}. "
            "Give one label to all the rows of a visit or a period",
            dataset.file,
            column=column,
        )
    codes = np.full((dataset.subjects, number.max() + 1), -1)
    codes[subject, number] = met % size
    return codes


def bind(
    model: Model, dataset: Dataset, least: Mapping[str, int] | None = None
) -> tuple[Model, Dataset]:
    """The model with effects for each occasion, or for `least`, and the data with their inputs."""
    model = model.declared
    if not model.occasion_columns:
        return model, dataset
    codes = {}
    for column in model.occasion_columns:
        found = occasion_codes(model, dataset, column)
        spare = max((least or {}).get(column, 0) - found.shape[1], 0)
        codes[column] = np.pad(found, [(0, 0), (0, spare)], constant_values=-1)
    names, pieces = list(model.inputs), dataset.pieces

    def widened(segment: Ints, inputs: Floats) -> Floats:
        subject = dataset.segments.subject[segment]
        indicators = (
            inputs[:, names.index(occasion_name(column)), None] == own[subject]
            for column, own in codes.items()
        )
        return np.hstack([inputs[:, : len(names)], *indicators])

    def told(rows: Record) -> Record:
        return replace(rows, inputs=widened(rows.segment, rows.inputs))

    counts = tuple(own.shape[1] for own in codes.values())
    slope = np.pad(pieces.slope[:, : len(names)], [(0, 0), (0, sum(counts))])
    return with_occasions(model, counts), replace(
        dataset,
        observed=told(dataset.observed),
        requested=told(dataset.requested),
        doses=told(dataset.doses),
        pieces=replace(pieces, value=widened(pieces.segment, pieces.value), slope=slope),
    )

"""Frames, dicts and files as a `Table`."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from odecomp.data.files.header import Vocabulary, clean_name
from odecomp.data.files.table import Table, check_size
from odecomp.data.files.text import read_file
from odecomp.errors import DataError


def is_table(data: Any) -> bool:
    named = getattr(getattr(data, "dtype", None), "names", None)
    return bool(named) or isinstance(data, str | os.PathLike | Mapping) or _is_frame(data)


def _is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) or (
        hasattr(data, "collect_schema") and hasattr(data, "lazy")
    )


def open_table(data: Any, vocabulary: Vocabulary) -> Table:
    if not is_table(data):
        raise DataError(
            "the data must be the path of a file, a pandas or polars frame, or a dict of arrays, "
            f"not {type(data).__name__}"
        )
    if isinstance(data, str | os.PathLike):
        return read_file(Path(os.path.expanduser(data)), vocabulary)
    if isinstance(data, pd.DataFrame):
        return _from_pandas(data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if _is_frame(data):
        frame = data.lazy().collect()
        return _table(frame.columns, lambda i: frame.to_series(i).to_numpy(), len(frame))
    return _from_mapping({name: data[name] for name in data.dtype.names})


def _table(names: Any, fetch: Any, rows: int) -> Table:
    check_size(rows)
    return Table([clean_name(name) for name in names], cache(fetch), np.arange(1, rows + 1))


def _from_pandas(frame: pd.DataFrame) -> Table:
    """A named index counts as columns."""
    own = frame.columns.tolist()
    levels = [name for name in frame.index.names if name is not None and name not in own]

    def fetch(position: int) -> np.ndarray:
        if position >= len(own):
            return _array(frame.index.get_level_values(levels[position - len(own)]))
        return _array(frame[own[position]] if frame.columns.is_unique else frame.iloc[:, position])

    return _table([*own, *levels], fetch, len(frame))


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    """A single value stands for a whole column of it."""
    names, arrays = list(data), []
    for name in names:
        try:
            array = _array(data[name])
        except ValueError:
            array = np.empty((0, 0))
        if array.ndim > 1:
            raise DataError("a column must be a flat list of values", column=str(name))
        arrays.append(array)
    lengths = {name: len(array) for name, array in zip(names, arrays, strict=True) if array.ndim}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise DataError(f"the columns differ in length: {listed}")
    rows = next(iter(lengths.values()), 1)
    return _table(names, lambda i: arrays[i] if arrays[i].ndim else arrays[i].repeat(rows), rows)


def _array(column: Any) -> np.ndarray:
    if isinstance(column, np.ma.MaskedArray):
        return np.array(column.tolist(), object)
    array = column.to_numpy() if isinstance(column, pd.Series) else np.asarray(column)
    # NumPy would turn the NaN in a list of text into "nan".
    return np.asarray(column, object) if array.dtype.kind in "UT" else array

"""Frames and dicts as a `Table`."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from odecomp.data.files.moments import is_time
from odecomp.data.files.names import clean_name, distinct_names, loose, split_unit
from odecomp.data.files.table import Table, check_size
from odecomp.errors import DataError


def is_table(data: Any) -> bool:
    if isinstance(data, str) and is_time(data) and not os.path.exists(data):  # one date
        return False
    named = getattr(getattr(data, "dtype", None), "names", None)
    return bool(named) or isinstance(data, str | os.PathLike | Mapping) or _is_frame(data)


def _is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) or (
        hasattr(data, "collect_schema") and hasattr(data, "lazy")
    )


def read_frame(data: Any) -> Table:
    if isinstance(data, pd.DataFrame):
        return _from_pandas(data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if _is_frame(data):
        frame = data.lazy().collect()
        return _table(frame.columns, lambda i: _from_polars(frame.to_series(i)), len(frame))
    return _from_mapping({name: data[name] for name in data.dtype.names})


def _table(names: Any, fetch: Any, rows: int) -> Table:
    check_size(rows)
    return Table(distinct_names(map(clean_name, names)), cache(fetch), np.arange(1, rows + 1))


def _from_polars(column: Any) -> Any:
    zone = getattr(column.dtype, "time_zone", None)
    cells = column.to_numpy()
    return pd.DatetimeIndex(cells, tz="UTC").tz_convert(zone).array if zone else cells


def _from_pandas(frame: pd.DataFrame) -> Table:
    """A named index counts as columns, and so does one of dates or durations."""
    own, index = frame.columns.tolist(), frame.index
    if index.nlevels == 1 and index.name is None:
        # Beside an index of dates, a column T is a temperature or a state.
        stems = {split_unit(str(name))[0] for name in own} - {"T"}
        untimed = {"time", "t", "date"}.isdisjoint(map(loose, stems))
        if untimed and isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
            index = index.rename("time")
    levels = [name for name in index.names if name is not None and name not in own]

    def fetch(position: int) -> Any:
        if position >= len(own):
            return _array(index.get_level_values(levels[position - len(own)]))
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


def _array(column: Any) -> Any:
    kind = getattr(column, "dtype", None)
    if isinstance(kind, pd.PeriodDtype):
        return pd.PeriodIndex(column).to_timestamp().to_numpy()
    if isinstance(kind, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(column).array
    if isinstance(column, np.ma.MaskedArray):
        return np.array(column.tolist(), object)
    array = column.to_numpy() if isinstance(column, pd.Series) else np.asarray(column)
    # NumPy would turn the NaN in a list of text into "nan".
    return np.asarray(column, object) if array.dtype.kind in "UT" else array

import ast
import dataclasses
import re

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import odecomp as oc
from odecomp.data import read_data


@pytest.fixture
def read(tmp_path):
    """Read the text or bytes of a file, or anything else that `read_data` takes."""

    def read(model, data, columns=None):
        if isinstance(data, str | bytes):
            path = tmp_path / "data.csv"
            path.write_bytes(data.encode() if isinstance(data, str) else data)
            data = path
        return read_data(oc.compile(model), data, columns)[1]

    return read


@pytest.fixture
def cures(read):
    """The table is refused. Gives the `columns=` that the message offers, added to those given."""

    def cures(model, data, message, columns=None, row=None):
        with pytest.raises(oc.DataError, match=message) as error:
            read(model, data, columns)
        assert row in (None, error.value.row)
        offered = re.findall(r"columns=(\{.*?\})", str(error.value))
        return [(columns or {}) | ast.literal_eval(cure) for cure in offered]

    return cures


@pytest.fixture(scope="session")
def assert_same():
    """Two datasets agree in everything but where their rows stood."""

    def assert_same(first, second, table=True):
        assert (first.ids, first.dosed) == (second.ids, second.dosed)
        for part in ("segments", "observed", "requested", "doses", "pieces"):
            one, other = getattr(first, part), getattr(second, part)
            for name in {field.name for field in dataclasses.fields(one)} - {"source"}:
                array = getattr(one, name)
                assert array.dtype in ("int64", "float64") and array.flags.c_contiguous
                assert_array_equal(array, getattr(other, name), f"{part}.{name}", strict=True)
        if table:
            assert first.missing == second.missing
            pd.testing.assert_frame_equal(first.table, second.table)

    return assert_same

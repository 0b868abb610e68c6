"""Any source of data as a `Table`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from odecomp.data.files.frames import is_table, read_frame
from odecomp.data.files.names import Vocabulary
from odecomp.data.files.notes import without_comments, without_notes
from odecomp.data.files.table import Table
from odecomp.data.files.text import read_text
from odecomp.data.files.workbooks import read_workbook
from odecomp.errors import DataError


def open_table(
    data: Any, vocabulary: Vocabulary, sheet: Any, comment_marks: tuple[str, ...] | None
) -> Table:
    if not is_table(data):
        raise DataError(
            "the data must be the path of a file, a pandas or polars frame, or a dict of arrays, "
            f"not {type(data).__name__}"
        )
    if not isinstance(data, str | os.PathLike):
        return without_comments(read_frame(data), vocabulary, comment_marks)
    path = Path(os.path.expanduser(data))
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            table = without_notes(read_workbook(path, vocabulary, sheet), vocabulary)
        elif path.suffix.lower() in (".parquet", ".pq"):
            table = _read_parquet(path)
        else:
            return read_text(path, vocabulary, comment_marks)
    except OSError as error:
        if "\n" in str(path):
            raise DataError("the data must be the path of a file, not its text") from None
        raise DataError(f"the file cannot be read: {error.strerror or error}", str(path)) from None
    return without_comments(table, vocabulary, comment_marks)


def _read_parquet(path: Path) -> Table:
    """By polars, since pandas would need pyarrow, which slows every import of pandas."""
    import polars

    # Given a name, polars would take it for a pattern or an address.
    with path.open("rb") as stream:
        try:
            frame = polars.read_parquet(stream)
        except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
            message = f"the file is not a whole Parquet table ({error}). Save or copy it again"
            raise DataError(message, str(path)) from None
    return replace(read_frame(frame), file=str(path))

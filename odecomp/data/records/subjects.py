"""Who each row belongs to."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from odecomp.arrays import Ints
from odecomp.data.files.names import loose
from odecomp.data.files.table import Table
from odecomp.data.records.layout import SUBJECTS, Layout, Matcher, absent
from odecomp.data.records.options import Options, own_names
from odecomp.language.model import Model

# pandas writes the ids of a column of floats as 1.0, 2.0, ...
_PLAIN_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,17}+)(?:\.0)?+\0)*+")
#: As NONMEM's tables write every number.
_SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]+[eE][+-][0-9]{2,3}")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_DIGITS = re.compile(r"([0-9]+)")
_SUBJECT = re.compile(rf"({'|'.join(SUBJECTS)})s?[\W_]*(id|no|nr|num|number|code)?\W*")
#: Spaces and dashes, except between two digits, where they tell 1-11 from 11-1.
_FILLER = re.compile(r"[ _-](?:(?<=[^0-9\n].)|(?=[^0-9\n]))")


def with_joined_id(model: Model, table: Table, options: Options) -> Table:
    """The table with one more column, if several make the id."""
    if not options.id_parts:
        return table
    match, joined = Matcher(table.names, model, Options(), table.file), None
    for part in options.id_parts:
        if (column := match.name(part)) is None:
            raise absent(table, "id", Options({"id": part}), "a part of the id")
        labels = table.labels(column)
        texts = pd.Series(labels.lookup(labels.levels, ""), dtype=object).mask(labels.codes < 0)
        joined = texts if joined is None else joined + "/" + texts
    return table.adding("/".join(options.id_parts), np.asarray(joined, object))


def with_named_subjects(model: Model, table: Table, layout: Layout, design: bool) -> Layout:
    """With no `id`, a column called Subject or the like is the id."""
    if "id" in layout.roles or "id" in layout.options.columns:
        return layout
    spare = set(layout.spare(table)) - own_names(model)
    named = [(found[1], n) for n in sorted(spare) if (found := _SUBJECT.fullmatch(loose(n)))]
    for _, column in sorted(named, key=lambda pair: SUBJECTS.index(pair[0])):
        codes = table.labels(column).codes
        sizes = np.bincount(codes[codes >= 0])
        # Animals that each give one sample are one series, unless something tells them apart.
        series = len(sizes) > 1 and (sizes.max() > 1 or bool(model.inputs))
        if series or (len(sizes) and (design or model.blocks)):
            return layout.having(id=column)
    return layout


def read_subjects(table: Table, cleaned: bool) -> tuple[np.ndarray | None, Ints]:
    """The sorted labels, and each row's index into them."""
    column = table.id_column
    if column is None:
        return None, np.zeros(len(table), np.int64)
    cells = table.cells(column)
    if cells.dtype.kind in "iu" or (cells.dtype.kind == "f" and np.isfinite(cells).all()):
        labels, subject = np.unique(cells, return_inverse=True)
        whole = (np.abs(labels) < 1e18).all() and (labels % 1 == 0).all()
        return labels.astype(np.int64) if whole else labels, subject
    texts = table.labels(column)
    table.refuse(texts.codes < 0, column, "the row has no id. Give the id on every row")
    if not cleaned and any(map(_SCIENTIFIC.fullmatch, texts.levels[:1])):
        levels = [f"{float(x):.15g}" if _SCIENTIFIC.fullmatch(x) else x for x in texts.levels]
        texts = replace(texts, levels=levels) if len(set(levels)) == len(levels) else texts
    joined = "\0".join([*texts.levels, ""])  # one match takes a tenth of the time of many
    if _PLAIN_INTEGERS.fullmatch(joined) and joined.count("\0") == len(texts.levels):
        numbers = np.fromstring(joined.replace(".0", "").replace("\0", " "), np.int64, sep=" ")
        labels, subject = np.unique(numbers, return_inverse=True)
        return labels, subject[texts.codes]
    if not cleaned:
        _check_labels(table, column)
    labels = np.array(texts.levels, object)
    parts = _DIGITS.split(joined)
    parts[1::2] = [digits.zfill(20) for digits in parts[1::2]]
    keys = list(zip("".join(parts).split("\0"), texts.levels, strict=False))
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))  # S2 before S10
    return labels[order], np.argsort(order)[texts.codes]


def _check_labels(table: Table, column: str) -> None:
    """Refuse rows that only look like another subject's."""
    texts = table.labels(column)
    last = texts.codes == texts.codes[-1]
    if len(table) > 1 and last.sum() == 1 and texts.levels[texts.codes[-1]].lower() in _TOTALS:
        table.refuse(last, column, "the row {cell} seems to sum up the others. Remove it")
    joined = loose("\0".join(texts.levels)).replace("\n", " ").replace("\0", "\n")
    plain = _FILLER.sub("", joined).split("\n")
    if len(set(plain)) < len(plain) == len(texts.levels):
        sizes, commonest = np.bincount(texts.codes), dict[str, int]()
        for code in np.argsort(-sizes, kind="stable").tolist():
            usual = texts.levels[commonest.setdefault(plain[code], code)]
            if usual != texts.levels[code]:
                table.refuse(
                    texts.codes == code,
                    column,
                    f"the id {{cell}} differs from {usual!r} only in case or spacing. Spell them "
                    "alike if they are one subject, and give one another id if they are two",
                )

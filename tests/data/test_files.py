"""Files as people save them give the clean file's dataset, or a message with the cause."""

import bz2
import gzip
import io
import lzma
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import odecomp as oc

MODEL = "input wt; dA = -k*wt*A; dC = k*A - C; conc ~ normal(C, s)"
LAYOUTS = {
    "wide": "id,time,conc,wt\n007,0,1.5,70\n007,0.5,<0.25,70\nS2,1,NA,61.5\nS2,2.5,-3,61.5\n",
    "long": "id,time,name,value\n1,0,conc,1.5\n1,0,wt,70\n2,0.5,conc,2.25\n2,1,wt,61.5\n",
    "nonmem": "ID,TIME,DV,AMT,EVID,CMT,WT\n1,0,.,4.5,1,A,70\n1,0.5,2.25,.,0,2,70\n",
}


def header(change):
    return lambda text: change(text[: text.index("\n")]) + text[text.index("\n") :]


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def european(separator):
    return lambda text: re.sub(r"(\d)\.", r"\1,", text.replace(",", separator))


VARIANTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european(";"),
    "tabs and decimal commas": european("\t"),
    "quoted decimal commas": lambda text: re.sub(r"([<\d]+)\.(\d+)", r'"\1,\2"', text),
    "aligned": each_line(lambda line: "".join(f"{cell:>9}" for cell in line.split(","))),
    "aligned under #": lambda text: "# " + text.replace(",", "  "),
    "quoted": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "spaces": lambda text: text.replace(",", " , "),
    "title": lambda text: 'Étude 12: conc over time, by id and wt\n"unclosed\n\n' + text,
    "title with numbers": lambda text: "time,12:30\n2024,run 3\n" + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,,\n   \n"),
    "comments": lambda text: text.replace("\n", "\n# checked, 2 of them\n"),
    "footer": lambda text: text + "\nSource: the lab\n",
    "units row": header(lambda line: line + "\n-,h,mg/L"),
    "#ID": header(lambda line: "#" + line),
    "other case": header(str.title),
    "unused text": lambda text: text.replace("\n", ',"Zoë, 1,5"\n'),
    "trailing separator": each_line(lambda line: line + ","),
    "Windows-1252 title": lambda text: ("Étude\n" + text).encode("cp1252"),
    "Unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "units": header(lambda line: re.sub("(?i)(time)", r"\1 (h)", line).replace("wt", "Wt [kg]")),
    "units, aligned": lambda text: re.sub("(?i)(time)", r"\1 (h)", text.replace(",", "  ")),
    "notes with a date": lambda text: "ID,Date,By\n12,2024-03-01,AB\n\n" + text,
    "minus sign": lambda text: text.replace("-3", "−3"),
    "row names": lambda text: pd.read_csv(io.StringIO(text), dtype=str).to_string(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_dataset(read, assert_same, layout, variant):
    text = LAYOUTS[layout]
    assert_same(read(MODEL, VARIANTS[variant](text)), read(MODEL, text))


def test_the_clean_file_is_read_rightly(read):
    data = read(MODEL, LAYOUTS["wide"])
    assert data.ids == ("007", "S2")
    assert data.observed.value.tolist() == [1.5, 0.25, -3]
    assert data.observed.censored.tolist() == [0, 1, 0]
    assert data.observed.inputs.tolist() == [[70], [70], [61.5]]
    assert data.observed.source.tolist() == [2, 3, 5]
    assert data.missing == {"conc": 1}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_frames_dicts_and_workbooks_give_the_files_dataset(read, assert_same, tmp_path, layout):
    clean = read(MODEL, LAYOUTS[layout])
    frame = pd.read_csv(io.StringIO(LAYOUTS[layout]))
    workbook = tmp_path / "book.XLSX"
    with pd.ExcelWriter(workbook, engine="openpyxl") as writer:
        pd.DataFrame({"About": ["the study"]}).to_excel(writer, sheet_name="notes")
        frame.to_excel(writer, sheet_name="data", startrow=2, startcol=1, index=False)
    polars = pl.read_csv(LAYOUTS[layout].encode())
    sources = [frame, frame.convert_dtypes(), frame.astype("category"), frame.to_dict("list")]
    sources += [frame.set_index(frame.columns[:2].tolist()), frame.to_records()]
    for source in (*sources, polars, polars.lazy(), workbook):
        assert_same(read(MODEL, source), clean)


def test_labels_of_any_length_stay_whole(read):
    ids = ["1"] * 300 + ["x" * 7, "x" * 8, "x" * 9, "é" * 60 + "a", "é" * 60 + "b"]
    data = read("dx = -x", "id,time,x\n" + "".join(f"{label},0,1\n" for label in ids))
    assert set(data.ids) == set(ids)


def test_a_late_odd_cell_in_a_long_file(read):
    text = "id;time;x\n" + "7;0,5;1,5\n" * 300_000
    data = read("dx = -x", text + "007;1;<0,125\n")
    assert data.ids == ("007", "7")
    assert data.observed.value[[0, -1]].tolist() == [0.125, 1.5]


@pytest.mark.parametrize(
    ("text", "message", "row"),
    [
        ("", "empty", None),
        ("time,x\n", "no rows", None),
        ("time,x", "no rows", None),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "binary", None),
        ("time,x," + "y" * 200_000, "longer than", None),
        ("title\nDay,x\n0,1\n", "no column 'time'.*'Day', 'x'", None),
        ("time,x,x\n0,1,2\n", "could each be 'x'", None),
        ("Time,TIME,x\n0,1,2\n", "could each be 'time'", None),
        ('time,x\n0,1\n1,"1,234"\n', "thousands", 3),
        ("time;x\n0;980\n1;1.200\n", "thousands", 3),
        ("time;x\n0;1\n1;1,234\n", "thousands", 3),
        ("time;x\n0,5;1\n1;1.234\n", "thousands", 3),
        ("time;x\n0;1.5\n1;2.5\n2;1,5\n", "another decimal mark", 4),
        ('time,x\n0,"1,234.5"\n', "thousands", 2),
        ("time,x\n0,1\n1,1,234\n", "more cells", 3),
        ("time,x\n" + "0,1\n" * 300 + "1,2,3,4,5\n", "more cells", 302),
        ("time x y\n0 1 2\n1   3\n2 1 1\n", "too few cells", 3),
        ("time,x,y\n0,1,2\n1,2", "cut short", 3),
        ('time,x,y\n0,1,2\n1,2,"a\n', "never closed", 3),
        ("title\n\ntime,x\n0,1\n\n1,BLQ\n", "'BLQ' is not a number", 6),
        ("time,x\n0,1\n1,inf\n", "finite", 3),
        ("time,x\n0,1\n,2\n3,4\n", "no time", 3),
        ("time,x\n<1,1\n", "only a measurement", 2),
        ("time,x\n0,1\n1,2\nTotal,3\n", "'Total' is not a number", 4),
        ("id,time,x\n1,0,1\n1,1,2\nTotal,1,3\n", "sum up", 4),
        ("id,time,x\n1,0,1\n,1,2\n", "no id", 3),
        ("id,time,x\n1,0,1\n#1,1,2\n", "commented out", 3),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_refused(read, text, message, row):
    with pytest.raises(oc.DataError, match=message) as error:
        read("dx = -k*x", text)
    assert error.value.file.endswith("data.csv")
    assert error.value.row == row


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "must be the path"),
        (np.ones((3, 2)), "must be the path"),
        ({"time": [0, 1], "x": [1]}, "differ in length"),
        ({"time": [0, 1], "x": [[1], [2, 3]]}, "flat list"),
        ({"x": pd.date_range("2020", periods=2), "time": [1, 2]}, "plain numbers"),
        ({"time": [0, 1], "x": [1j, 2]}, "plain numbers"),
        ({"time": [0, 1], "x": [980, "1.200"]}, "thousands"),
        ({"time": [0, 1], "x": [1.5, "1,234"]}, "thousands"),
        ({"time": np.broadcast_to(0.0, 10_000_001), "x": 1}, "10,000,000 rows"),
    ],
)
def test_what_is_refused_in_memory(read, data, message):
    with pytest.raises(oc.DataError, match=message):
        read("dx = -k*x", data)


def test_an_error_in_a_workbook_is_not_a_missing_value(read, tmp_path):
    pd.DataFrame({"time": [0, 1], "x": [1, "#DIV/0!"]}).to_excel(tmp_path / "book.xlsx")
    with pytest.raises(oc.DataError, match="row 3, column 'x': '#DIV/0!' is not a number"):
        read("dx = -k*x", tmp_path / "book.xlsx")


def test_unreadable_files(read, tmp_path):
    (tmp_path / "cut.xlsx").write_bytes(b"PK\x03\x04 and no more")
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        for name in "ab":
            pd.DataFrame({"time": [0], "x": [1]}).to_excel(writer, sheet_name=name)
    cases = {"absent.csv": "No such file", ".": "cannot be read"}
    for name, message in (cases | {"cut.xlsx": "not a whole", "two.xlsx": "'a', 'b'"}).items():
        with pytest.raises(oc.DataError, match=message):
            read("dx = -k*x", tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_letters_and_units_survive_each_encoding(read, encoding):
    data = read("dx = -x", "id;t/min;X [µg/L]\nMüller;0;1\nMöller;1;2\n".encode(encoding))
    assert data.ids == ("Möller", "Müller")
    assert (data.clock.unit, data.account.units) == ("min", {"x": "µg/L"})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_packed_files_and_parquet(read, assert_same, tmp_path, layout):
    text, clean = LAYOUTS[layout].encode(), read(MODEL, LAYOUTS[layout])
    for ending, packer in {"gz": gzip, "bz2": bz2, "XZ": lzma}.items():
        (path := tmp_path / f"data.csv.{ending}").write_bytes(packer.compress(text))
        assert_same(read(MODEL, path), clean)
        path.write_bytes(packer.compress(text)[:-9])
        with pytest.raises(oc.DataError, match="cannot be unpacked"):
            read(MODEL, path)
    with (path := tmp_path / "run [1].parquet").open("wb") as stream:
        pl.read_csv(text).write_parquet(stream)
    assert_same(read(MODEL, path), clean)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(oc.DataError, match="not a whole Parquet"):
        read(MODEL, path)

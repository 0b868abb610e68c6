"""Headers with units, replicates, limits, text levels and workbooks."""

import zipfile

import openpyxl
import pandas as pd
import pytest

import odecomp as oc
from odecomp.data import Cleaned

ONE = "dC = -k*C; conc ~ normal(C, s)"
STATES = "dA = -k*A; dB = k*A"


@pytest.mark.parametrize(
    ("header", "time", "unit"),
    [
        ("Time (h);Conc [µg/L]", "h", "µg/L"),
        ("time[min];conc(mg/(kg d))", "min", "mg/(kg d)"),
        ("t / s;[conc] / mM", "s", "mM"),
        ("time_h;Conc, ng/mL", "h", "ng/mL"),
        ("Time in days;conc in %", "days", "%"),
        ("time;conc\nh;(mg/L)", "h", "mg/L"),
        ('"Time\n(h)";"Conc\n(mg/L)"', "h", "mg/L"),
    ],
)
def test_units_in_headers(read, header, time, unit):
    data = read(ONE, f"{header}\n0;5\n2;3\n")
    assert (data.observed.time.tolist(), data.observed.value.tolist()) == ([0, 2], [5, 3])
    assert (data.clock.unit, data.account.units) == (time, {"conc": unit})


def test_a_unit_makes_no_false_match(read, cures):
    cures(ONE, "Day,T (°C),conc\n0,20,1\n", "no column 'time'")
    assert read("dT = -T", "T (cells),t (d)\n5,1\n").table.to_dict("list") == {
        "time": [1],
        "T": [5],
    }
    assert not read(ONE, "time,conc,Rate (1/s),duration\n0,1,2,3\n").dosed
    text = "time,Conc (mg/L),conc (µM)\n0,1,2\n"
    assert read(ONE, text, *cures(ONE, text, "could each be")).observed.value == [1]
    with pytest.raises(oc.ModelError, match="input wt"):
        read("dx = -wt*x", "time,x,WT (kg)\n0,1,70\n")


@pytest.mark.parametrize("header", ["B (mM)", "[B]", "b [mM]", "B_mM", "B conc.", "mM of B"])
def test_no_state_is_left_out_for_its_header(read, cures, header):
    text = f"time,A,{header}\n0,5,1\n"
    if header in ("B_mM", "B conc.", "mM of B"):
        meant, aside = cures(STATES, text, "seems to measure the state B")
        assert read(STATES, text, aside).observed.value.tolist() == [5]
    else:
        meant = None
    assert read(STATES, text, meant).observed.value.tolist() == [5, 1]


@pytest.mark.parametrize(
    "header",
    [
        "conc,,",
        "conc,conc,conc",
        "conc,conc.1,conc.2",
        "conc,Unnamed: 2,Unnamed: 3",
        "Conc (mM),Conc (mM),Conc (mM)",
        "conc,conc2,conc3",
        "conc,conc_b,conc_c",
        "conc_1,conc_2,conc_3",
        "conc rep1,conc rep2,conc rep3",
    ],
)
@pytest.mark.parametrize("model", [ONE, "dconc = -k*conc"])
def test_replicates_side_by_side(read, cures, assert_same, header, model):
    text = f"time,{header}\n0,10,11,9\n1,5,,<4\n"
    data = read(model, text, cures(model, text, "replicates")[0])
    long = read(model, "time,conc\n0,10\n0,11\n0,9\n1,5\n1,\n1,<4\n")
    assert_same(data, long, table=False)
    assert data.missing == {"conc": 1}
    assert_same(read(model, Cleaned(data.table)), data)


def test_columns_that_are_no_replicates(read, cures):
    text = "time,conc,,\n0,10,0.5,3\n"
    assert read(ONE, text, cures(ONE, text, "replicates")[1]).observed.value == [10]
    assert read(ONE, "time,conc,conc_sd,conc2,\n0,10,1,900,fine\n").observed.value == [10]
    cures(ONE, "time,conc,time,conc\n0,10,1,8\n", "side by side")


@pytest.mark.parametrize("word", ["BLQ", "bql", "ND", "n.d.", "<LOQ", "< LLOQ", "<LOD", "BLOQ"])
def test_words_for_a_value_below_a_limit(read, cures, assert_same, word):
    right, text = read(ONE, "time,conc\n0,5\n1,<0.05\n"), f"time,conc\n0,5\n1,{word}\n"
    assert_same(read(ONE, text, *cures(ONE, text, "needs its limit", row=3)), right)
    for header, cells in (("LOQ", ("0.01", "0.05")), ("lloq (mg/L)", ("0.05", ""))):
        table = f"time,conc,{header}\n0,5,{cells[0]}\n1,{word},{cells[1]}\n"
        assert_same(read(ONE, table), right)
    assert_same(read(ONE, table.replace(header, "cut"), {"loq": "cut"}), right)


def test_each_observation_and_word_has_its_limit(read, cures):
    model = f"{STATES}; a ~ normal(A, s); b ~ normal(B, s)"
    limits = {"loq(a)": 0.5, "loq(b)": "2", "lod(b)": 1, "uloq": 9}
    wide = read(model, "time,a,b\n0,>ULOQ,ND\n1,BLQ,BLQ\n", limits).observed
    text = "time,dvid,dv\n0,a,ALQ\n0,b,ND\n1,a,BLQ\n1,b,BLQ\n"
    for rows in (wide, read(model, text, limits).observed):
        assert (rows.value.tolist(), rows.censored.tolist()) == ([9, 1, 0.5, 2], [-1, 1, 1, 1])
    text = "time,a,b,LOQ\n1,BLQ,BLQ,3\n"
    assert read(model, text, *cures(model, text, "whose limit")).observed.value.tolist() == [3, 3]


def test_a_column_of_flags(read, cures):
    text = "time,conc,BLQ,LLOQ\n0,5,0,0.1\n1,0,1,0.1\n"
    meant, aside = cures(ONE, text, "mark censored", row=3)
    rows = read(ONE, text, meant).observed
    assert (rows.value.tolist(), rows.censored.tolist()) == ([5, 0.1], [0, 1])
    assert read(ONE, text, aside).observed.value.tolist() == [5, 0]


@pytest.mark.parametrize(
    ("level", "slip"),
    [
        *(("male", slip) for slip in ("M", "m", "m.", "Male", "males", "mael", "mle", "N/A", "?")),
        ("M", "male"),
        ("high dose", "high_dose"),
        ("< 50", "<50"),
    ],
)
def test_a_slip_of_a_level(read, cures, level, slip):
    model = f'input g; dx = -x*(g == "{level}")'
    table = {"time": [0, 1, 2], "x": 1, "g": [level, "female", slip]}
    cures(model, table, "Spell them alike|leave the cell empty", row=3)
    table["g"][2] = level
    assert read(model, table).observed.inputs[:, 0].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "levels",
    [
        "male female F",
        "female male M",
        "I II III",
        "A AB B",
        "drug drugA",
        "no none",
        "d1 d10",
        "WT WT+",
        "1.5 15",
    ],
)
def test_levels_that_differ(read, levels):
    first, *others = levels = levels.split()
    table = {"time": range(len(levels)), "x": 1, "g": levels}
    data = read(f'input g; dx = -x*(g == "{first}")', table)
    assert data.observed.inputs[:, 0].tolist() == [1] + [0] * len(others)


@pytest.fixture
def workbook(tmp_path):
    def workbook(merged=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook


@pytest.mark.parametrize(
    "header", [["time", "conc"], ["Time (h)", "Concentration"], ["hours", "conc"], ["tme", "con"]]
)
def test_a_second_sheet_of_data(read, cures, workbook, header):
    path = workbook(first=[["time", "conc"], [0, 5]], second=[header, [0, 7], [1, 3]])
    data = read(ONE, path, *cures(ONE, path, "'first', 'second'"))
    assert (data.observed.value.tolist(), data.account.sheet) == ([5], "first")
    columns = {"sheet": "Second", "time": header[0], "conc": header[1]}
    assert read(ONE, path, columns).observed.value.tolist() == [7, 3]
    assert read(ONE, path, cures(ONE, path, "no sheet", {"sheet": "x"})[0]).observed.value == [5]


def test_other_sheets_are_left_alone(read, workbook):
    people = [["id", "age", "height"], [1, 30, 180]]
    path = workbook(
        notes=[["Date", "2024-03-01"], ["Run", 3]],
        people=people,
        data=[["id", "time", "conc"], [1, 0, 5]],
    )
    assert read(ONE, path).account.sheet == "data"


def storing(path, value):
    """As if a spreadsheet program had computed the formulas."""
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, part in parts.items():
            for empty in (b"</f><v />", b"</f><v/>", b"</f><v></v>"):
                part = part.replace(empty, b"</f><v>%d</v>" % value)
            new.writestr(name, part)
    return path


def test_formulas(read, cures, workbook):
    rows = [["time", "amt", "conc", "twice"], [0, 50], [1, "=2*50"], [2, None, 3, "=2*C4"]]
    cures(ONE, workbook(data=rows), "no value for this formula", row=3)
    cures(ONE, storing(workbook(data=rows), 0), "no value for this formula", row=3)
    assert read(ONE, storing(workbook(data=rows), 100)).doses.amount.tolist() == [50, 100]
    rows[2][1] = 100
    assert read(ONE, workbook(data=rows)).doses.amount.tolist() == [50, 100]


def test_merged_cells(read, workbook):
    rows = [
        ["id", "time", "u", "conc"],
        ["a", 0, 1, 5],
        [None, 1, None],
        [None, 2, 4, 3],
        [None, 3, None, 2],
    ]
    path = workbook(["A2:A5", "C2:C3", "C4:C5", "D2:D3"], data=rows)
    data = read("input u; dC = u - C; conc ~ normal(C, s)", path)
    assert data.table.u.tolist() == [1, 1, 4, 4]
    assert data.observed.value.tolist() == [5, 3, 2]


def test_replicates_under_a_merged_header(read, cures, workbook):
    path = workbook(["B1:D1"], data=[["time", "conc"], [0, 5, 6, 7]])
    assert read(ONE, path, cures(ONE, path, "replicates")[0]).observed.value.tolist() == [5, 6, 7]


def test_the_account_lists_roles_and_unused_numbers(read):
    frame = pd.DataFrame({"Subject": [1, 1, 2], "t": [0, 1, 0], "Conc": 1, "age": 30, "by": "AB"})
    account = read(ONE, frame.assign(empty=None)).account
    assert account.roles == {"Subject": "subject", "t": "time", "Conc": "measures conc"}
    assert account.unused == ["age"]

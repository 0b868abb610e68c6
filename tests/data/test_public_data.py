"""Published tables, as their sources have them."""

import pandas as pd
import pytest

ORAL = "dA = -ka*A; dC = ka*A - k*C"
CURVE = "dx = -k*x; {} ~ normal(x, s)"
PATHWAY = "dparent = -k*parent; dm1 = k*parent"
NIST = ["nist_BoxBOD", "nist_MGH17", "nist_Misra1a", "nist_Rat42"]
# Folder, model, columns=, the columns that hold measurements, subjects, doses.
CASES = [
    *((f"FOCUS_2006_{letter}", PATHWAY, None, ["value"], 1, 0) for letter in "ACD"),
    *((name, "dy = -k*y", {"time": "x"}, ["y"], 1, 0) for name in NIST),
    ("Indometh", CURVE.format("conc"), {"id": "Subject"}, ["conc"], 6, 0),
    (
        "Phenobarb",
        f"input Wt; {CURVE.format('conc')}; m = Wt",
        {"amt": "dose", "id": "Subject"},
        ["conc"],
        59,
        589,
    ),
    (
        "actg315",
        "input CD4; dV = a(t)*CD4 - V",
        {"time": "Day", "id": "Patid", "V": "log10.RNA."},
        ["log10.RNA."],
        46,
        0,
    ),
    (
        "hudson_lynx_hare",
        "du = v; dv = u",
        {"time": "ts", "u": "y[1]", "v": "y[2]"},
        ["y[1]", "y[2]"],
        1,
        0,
    ),
    ("one_comp_mm_elim_abs", CURVE.format("C_hat"), {"time": "times"}, ["C_hat"], 1, 0),
    ("refinery", "input hold(Reflux); dTray47 = Reflux - Tray47", None, ["Tray47"], 1, 0),
    (
        "schaefer07_complex_case",
        "dparent = -parent; dA1 = parent; dA2 = A1",
        None,
        ["parent", "A1", "A2"],
        1,
        0,
    ),
    ("theo_sd", f"{ORAL}; conc ~ normal(C, s)", None, ["DV"], 12, 12),
    (
        "warfarin",
        f'input sex; {ORAL}; cp ~ normal(C, s); pca ~ normal(A*(sex == "male"), s)',
        None,
        ["dv"],
        32,
        32,
    ),
]


@pytest.mark.parametrize(("name", "model", "columns", "measured", "subjects", "doses"), CASES)
def test_every_measurement_arrives(
    shared, read, assert_same, name, model, columns, measured, subjects, doses
):
    path = shared / "data" / name / "data.csv"
    data, frame = read(model, path, columns), pd.read_csv(path)
    samples = frame[frame.filter(regex="(?i)^evid$").sum(axis=1) == 0]
    assert sorted(data.observed.value) == pytest.approx(sorted(samples[measured].stack().dropna()))
    assert (data.subjects, len(data.doses.time)) == (subjects, doses)
    assert_same(read(model, data.table), data)

"""Published tables, as their sources have them."""

import pandas as pd
import pytest

import odecomp as oc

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


@pytest.mark.parametrize("header", ["Subject", "SUBJ", "CID", "run", "Tier"])
def test_theophylline_under_another_header(shared, read, cures, assert_same, header):
    model, frame = f"{ORAL}; conc ~ normal(C, s)", pd.read_csv(shared / "data/theo_sd/data.csv")
    renamed = frame.rename(columns={"ID": header})
    columns = cures(model, renamed, "start again")[0] if header in ("run", "Tier") else None
    assert_same(read(model, renamed, columns), read(model, frame))


def trial(shared, name, published):
    folder = shared / "trials"
    edited = pd.read_csv(folder / f"{name}.csv")
    return oc.compile(folder / f"{name}.ode"), edited, folder / "as_published" / published


def test_mavoglurant_as_published(shared, read, assert_same):
    model, edited, published = trial(shared, "mavoglurant", "mavoglurant.csv")
    by_resets = read(model, edited.drop(columns="OCC"))
    assert len(by_resets.segments.start) == 198
    assert_same(read(model, published), by_resets, table=False)
    shuffled = pd.read_csv(published).sample(frac=1, random_state=1)
    assert_same(read(model, shuffled), by_resets, table=False)


def test_neutrophils_as_published(shared, read):
    model, edited, published = trial(shared, "neutrophils", "wbcSim.csv")
    found, right = read(model, published), read(model, edited)
    assert found.observed.value.tolist() == right.observed.value.tolist()
    for name in ("segment", "time", "state", "amount", "rate"):
        assert getattr(found.doses, name) == pytest.approx(getattr(right.doses, name))


def test_quinidine_as_published(shared, read, cures, assert_same):
    model, edited, published = trial(shared, "quinidine", "Quinidine.csv")
    columns = cures(model, published, "looks like doses")[0]
    columns = cures(model, published, "steady state", columns)[0]
    assert_same(read(model, published, columns), read(model, edited))

"""Seeded tables, respelt in several ways at once, have the same likelihood or are refused."""

import ast
import gzip
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import odecomp as oc

MODEL = oc.compile(
    """input sex; dA = -k*(1 + (sex == "male"))*A; dM = k*A - M
    conc ~ normal(A/V, s); met ~ normal(M, s)"""
)
VALUES, LOQ = {"k": 0.2, "V": 10, "s": 0.5}, 1.5


def seeded(rng):
    """Infusions in a crossover, and the log likelihood from the closed form."""
    rows, total = [], 0.0
    for subject in range(1, rng.integers(3, 5)):
        sex = ("female", "male")[subject % 2]
        k = VALUES["k"] * (1 + (sex == "male"))
        for occasion in (1, 2):
            rate, length = rng.integers(20, 60), rng.integers(1, 3)
            common = {"ID": subject, "OCC": occasion, "sex": sex}
            rows.append(
                common | {"TIME": 0, "EVID": 1, "AMT": rate * length, "RATE": rate, "CMT": 1}
            )
            for time in np.sort(rng.choice(np.arange(5, 28), 4, replace=False)) / 2:
                # The responses of A and M to a step, less those to the step that ends it.
                t = np.array([time, time - length])
                a = rate / k * (1 - np.exp(-k * t))
                m = 0.2 * rate / k * (1 - (np.exp(-k * t) - k * np.exp(-t)) / (1 - k))
                for cmt, mean in ((1, (a[0] - a[1]) / 10), (2, m[0] - m[1])):
                    value = round(rng.normal(mean, 0.5), 3)
                    below = value < LOQ
                    total += (norm.logcdf if below else norm.logpdf)(max(value, LOQ), mean, 0.5)
                    cells = {"TIME": time, "EVID": 0, "AMT": 0, "RATE": 0, "CMT": cmt}
                    rows.append(common | cells | {"DV": f"<{LOQ}" if below else value})
    return pd.DataFrame(rows), total


def with_durations(frame, rng):
    length = (frame.AMT / frame.RATE).fillna(0)
    return frame.drop(columns="RATE").assign(**{rng.choice(["DUR", "TINF"]): length})


def classic(frame, rng):
    doses = frame[frame.EVID == 1]
    on = doses.assign(EVID=10101, AMT=doses.RATE)
    off = on.assign(TIME=doses.AMT / doses.RATE, AMT=-doses.RATE)
    return (
        pd.concat([on, off, frame[frame.EVID == 0]]).sort_index(kind="stable").drop(columns="RATE")
    )


def in_words(frame, rng):
    word = rng.choice(["BLQ", "ND", "<LOQ"])
    return frame.assign(DV=frame.DV.replace(f"<{LOQ}", word), LLOQ=LOQ)


def as_clock(frame, rng):
    stamps = pd.Timestamp("2024-03-14 08:00") + pd.to_timedelta(frame.TIME, "h")
    form = rng.choice(["%H:%M", "%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M:%S"])
    return frame.assign(TIME=stamps.dt.strftime(str(form)))


def slipping(column, slip):
    def change(frame, rng):
        cells = frame[column].astype(object).to_numpy(copy=True)
        row = rng.choice(np.flatnonzero(frame.sex == "male"))
        cells[row] = slip(cells[row])
        return frame.assign(**{column: cells})

    return change


def renaming(column, *names):
    return lambda frame, rng: frame.rename(columns={column: rng.choice(names)})


#: At most one of each group, in this order.
RESPELLINGS = [
    [with_durations, classic],
    [in_words],
    [as_clock, lambda frame, _: frame.assign(TIME=frame.TIME.map("{:.4E}".format))],
    [
        lambda frame, _: frame.assign(YTYPE=frame.CMT),
        lambda frame, _: frame.assign(MDV=1 * (frame.EVID > 0)),
    ],
    [lambda frame, _: frame.assign(CMT=frame.CMT.map({1: "A", 2: "M"}))],
    [lambda frame, _: frame.assign(ID="S" + frame.ID.astype(str))],
    [
        slipping("sex", lambda _: "M"),
        slipping("ID", lambda x: str(x).lower()),
        *[lambda f, _: f] * 4,
    ],
    [lambda frame, rng: frame.sample(frac=1, random_state=rng)],
    [renaming("ID", "Subject", "SUBJ", "CID", "run")],
    [renaming("OCC", "Period", "occasion", "VISIT")],
    [renaming("TIME", "Time (h)", "t [h]", "time_h")],
    [lambda frame, rng: frame[rng.permutation(frame.columns)]],
]


def saved(frame, rng, folder):
    kind = rng.choice(["frame", "xlsx", "csv", "csv", "csv.gz"])
    path = folder / f"data.{kind}"
    if kind == "frame":
        return frame
    if kind == "xlsx":
        frame.to_excel(path, index=False)
        return path
    lines = frame.to_csv(index=False, na_rep=".", sep=rng.choice([",", ";", "\t"])).splitlines()
    if rng.random() < 0.5:
        lines.insert(rng.integers(1, len(lines)), rng.choice(list("#@Cc")) + rng.choice(lines[1:]))
    content = "\r\n".join(["Étude µ", *lines, ""]).encode(rng.choice(["utf-8", "cp1252", "utf-16"]))
    path.write_bytes(gzip.compress(content) if kind == "csv.gz" else content)
    return path


@pytest.mark.parametrize("seed", range(80))
def test_the_likelihood_is_the_closed_forms(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame, right = seeded(rng)
    for group in RESPELLINGS:
        if rng.random() < 0.45:
            frame = group[rng.integers(len(group))](frame, rng)
    source, columns = saved(frame, rng, tmp_path), {}
    slipped = (frame.sex == "M").any() or frame.isin(["s1", "s3"]).any(axis=None)
    for _ in range(5):  # follow the first cure that each error offers
        try:
            found = oc.log_likelihood(MODEL, source, columns=columns)(VALUES)
        except oc.DataError as error:
            if not (cure := re.search(r"columns=(\{.*?\})", str(error))):
                assert slipped, error
                return
            columns |= ast.literal_eval(cure[1])
        else:
            assert found == pytest.approx(right, abs=1e-3)
            return
    pytest.fail(f"the cures {columns} did not work")

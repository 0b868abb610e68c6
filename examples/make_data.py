"""Regenerate the simulated data of the bundled examples. Usage: make_data.py [FOLDER]

`oral` and `theoph` are real: they were written from R's datasets::Theoph.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import odecomp as oc

BUNDLED = Path(oc.__file__).parent / "examples"
TRUTH = {
    "multidose": {"ka": 1.2, "CL70": 4, "V70": 35, "sd(CL70)": 0.3, "sd(V70)": 0.2, "sigma": 0.12},
    "pathway": {"parent(0)": 100, "k_parent": 0.1, "k_m": 0.02, "f": 0.55, "sigma": 2.5},
    "hiv": {
        "a1": lambda t: 8 - 3 * np.sin(2.5 * t),
        "a2": lambda t: -0.004 - 0.002 * t,
        "V(0)": 5,
        "sigma": 0.1,
    },
    "fhn": {"a": 0.2, "b": 0.2, "c": 3, "V(0)": -1, "R(0)": 1, "sigma": 0.2},
    "perfusion": {"alpha": 1.2, "beta": 0.12, "sd(beta)": 0.3, "sigma": 0.16},
}


def measured(name, design, rng):
    return oc.simulate(BUNDLED / f"{name}.ode", TRUTH[name], design, noise=True, seed=rng).round(3)


def multidose(rng):
    """Eight doses 12 hours apart, with samples after the first and around the last."""
    rows = []
    for subject in range(1, 21):
        each = {"ID": subject, "WT": round(rng.uniform(50, 100))}
        dose = 200 if subject <= 10 else 400
        rows.append(each | {"TIME": 0, "EVID": 1, "AMT": dose, "II": 12, "ADDL": 7})
        planned = np.array([0.5, 1.5, 4, 11.5, 47.5, 83.5, 85, 87, 92, 108])
        times = (planned + rng.uniform(-0.2, 0.2, len(planned))).round(2)
        rows += [each | {"TIME": time, "EVID": 0, "AMT": 0, "II": 0, "ADDL": 0} for time in times]
    design = pd.DataFrame(rows)
    design["DV"] = measured("multidose", design, rng).DV.where(design.EVID == 0)
    return design[["ID", "TIME", "DV", "AMT", "EVID", "II", "ADDL", "WT"]]


def pathway(rng):
    """Two samples at each time. The metabolite is not looked for on day 0."""
    wide = measured("pathway", np.repeat([0, 1, 3, 7, 14, 21, 35, 50, 75, 100], 2), rng)
    long = wide.melt("time", ["parent", "metabolite"], var_name="name").round(1)
    return long.query("time > 0 or name == 'parent'")


def hiv(rng):
    time = np.linspace(0, 2, 41).round(2)
    design = pd.DataFrame({"time": time, "CD4": rng.normal(250 + 100 * time, 60).round()})
    return design.assign(load=measured("hiv", design, rng).load)


def fhn(rng):
    return measured("fhn", np.linspace(0, 20, 41), rng)[["time", "V", "R"]]


def perfusion(rng):
    design = {"id": np.arange(1, 13).repeat(6), "time": np.tile([0, 3, 7, 14, 21, 28], 12)}
    return measured("perfusion", design, rng)[["id", "time", "ratio"]]


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else BUNDLED
    for make in (multidose, pathway, hiv, fhn, perfusion):
        table = make(np.random.default_rng(2))
        path = folder / f"{make.__name__}.csv"
        table.to_csv(path, index=False, na_rep=".", float_format="%g", lineterminator="\n")

"""Cao, Huang and Wu's section 4.2 on a SIMULATED patient, since theirs are not public.

The visits, the clearance and the noise are the paper's. The CD4 counts and a1 and a2 are made up.
"""

from functools import partial

import numpy as np
import pandas as pd
from command import options, save, show
from pointwise import contest
from varying import two_step

import odecomp as oc

CLEARANCE = 2.09
MODEL = f"input CD4; dX = a1(t) + a2(t)*CD4 - {CLEARANCE}*X; load ~ normal(X, sigma)"
TRUTH = {
    "a1": lambda t: 2.5 + 3 * np.exp(-t / 25),
    "a2": lambda t: 0.009 - 0.005 * t / 96 + 0.001 * np.sin(np.pi * t / 96),
    "X(0)": 4.5,
    "sigma": 0.29,
}
WEEKS = np.array([0, 2, *range(4, 49, 4), *range(56, 97, 8)], float)
#: Counts that recover from 250 towards 500, and vary by a fifth from visit to visit.
CD4 = (500 - 250 * np.exp(-WEEKS / 30)) * np.random.default_rng(1).lognormal(0, 0.2, len(WEEKS))
VISITS = {"time": WEEKS, "CD4": CD4.round()}


def fitted(model: oc.Model, data: pd.DataFrame, seed: int, **settings: str) -> oc.Estimate:
    return oc.fit(model, data, **settings)


def local(model: object, data: pd.DataFrame, seed: int) -> dict:
    covariates = np.column_stack([np.ones(len(data)), data["CD4"]])
    a1, a2 = two_step(WEEKS, data["load"].to_numpy(), CLEARANCE, covariates)
    return {"a1": a1, "a2": a2}


if __name__ == "__main__":
    given = options(__doc__).parse_args()
    pnls = partial(fitted, smoothing="gcv", bands="sandwich")
    methods = {"PNLS": pnls, "default fit": fitted, "two-step": local}
    scores, figure = contest(methods, MODEL, TRUTH, VISITS, 3 if given.quick else 100)
    show(scores, given.output, "cao-simulated-patient")
    figure.suptitle("A simulated patient")
    save(figure, given.output, "cao-simulated-patient")

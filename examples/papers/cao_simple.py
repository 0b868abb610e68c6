"""Cao, Huang and Wu's section 4.1, Figures 2 and 3: x' = -0.1 x + a(t), with a = cos(2 pi t)."""

from functools import partial

import numpy as np
import pandas as pd
from command import options, save, show
from matplotlib.figure import Figure
from pointwise import contest, curve
from varying import direct_pnls, two_step

import odecomp as oc

CLEARANCE, SIGMA = 0.1, 0.02
MODEL = f"dx = -{CLEARANCE}*x + a(t); y ~ normal(x, sigma)"
TRUTH = {"a": lambda t: np.cos(2 * np.pi * t), "x(0)": 1, "sigma": SIGMA}
TIMES = np.linspace(0, 1, 101)
#: One interior knot.
KNOTS = 3


def pnls(model: object, data: pd.DataFrame, seed: int, weight: float = 1e6) -> oc.Estimate:
    """With the paper's settings. Its `weight` λ is the adhesion times σ²."""
    text = f"{MODEL}; a(t) ~ smooth(knots={KNOTS}, order=4); adhesion(x) = {weight / SIGMA**2}"
    return oc.fit(text, data, knots=TIMES, order=4, smoothing="gcv", bands="sandwich")


def direct(model: object, data: pd.DataFrame, seed: int) -> dict:
    return {"a": direct_pnls(TIMES, data["y"].to_numpy(), CLEARANCE, KNOTS)}


def local(model: object, data: pd.DataFrame, seed: int) -> dict:
    return {"a": two_step(TIMES, data["y"].to_numpy(), CLEARANCE, np.ones((len(TIMES), 1)))[0]}


def default(model: oc.Model, data: pd.DataFrame, seed: int) -> oc.Estimate:
    return oc.fit(model, data)


def approach(weights: np.ndarray, data_sets: int) -> pd.DataFrame:
    """The mean squared difference from direct PNLS at each λ, over some data sets."""
    squares = []
    for seed in range(data_sets):
        data = oc.simulate(MODEL, TRUTH, TIMES, noise=True, seed=seed)[["time", "y"]]
        target, fitted = direct(MODEL, data, seed)["a"](TIMES), partial(pnls, MODEL, data, seed)
        squares.append([np.mean((curve(fitted(w), "a", TIMES) - target) ** 2) for w in weights])
    columns = {"median": np.median(squares, axis=0), "worst": np.max(squares, axis=0)}
    return pd.DataFrame(columns, pd.Index(weights, name="lambda"))


if __name__ == "__main__":
    given = options(__doc__).parse_args()
    differences = approach(
        10.0 ** np.arange(-2, 9, 2 if given.quick else 1), 1 if given.quick else 20
    )
    show(differences, given.output, "cao-figure-2")
    figure = Figure((5, 3.2), layout="constrained")
    axis = differences.plot(ax=figure.subplots(), loglog=True, marker="o")
    axis.set(xlabel="λ", ylabel="mean squared difference", title="PNLS against direct PNLS")
    save(figure, given.output, "cao-figure-2")

    methods = {"PNLS": pnls, "direct PNLS": direct, "default fit": default, "two-step": local}
    scores, figure = contest(methods, MODEL, TRUTH, {"time": TIMES}, 5 if given.quick else 200)
    show(scores, given.output, "cao-figure-3")
    save(figure, given.output, "cao-figure-3")

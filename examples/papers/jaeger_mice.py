"""Jaeger and Lambert's section 6, on mice SIMULATED from Table 3. Theirs are not public."""

from collections import Counter

import numpy as np
import pandas as pd
from command import options, save, show, stacked
from matplotlib.figure import Figure

import odecomp as oc

PERFUSION = """
alpha = exp(la); beta = exp(lb)
dx = -beta*x + alpha*beta
x(0) ~ normal(0.25, 0.125)
ratio ~ normal(x, sigma)
"""
#: What varies between mice in each of the four models.
CANDIDATES = {"neither": "", "la": "vary la", "lb": "vary lb", "both": "vary la; vary lb"}
CHOSEN = PERFUSION + CANDIDATES["lb"]
_PRIORS = """
la ~ normal(0, 1e4); lb ~ normal(0, 1e4)
tau ~ gamma(1, 1e-8); precision(lb) ~ gamma(1, 1e-8); adhesion(x) ~ gamma(1, 1e-8)
"""
AS_PRINTED = CHOSEN.replace("sigma", "1/sqrt(tau)") + _PRIORS
#: Table 3's medians.
TRUTH = {"la": 0.177, "lb": -2.122, "sd(lb)": 9.33**-0.5, "sigma": 38.043**-0.5}
#: The paper gives the number of days and their range, but not the days.
DAYS = [0, 3, 7, 14, 21, 28]
DESIGN = {"id": np.repeat(np.arange(1, 13), len(DAYS)), "time": np.tile(DAYS, 12)}
MOUSE = 8


def mice(seed: int) -> pd.DataFrame:
    return oc.simulate(CHOSEN, TRUTH, DESIGN, noise=True, seed=seed)[["id", "time", "ratio"]]


def candidates(data: pd.DataFrame, seed: int) -> dict[str, oc.Posterior]:
    return {
        name: oc.sample(PERFUSION + vary, data, seed=seed, workers=1)
        for name, vary in CANDIDATES.items()
    }


def figure_5(posterior: oc.Posterior, data: pd.DataFrame) -> Figure:
    figure = Figure((8, 5.5), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True, sharey=True)
    figure.suptitle("Perfusion ratio of simulated mice, with 95% intervals")
    shown = {MOUSE: data[data["id"] == MOUSE], "typical": data}
    for row, (subject, points) in zip(axes, shown.items(), strict=True):
        for axis, noise in zip(row, (False, True), strict=True):
            band = posterior.predict(np.linspace(0, DAYS[-1], 57), subject, noise=noise)
            band = band[band["name"] == "ratio"]
            axis.fill_between(band["time"], band["lower"], band["upper"], alpha=0.3)
            axis.plot(band["time"], band["estimate"])
            axis.plot(points["time"], points["ratio"], "k.")
            axis.axhline(1, color="grey", linestyle=":")
            who = f"mouse {MOUSE}" if subject == MOUSE else "the typical mouse"
            axis.set(
                title=f"{'A new measurement' if noise else 'The curve'} of {who}", xlabel="day"
            )
            axis.label_outer()
    return figure


def choices(populations: int) -> pd.DataFrame:
    """How often each model has the least DIC."""
    seeds = range(1, populations + 1)
    won = Counter(oc.compare(candidates(mice(seed), seed))["dic"].idxmin() for seed in seeds)
    return pd.DataFrame({"least DIC": {name: won[name] for name in CANDIDATES}})


if __name__ == "__main__":
    given = options(__doc__, parallel=True).parse_args()
    data = mice(seed=1)
    posteriors = candidates(data, seed=1)
    show(oc.compare(posteriors)[["dic", "elpd", "se"]], given.output, "jaeger-mice-dic")
    printed = oc.sample(AS_PRINTED, data, seed=1)
    summaries = {"default priors": posteriors["lb"].summary(), "the paper's": printed.summary()}
    show(pd.concat(summaries), given.output, "jaeger-table-3")
    show(posteriors["lb"].predict([28], "typical", noise=True), given.output, "jaeger-mice-day-28")
    save(figure_5(posteriors["lb"], data), given.output, "jaeger-figure-5")

    if not given.quick:
        show(choices(50), given.output, "jaeger-mice-choices")
    count = 2 if given.quick else 200
    scores = oc.study(CHOSEN, TRUTH, DESIGN, replicates=count, workers=given.workers)
    show(stacked({"default priors": scores}, ["priors"]), given.output, "jaeger-mice-coverage")

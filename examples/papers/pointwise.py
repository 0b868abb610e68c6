"""Bias, standard deviation and RMSE along time, as in Cao, Huang and Wu's Figures 3 and 4."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from command import stacked
from matplotlib.figure import Figure

import odecomp as oc

COLUMNS = ["ise", "ise_se", "iae", "iae_se", "coverage95", "coverage95_se", "failed", "flagged"]


def contest(
    methods: dict[str, Callable], model: str, truth: dict, times: Any, replicates: int
) -> tuple[pd.DataFrame, Figure]:
    """Each method's integrated errors on the same data sets, and a figure of its errors by time."""
    names = list(oc.compile(model).functions)
    grid = np.linspace(min(times["time"]), max(times["time"]), 101)
    figure = Figure((10, 2.8 * len(names)), layout="constrained")
    rows = figure.subplots(len(names), 3, squeeze=False)
    studies = {}
    for (label, method), style in zip(methods.items(), cycle(["-", ":", "-.", "--"])):
        results: list = []
        keeping = _keeping(method, results)
        studies[label] = oc.study(model, truth, times, keeping, replicates, workers=1).loc[names]
        for name, axes in zip(names, rows, strict=True):
            errors = np.array([curve(result, name, grid) for result in results]) - truth[name](grid)
            measures = {
                "bias": errors.mean(axis=0),
                "SD": errors.std(axis=0, ddof=1),
                "RMSE": np.sqrt(np.mean(errors**2, axis=0)),
            }
            for axis, (measure, values) in zip(axes, measures.items(), strict=True):
                axis.plot(grid, values, style, label=label)
                axis.set(title=f"{measure} of {name}(t)", xlabel="t")
    rows[0, -1].legend(fontsize="small")
    return stacked(studies, ["method"])[COLUMNS], figure


def curve(result: Any, name: str, grid: np.ndarray) -> np.ndarray:
    """An estimated function on the grid, from a comparator's dict or from a fit."""
    if isinstance(result, dict):
        return result[name](grid)
    bands = result.predict(grid)
    return bands.loc[bands["name"] == name, "estimate"].to_numpy()


def _keeping(method: Callable, results: list) -> Callable:
    def keep(model: oc.Model, data: pd.DataFrame, seed: int) -> Any:
        results.append(method(model, data, seed))
        return results[-1]

    return keep

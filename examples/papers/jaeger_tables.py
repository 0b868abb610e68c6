"""Jaeger and Lambert's Tables 1 and 2: four methods and the default `fit`, on the same data."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from command import options, show, stacked
from explicit import CEILING, RATE, Explicit, bolus, oral

import odecomp as oc

METHODS = ("FGPE", "FES", "BGPE", "BES", "fit")


@dataclass(frozen=True)
class Setting:
    equations: str
    explicit: Explicit
    truth: dict[str, float]
    sigmas: tuple[float, ...]
    hours: int
    points: int

    @property
    def model(self) -> str:
        return f"{self.equations}; y ~ normal(C, sigma)"

    def method(self, name: str) -> dict:
        """The arguments of `oc.study` that select one of METHODS."""
        splines = {"knots": 10 * self.hours + 1, "order": 5}
        priors = [f"{name} ~ uniform(0, {CEILING})" for name in self.truth]
        priors += [f"adhesion({x}) ~ gamma(1, {RATE})" for x in oc.compile(self.model).states]
        noise = f"y ~ normal(C, 1/sqrt(tau)); tau ~ gamma(1, {RATE})"
        bayesian = "; ".join([self.equations, noise, *priors])

        def bgpe(model: oc.Model, data: pd.DataFrame, seed: int) -> oc.Posterior:
            return oc.sample(bayesian, data, seed=seed, workers=1, progress=False, **splines)

        return {
            "FGPE": {"method": "fit", "adhesion": "bic", **splines},
            "FES": {"method": self.explicit.fes},
            "BGPE": {"method": bgpe},
            "BES": {"method": self.explicit.bes},
            "fit": {"method": "fit"},
        }[name]


def _oral(points: int) -> Setting:
    equations = "dQ = -ka*Q; dC = ka/V*Q - ke*C; Q(0) = 20; C(0) = 0; ka > ke > 0; V > 0"
    explicit = Explicit(oral, {"ka": 5, "ke": 1, "V": 2}, ordered=True)
    return Setting(equations, explicit, {"ka": 8, "ke": 2, "V": 1}, (0.3, 0.6, 0.9), 2, points)


_BOLUS = "dC = -ke*C; C(0) = 20/V; ke > 0; V > 0"
TABLES = {
    "1": Setting(
        _BOLUS, Explicit(bolus, {"ke": 3, "V": 3}), {"V": 5, "ke": 5}, (0.1, 0.3, 0.5), 1, 21
    ),
    # The paper says 81 points, but its figures are those of 41.
    "2-41": _oral(41),
    "2-81": _oral(81),
}


def table(key: str, given: Namespace) -> pd.DataFrame:
    """The methods share a seed at each noise level, and so meet the same data."""
    setting = TABLES[key]
    studies = {
        (sigma, name): oc.study(
            setting.model,
            setting.truth | {"sigma": sigma},
            np.linspace(0, setting.hours, setting.points),
            replicates=2 if given.quick else given.replicates,
            seed=seed,
            workers=given.workers,
            checkpoint=given.checkpoints and given.checkpoints / f"{key}-{sigma}-{name}.jsonl",
            **setting.method(name),
        )
        for seed, sigma in enumerate(setting.sigmas[: 1 if given.quick else None], 1)
        for name in given.methods
    }
    found = stacked(studies, ["sigma", "method"]).reorder_levels(["name", "sigma", "method"])
    rows = [(name, *cell) for name in setting.truth for cell in studies]
    return found.loc[rows].drop(columns="truth")


if __name__ == "__main__":
    parser = options(__doc__, parallel=True)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--checkpoints", type=Path, help="a folder, from which a run resumes")
    given = parser.parse_args()
    if given.checkpoints:
        given.checkpoints.mkdir(parents=True, exist_ok=True)
    for key in given.tables:
        show(table(key, given), given.output, f"jaeger-table-{key}")

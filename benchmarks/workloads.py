"""The models, and data for them from closed forms and scipy's solvers, never from odecomp."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.integrate import solve_ivp
from scipy.linalg import expm

ORAL_TRUTH = {"ka": 8.0, "ke": 2.0, "V": 1.0, "sigma": 0.6}
POPULATION_TRUTH = {"ka": 1.5, "CL": 0.04, "V": 0.46, "sigma": 0.7}
POPULATION_TRUTH |= {"sd(ka)": 0.65, "sd(CL)": 0.27, "sd(V)": 0.14}


def model_file(name: str) -> Path:
    return Path(__file__).parent / "models" / f"{name}.ode"


def bateman(t: Any, dose: Any, ka: Any, ke: Any, V: Any) -> Any:
    return dose / V * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


def solved(rates: Callable[..., Any], start: list[float], t: np.ndarray) -> np.ndarray:
    return solve_ivp(rates, (0, t[-1]), start, "DOP853", t, rtol=1e-10, atol=1e-10).y


def oral(rng: Generator, rows: int = 81, regular: bool = True) -> pd.DataFrame:
    t = np.linspace(0, 2, rows) if regular else np.sort(rng.uniform(0, 2, rows))
    return pd.DataFrame({"time": t, "Ce": rng.normal(bateman(t, 20, 8, 2, 1), 0.6)})


def chain(rng: Generator) -> pd.DataFrame:
    """Six compartments in a row, the last of which feeds the third."""
    k, back = np.array([1.2, 0.8, 0.5, 0.9, 0.4, 0.3]), 0.2
    A = np.diag(-k) + np.diag(k[:-1], -1)
    A[[2, 5], 5] += back, -back
    return linear_series(rng, A, 0.5 * np.arange(1, 31), 1.0)


def linear_series(rng: Generator, A: np.ndarray, t: np.ndarray, noise: float) -> pd.DataFrame:
    """x' = A x, from 100 in the first state."""
    measured = rng.normal([100 * expm(A * time)[:, 0] for time in t], noise)
    return pd.DataFrame({"time": t} | {f"x{j}": x for j, x in enumerate(measured.T, 1)})


def theoph(_: Generator | None = None) -> pd.DataFrame:
    with (files("odecomp") / "examples" / "theoph.csv").open("rb") as file:
        return pd.read_csv(file)


def population(rng: Generator, subjects: int = 1000) -> pd.DataFrame:
    """Subject i has the times and dose of Theoph's subject i mod 12."""
    real = theoph()
    time, dose = (real[c].to_numpy().reshape(12, -1)[np.arange(subjects) % 12] for c in
                  ("time", "dose"))  # fmt: skip
    truth = POPULATION_TRUTH
    ka, CL, V = (
        truth[name] * rng.lognormal(0, truth[f"sd({name})"], (subjects, 1))
        for name in ("ka", "CL", "V")
    )
    conc = rng.normal(bateman(time, dose, ka, CL / V, V), truth["sigma"])
    ids = np.arange(1, subjects + 1).repeat(time.shape[1])
    columns = {"id": ids, "time": time, "conc": conc, "dose": dose}
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


def fhn(rng: Generator) -> pd.DataFrame:
    """FitzHugh-Nagumo at a = b = 0.2 and c = 3."""
    t = np.linspace(0, 20, 401)

    def rates(_: float, x: np.ndarray) -> Any:
        return 3 * (x[0] - x[0] ** 3 / 3 + x[1]), -(x[0] - 0.2 + 0.2 * x[1]) / 3

    V, R = rng.normal(solved(rates, [-1, 1], t), 0.5)
    return pd.DataFrame({"time": t, "V": V, "R": R})


def lotka(rng: Generator) -> pd.DataFrame:
    """Prey and predator with the design, rates and noise of the Hudson's Bay hares and lynxes."""
    t = np.arange(21.0)

    def rates(_: float, x: np.ndarray) -> Any:
        return (0.55 - 0.028 * x[1]) * x[0], (0.024 * x[0] - 0.8) * x[1]

    u, v = rng.lognormal(np.log(solved(rates, [34, 5.9], t)), 0.25)
    return pd.DataFrame({"time": t, "u": u, "v": v})


def hiv(rng: Generator) -> pd.DataFrame:
    """18 visits in two years, with the noise of Cao, Huang and Wu's first patient."""
    t = np.linspace(0, 2, 18)
    CD4 = 250 + 100 * t + rng.normal(0, 50, len(t))

    def rates(time: float, V: np.ndarray) -> Any:
        a1, a2 = 8 - 3 * np.sin(2.5 * time), -0.004 - 0.002 * time
        return a1 + a2 * np.interp(time, t, CD4) - 2.1 * V

    return pd.DataFrame({"time": t, "CD4": CD4, "V": rng.normal(solved(rates, [5], t)[0], 0.29)})

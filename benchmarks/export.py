"""The exported kernel beside the paper's block formula in NumPy, and explain and export by size."""

import runpy
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sympy.core.cache import clear_cache

import odecomp as oc

KNOTS = np.linspace(0, 2, 21)


def chain(states: int, rate: str = "k") -> str:
    """A chain of compartments with a constant inflow."""
    rest = (f"dx{i} = {rate}{i - 1}*x{i - 1} - {rate}{i}*x{i}" for i in range(2, states + 1))
    return "\n".join([f"dx1 = inflow - {rate}1*x1", *rest])


def block_formula(
    theta: np.ndarray, gamma: np.ndarray, P: list[np.ndarray], p: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Jaeger and Lambert's section 2.4 for `chain`, with the integrals worked out beforehand."""
    (P11, P10, P01, P00), (p1, p0), states = P, p, range(len(gamma))
    A, b = np.diag(-theta[1:]) + np.diag(theta[1:-1], -1), theta[0] * np.eye(len(gamma))[0]
    weighted = gamma[:, None] * A
    squares, pulls = A.T @ weighted, b @ weighted

    def block(k: int, m: int) -> np.ndarray:
        total = squares[k, m] * P00 - weighted[k, m] * P10 - weighted[m, k] * P01
        return total + gamma[k] * P11 if k == m else total

    R = np.block([[block(k, m) for m in states] for k in states])
    r = np.concatenate([pulls[k] * p0 - gamma[k] * b[k] * p1 for k in states])
    return R, r, (KNOTS[-1] - KNOTS[0]) * gamma @ b**2


def dense(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A Gram matrix from its bands and those of its transpose."""
    size = below.shape[1]
    lower = sum(np.diag(band[: size - i], -i) for i, band in enumerate(below))
    return lower + sum(np.diag(band[: size - i], i) for i, band in enumerate(above) if i)


def microseconds(call: Callable[[], object], number: int) -> float:
    return 1e6 * min(timeit.repeat(call, timer=time.process_time, number=number, repeat=7)) / number


def kernel_row(states: int, folder: Path) -> dict:
    kernel = runpy.run_path(str(oc.export(chain(states), folder / "kernel.py", knots=KNOTS)))
    rng = np.random.default_rng()
    theta, gamma = rng.uniform(0.5, 5, states + 1), rng.uniform(0.5, 5, states)
    P = [dense(kernel[f"P{ab}"], kernel[f"P{ab[::-1]}"]) for ab in ("11", "10", "01", "00")]
    by_numpy = partial(block_formula, theta, gamma, P, [kernel["p1"], kernel["p0"]])
    for ours, theirs in zip(kernel["penalty"](theta, gamma), by_numpy(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)
    banded = microseconds(
        partial(kernel["penalty_banded"], theta, gamma, *kernel["workspace"]()), 2000
    )
    numpy = microseconds(by_numpy, 50)
    return _row(
        f"banded kernel, {states} states (µs)", banded, "NumPy blocks", numpy, numpy / banded
    )


def growth_row(name: str, job: Callable[[str], object]) -> dict:
    def milliseconds(states: int) -> float:
        times = []
        for repeat in range(7):
            clear_cache()
            text = chain(states, rate=f"{name}{'abcdefg'[repeat]}")  # never compiled before
            times.append(microseconds_once(partial(job, text)) / 1000)
        return min(times)

    small, large = milliseconds(5), milliseconds(50)
    return _row(f"compile and {name}, 50 states (ms)", large, "5 states", small, large / small)


def microseconds_once(call: Callable[[], object]) -> float:
    return 1e6 * timeit.timeit(call, timer=time.process_time, number=1)


def _row(job: str, ours: float, beside: str, theirs: float, ratio: float) -> dict:
    rounded = [float(f"{value:.3g}") for value in (ours, theirs, ratio)]
    return {
        "job": job,
        "time": rounded[0],
        "beside": beside,
        "its time": rounded[1],
        "ratio": rounded[2],
    }


def run() -> list[dict]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return [
            *(kernel_row(states, folder) for states in (1, 2, 6, 20)),
            growth_row("explain", oc.explain),
            growth_row("export", partial(oc.export, path=folder / "kernel.py", knots=KNOTS)),
        ]

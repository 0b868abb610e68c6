"""What the peers' scripts share. Each prints its result as one last line of JSON."""

import argparse
import json
import resource
import time
from pathlib import Path

import numpy as np

#: The true values, in the order of the peers' parameter vectors. Noise comes last.
TRUTH = {
    "oral": {"ke": 2, "ka": 8, "V": 1, "sigma": 0.6},
    "lotka": {"alpha": 0.55, "beta": 0.028, "gamma": 0.8, "delta": 0.024, "u0": 34, "v0": 5.9,
              "sigma_u": 0.25, "sigma_v": 0.25},
    "fhn": {"a": 0.2, "b": 0.2, "c": 3, "V0": -1, "R0": 1, "sigma": 0.5},
}  # fmt: skip
CHAINS = 4
#: nutpie's default, which suffices on all these posteriors and costs the peers less than 1,000.
WARMUP = 400


class Timer:
    """Wall seconds, and CPU seconds of this process and its children."""

    def __enter__(self):
        self._start = time.perf_counter(), _cpu()
        return self

    def __exit__(self, *_):
        self.wall = time.perf_counter() - self._start[0]
        self.cpu = _cpu() - self._start[1]


def _cpu():
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(part.ru_utime + part.ru_stime for part in usage)


def sampler_options():
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    return parser


def starts(model, seed):
    """For each chain, values within 10% of the truth."""
    rng = np.random.default_rng(seed)
    return [
        {name: value * rng.uniform(0.9, 1.1) for name, value in TRUTH[model].items()}
        for _ in range(CHAINS)
    ]


def report(**result):
    print(json.dumps(result, default=lambda array: np.asarray(array).tolist()))

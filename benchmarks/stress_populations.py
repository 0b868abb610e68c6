"""Fit random populations with default settings, and judge each by an independent likelihood.

    python -m benchmarks.stress_populations [COUNT] [FIRST_SEED]

That likelihood is maximised from the truth and from our estimates. A miss is an estimate over 0.2
nats below its maximum, or a reported log likelihood that is off by over 0.1. Each limit is widened
by two standard errors of the independent integral.
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np

import odecomp as oc
from benchmarks.random_populations import Population
from benchmarks.stress import OWNING_UP, RIVAL

#: In nats. With next to no noise, the independent integral's own error can exceed this.
_UNSURE = 0.2


def verdict(population):
    """ "agrees", or a miss, in capitals if it is silent. Also the figures behind it."""
    began = time.process_time()
    result = oc.fit(population.text, population.data, progress=False, workers=1)
    seconds, codes = time.process_time() - began, [finding.code for finding in result.findings]
    ours = population.point(result.summary().estimate.to_dict())
    value, error = population.log_likelihood(ours)
    maxima = [population.maximum(start) for start in (population.truth, ours)]
    best, blur = max(map(population.log_likelihood, maxima), key=lambda v: v[0] - 2 * v[1])
    short, off = best - value, result.statistics["log_likelihood"] - value
    figures = f"{short:.2f} short, {off:+.2f} off, ± {error:.2f}, {seconds:.1f} s, {codes}"
    if not error < _UNSURE:
        return ", ".join(["not judged", *codes]), figures
    if not short < 0.2 + 2 * np.hypot(error, blur):
        owned = [c for c in codes if c in OWNING_UP or (c == "multiple-optima" and short < RIVAL)]
        return f"worse, with {owned[0]}" if owned else "WORSE OPTIMUM", figures
    if not abs(off) < 0.1 + 2 * error:
        return "WRONG LOG LIKELIHOOD", figures
    return ", ".join(["agrees", *codes]), figures


def run(count=100, first=0):
    tally = Counter()
    for seed in range(first, first + count):
        population = Population(seed)
        with warnings.catch_warnings(action="ignore"):
            try:
                found, figures = verdict(population)
            except (oc.ModelError, oc.DataError) as error:
                found, figures = "REFUSED", str(error)[:80]
        tally[found] += 1
        if found != "agrees":
            print(f"{seed} {population.label}: {found} ({figures})", file=sys.stderr)
    return [{"verdict": name, "populations": number} for name, number in tally.most_common()]


if __name__ == "__main__":
    for row in run(*map(int, sys.argv[1:3])):
        print(f"{row['populations']:4} {row['verdict']}")

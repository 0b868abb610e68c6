"""Populations that are hard to search, against the stress run's independent likelihood."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from oracles import codes

import odecomp as oc
from odecomp.inference import sample

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "random_populations.py"))
SEEDS = {
    "correlations near 1": 13,
    "a subject's second mode, among few subjects": 118,
    "a rate that the pool takes to 0": 124,
    "a covariate in calendar years": 149,
    "second modes in the population's tails": 322,
}


@pytest.mark.parametrize("seed", SEEDS.values(), ids=SEEDS)
def test_fit_reaches_the_independent_maximum(seed):
    with np.errstate(all="ignore"):
        population = BENCHMARK["Population"](seed)
        result = oc.fit(population.text, population.data)
        height, _ = population.log_likelihood(population.point(result.summary().estimate))
        best, _ = population.log_likelihood(population.maximum(population.truth))
    assert height > best - 0.2
    assert result.statistics["log_likelihood"] == pytest.approx(height, abs=0.1)
    assert not codes(result)


def test_the_chains_start_knowing_of_quinidines_flip_flop(shared, monkeypatch):
    class Found(Exception):
        pass

    def stopping(*arguments, search=sample.find_optima):
        raise Found(search(*arguments).solution.findings)

    monkeypatch.setattr(sample, "find_optima", stopping)
    with pytest.raises(Found) as caught:
        oc.sample(shared / "trials" / "quinidine.ode", shared / "trials" / "quinidine.csv")
    assert [finding.code for finding in caught.value.args[0]] == ["multiple-optima"]

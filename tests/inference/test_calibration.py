"""A few replicates of the calibration benchmark."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))


@pytest.fixture(scope="module", params=[("affine", 40), ("nonlinear", 30), ("population", 12)])
def replicates(request):
    return request.param[0], BENCHMARK["replicated"](*request.param)


def test_the_truths_rank_is_uniform(replicates):
    for row in BENCHMARK["calibration"](*replicates):
        assert row["met"], row
        assert row["not converged"] == 0, row


def test_a_posterior_half_as_wide_is_caught(replicates):
    name, sound = replicates
    narrow = [replace(r, draws=(r.draws + np.median(r.draws, axis=1)[:, None]) / 2) for r in sound]
    met = [row["met"] for row in BENCHMARK["calibration"](name, narrow)]
    assert sum(met) < len(met) / 2


@pytest.mark.parametrize("name", BENCHMARK["VARYING"])
def test_functions_are_accurate_and_their_bands_cover(name):
    row = BENCHMARK["function_errors"](name, 20)
    assert row["met"], row


def test_fitzhugh_nagumo_from_41_points():
    for row in BENCHMARK["trajectory_errors"](40):
        assert row["met"], row

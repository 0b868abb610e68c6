"""A few replicates of the calibration benchmark."""

import runpy
from pathlib import Path

import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))


@pytest.mark.parametrize(("name", "count"), [("affine", 40), ("nonlinear", 30), ("population", 12)])
def test_the_truths_rank_is_uniform(name, count):
    for row in BENCHMARK["calibration"](name, count):
        assert row["met"], row
        assert row["not converged"] == 0, row


@pytest.mark.parametrize("name", BENCHMARK["VARYING"])
def test_functions_are_accurate_and_their_bands_cover(name):
    row = BENCHMARK["function_errors"](name, 20)
    assert row["met"], row


def test_fitzhugh_nagumo_from_41_points():
    for row in BENCHMARK["trajectory_errors"](40):
        assert row["met"], row

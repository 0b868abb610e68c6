"""Requests that cannot be met are refused with their cause."""

import numpy as np
import pytest

import odecomp as oc
from odecomp.files import replacing

TIMES = np.linspace(0, 10, 30)
DECAY = {"time": TIMES, "x": np.random.default_rng(0).normal(10 * np.exp(-0.4 * TIMES), 0.2)}


@pytest.mark.parametrize(
    "model", ["dx = -a*b*x; a ~ flat; b ~ flat", "dx = -k*x; z = a*x; a ~ flat"]
)
def test_an_improper_posterior_is_refused(model):
    with pytest.raises(oc.ModelError, match=r"improper.*\b[ab]\b"):
        oc.sample(model, DECAY, seed=1)


def test_too_many_unknowns_to_sample_are_refused():
    with pytest.raises(oc.ModelError, match="fewer than 200"):
        oc.sample("dx = a(t); a(t) ~ smooth(knots=250)", DECAY)


def test_a_constraint_on_a_product_binds():
    result = oc.fit("dx = -a*x; x(0) = b; a*b < 3; a > 0; b > 0", DECAY)
    a = np.linspace(0.2, 0.5, 3001)[:, None]
    squares = ((DECAY["x"] - 3 / a * np.exp(-a * TIMES)) ** 2).sum(axis=1)
    assert result.converged
    assert result.summary().estimate["a"] == pytest.approx(a[squares.argmin(), 0], abs=2e-4)


def test_only_a_regular_file_is_replaced(tmp_path):
    with pytest.raises(OSError, match="Not a regular file"), replacing(tmp_path):
        pass
    assert tmp_path.is_dir()

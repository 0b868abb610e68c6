import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from odecomp.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def odecomp():
    """Runs a command line in this process, and checks its exit status."""

    def run(line, status=0):
        done = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run


@pytest.fixture
def decay():
    """decay.ode, with one series in decay.csv and three subjects in three.csv."""
    Path("decay.ode").write_text("dx = -k*x; x(0) = 10; k ~ lognormal(0, 1)")
    rng, time = np.random.default_rng(1), np.linspace(0, 4, 21)
    rates = {"=1+1": 0.5, "007": 1.0, "a/b": 2.0}
    table = pd.concat(
        pd.DataFrame({"id": label, "time": time, "x": rng.normal(10 * np.exp(-k * time), 0.1)})
        for label, k in rates.items()
    )
    table.to_csv("three.csv", index=False)
    table[:21].drop(columns="id").to_csv("decay.csv", index=False)
    return rates

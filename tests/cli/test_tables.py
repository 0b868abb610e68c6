"""The command reads what the library reads, and its cures can be pasted."""

import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest

FIT = "fit 'dx = -k*x; x(0) = 8' plate.csv"
PLATE = """Date,X (mM),,
01/02/2024,8.01,7.99,8
02/02/2024,4.01,3.99,4
03/02/2024,2.01,1.99,2
07/02/2024,BLQ,,
"""


def test_cures_are_given_as_options_that_work(odecomp):
    Path("plate.csv").write_text(PLATE)
    line = FIT
    for cause in ("order of day", "replicates", "needs its limit"):
        message = odecomp(line, 2).stderr
        assert cause in message and "columns=" not in message
        line += " " + re.search(r"(--column ('.*?'|\S+[^\s.,]) ?)+", message)[0]
    line = line.replace("0.05", "0.2")
    found = json.loads(odecomp(f"{line} --json -o fit.nc").stdout)
    assert found["summary"]["k"]["estimate"] == pytest.approx(0.693, abs=0.005)
    assert found["reading"]["time"] == "days since 2024-02-01"
    shown = odecomp("show fit.nc --predictions - --times 2024-02-02..2024-02-03,2024-02-05").stdout
    predicted = pd.read_csv(io.StringIO(shown))
    assert predicted.date.tolist() == ["2024-02-02", "2024-02-03", "2024-02-05"]
    assert predicted.estimate.tolist() == pytest.approx([4, 2, 0.5], rel=0.02)

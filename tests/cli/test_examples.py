import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from odecomp.cli.examples import catalogue

MAKE_DATA = Path(__file__).resolve().parents[2] / "examples" / "make_data.py"
GENERATOR = runpy.run_path(str(MAKE_DATA))
#: nlmixr2's FOCEi on Theoph, and R's nls with SSfol on its subject 2.
PUBLISHED = {
    "theoph": {"ka": 1.595, "CL": 0.04, "V": 0.461, "sigma": 0.691},
    "oral": {"ka": 1.943, "ke": 0.1017, "V": 0.4403},
}


def test_the_list_says_which_data_are_real(odecomp):
    lines = odecomp("example").stdout.split("\n\n")[0].splitlines()
    assert dict(line.split()[:2] for line in lines) == {
        **dict.fromkeys(PUBLISHED, "real"),
        **dict.fromkeys(GENERATOR["TRUTH"], "simulated"),
    }


@pytest.mark.parametrize("name", catalogue())
def test_the_printed_command_finds_the_truth_and_no_fault(odecomp, name):
    command = odecomp(f"example {name}").stdout.splitlines()[-1].strip().removeprefix("odecomp ")
    seed = "--seed 1" if command.startswith("sample") else ""
    found = json.loads(odecomp(f"{command} {seed} --json").stdout)
    assert found["findings"] == []
    for parameter, value in (PUBLISHED | GENERATOR["TRUTH"])[name].items():
        if not callable(value):
            row = found["summary"][parameter]
            assert abs(row["estimate"] - value) < (1 if name in PUBLISHED else 3.5) * row["sd"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("name", catalogue())
def test_the_explanation_compiles_within_the_margins(odecomp, name):
    odecomp(f"example {name}")
    odecomp(f"explain {name}.ode --format latex -o page.tex")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull \\hbox" not in done.stdout


def test_the_generator_gives_the_bundled_data(folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["make_data.py", str(folder)])
    runpy.run_path(str(MAKE_DATA), run_name="__main__")
    for name in GENERATOR["TRUTH"]:
        made, bundled = (
            pd.read_csv(place / f"{name}.csv", na_values=".")
            for place in (folder, GENERATOR["BUNDLED"])
        )
        pd.testing.assert_frame_equal(made, bundled, atol=2e-3)


def test_copying_again_is_harmless_and_never_overwrites(odecomp):
    assert odecomp("example oral").stdout == odecomp("example oral").stdout
    Path("oral.ode").unlink()
    Path("oral.csv").write_text("mine")
    assert "oral.csv exists" in odecomp("example oral", 2).stderr
    assert Path("oral.csv").read_text() == "mine"
    assert not Path("oral.ode").exists()

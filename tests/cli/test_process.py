"""What only a whole process shows: imports, encodings, pipes and signals."""

import json
import os
import signal
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "odecomp"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, encoding="utf-8", **PIPES)
    assert "Traceback" not in done.stderr
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in modules
    return done.returncode, modules


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--help"], 0),
        (["sample", "--help"], 0),
        (["example", "oral"], 0),
        (["sample", "dx = -k*", "decay.csv"], 2),
        (["explain", "dx = -k*"], 2),
        (["study", "dx = -k*", "--set", "k=log(2)", "--times", "1"], 2),
    ],
)
def test_help_and_syntax_errors_import_nothing_slow(decay, arguments, status):
    found, modules = imported(*arguments)
    assert found == status
    assert not modules & {"numba", "numpy", "pandas", "sympy"}


def test_sample_imports_only_what_it_uses(decay):
    status, modules = imported("sample", "decay.ode", "decay.csv", "--seed", "1")
    assert status == 0
    unused = {"arviz_stats", "dask", "h5py", "jinja2", "matplotlib", "openpyxl", "xarray"}
    assert not modules & (unused | {"scipy.integrate", "scipy.stats"})


def test_output_is_utf8_on_any_locale(folder):
    (folder / "greek.ode").write_text("dx = -α*x", encoding="utf-8")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "latin-1"}
    done = subprocess.run([*COMMAND, "explain", "greek.ode"], env=plain, check=True, **PIPES)
    assert "α" in done.stdout.decode()


def test_a_closed_pipe_is_quiet_and_the_files_are_written(decay, folder):
    command = [*COMMAND, "fit", "decay.ode", "decay.csv", "-q", "--summary", "summary.csv"]
    with subprocess.Popen(command, **PIPES) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert (folder / "summary.csv").read_text().startswith("name,estimate")


def test_ctrl_c_keeps_the_draws_so_far(decay, folder):
    (folder / "slow.ode").write_text("dx = -k*x; x(0) = 10; adhesion(x) = 100")
    command = [*COMMAND, "sample", "slow.ode", "decay.csv", "--knots", "2000", "--json"]
    with subprocess.Popen(
        [*command, "--draws", "2000000"],
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **PIPES,
    ) as process:
        progress = b""
        while b"%" not in progress and (more := process.stderr.read1()):
            progress += more
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert b"Traceback" not in errors
    assert process.returncode in (0, 3)
    assert json.loads(output)["summary"]["k"]["estimate"] == pytest.approx(0.5, abs=0.05)

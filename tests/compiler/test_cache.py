"""The cache of compiled code, as fresh processes meet it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import odecomp as oc

#: Prints the integral of (c x)^2 for x = 1 from 0 to 1, and whether numba compiled anything.
SCRIPT = """
import json, sys
from numba.core import event
import odecomp.version

odecomp.version.__version__ += sys.argv[2]
import odecomp as oc

with event.install_recorder("numba:run_pass") as compiled:
    R, r, l = oc.penalty(f"dx = -{sys.argv[1]}*x", knots=3, order=3)({})
print(json.dumps([round(R.sum(), 9), bool(compiled.buffer)]))
"""


def launch(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "ODECOMP_CACHE"}
    return subprocess.Popen(
        [sys.executable, "-c", *map(str, arguments)],
        env=inherited | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def answer(process):
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return json.loads(output)


def run(cache, constant=2, version=""):
    return answer(launch(SCRIPT, constant, version, ODECOMP_CACHE=cache))


def contents(cache):
    return {path: path.stat().st_mtime_ns for path in cache.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Filled by two processes at once."""
    folder = tmp_path_factory.mktemp("cache")
    racing = [launch(SCRIPT, 2, "", ODECOMP_CACHE=folder) for _ in range(2)]
    values, compiled = zip(*map(answer, racing), strict=True)
    assert values == (4, 4)
    assert any(compiled)
    return folder


def test_later_processes_compile_and_write_nothing(cache):
    before = contents(cache)
    assert [run(cache), run(cache)] == [[4, False]] * 2
    assert contents(cache) == before


def test_another_constant_or_version_has_its_own_entry(cache):
    first = contents(cache)
    assert run(cache, constant=3) == [9, True]
    second = contents(cache)
    assert run(cache, version=".post1") == [4, True]
    assert first.items() < second.items() < contents(cache).items()


def test_truncated_files_are_replaced(cache):
    for number, pattern in enumerate(["*.nbc", "*.*"]):
        for path in contents(cache):
            if path.match(pattern):
                path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        assert run(cache) == [4, True], number
    assert run(cache) == [4, False]


def test_no_writable_home_and_nothing_written_to_the_install(tmp_path):
    site, scratch = tmp_path / "site", tmp_path / "scratch"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(oc.__file__).parent, site / "odecomp", ignore=ignored)
    scratch.mkdir()
    (tmp_path / "file").touch()  # not even root can make a folder under a file
    home, before = tmp_path / "file" / "home", contents(site)
    process = launch(
        f"import sys; sys.path.insert(0, {str(site)!r}); sys.dont_write_bytecode = True\n{SCRIPT}",
        2, "", HOME=home, XDG_CACHE_HOME=home, TMPDIR=scratch,
    )  # fmt: skip
    assert answer(process) == [4, True]
    assert contents(site) == before
    assert not contents(scratch)


def test_a_saved_result_predicts_the_same_with_an_empty_cache(tmp_path):
    result = oc.fit("dx = -k*x", {"time": [0, 1, 2, 3], "x": [9.8, 6.2, 3.5, 2.3]})
    result.save(tmp_path / "fit.nc")
    script = "import sys, odecomp; print(odecomp.load(sys.argv[1]).predict([1, 5]).upper.tolist())"
    found = answer(launch(script, tmp_path / "fit.nc", ODECOMP_CACHE=tmp_path / "cache"))
    np.testing.assert_allclose(found, result.predict([1, 5]).upper, rtol=1e-12)

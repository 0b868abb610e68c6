import signal
import subprocess
import sys

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import odecomp as oc

STUDY = {
    "model": "dx = -k*x; x(0) = 4; y ~ normal(x, sigma)",
    "truth": {"k": 0.5, "sigma": 0.1},
    "times": [0, 1, 2, 3, 4],
    "method": "fit",
    "replicates": 6,
    "workers": 1,
    "progress": False,
}


def study(**changes):
    return oc.study(**STUDY | changes)


def assert_same(first, second):
    assert_frame_equal(first, second, check_exact=True)
    assert first.attrs == second.attrs


def slope(model, data, seed, lag=1):
    if seed % 3 == 0:
        raise RuntimeError("a line\nand another")
    return {"k": np.log(data.y[0] / data.y[lag]) / lag}


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_study_resumes_to_the_same_table(tmp_path):
    path = tmp_path / "study.jsonl"
    script = f"""
import os, pathlib, signal, time
import odecomp as oc

path, parent = pathlib.Path({str(path)!r}), os.getpid()

def method(model, data, seed):
    time.sleep(0.1)
    if path.read_text().count("\\n") > 2:
        os.kill(parent, signal.SIGKILL)
    return oc.fit(model, data)

oc.study(**{STUDY!r} | dict(method=method, checkpoint=path, workers=2, replicates=12))
"""
    # The output ends only when the orphaned workers have ended too.
    killed = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    done = path.read_text().count("\n") - 1
    calls = []

    def method(model, data, seed):
        calls.append(seed)
        return oc.fit(model, data)

    assert_same(study(method=method, checkpoint=path, replicates=12), study(replicates=12))
    assert 2 <= done < 12
    assert len(calls) == 12 - done + 1  # what was left, and one to recognise the method


def test_a_file_cut_at_any_byte_resumes(tmp_path):
    path = tmp_path / "study.jsonl"
    whole = study(method=slope, checkpoint=path)
    assert 0 < whole.failed["k"] < 6
    content = path.read_bytes()
    for size in [0, *range(content.index(b"\n") + 1, len(content), 23), len(content) - 1]:
        path.write_bytes(content[:size])
        assert_same(study(method=slope, checkpoint=path), whole)
        assert path.read_bytes() == content


def test_a_study_can_be_extended_or_read_in_part(tmp_path):
    for replicates in (3, 6, 2):
        assert_same(
            study(replicates=replicates, checkpoint=tmp_path / "c"), study(replicates=replicates)
        )


def test_the_same_study_spelled_otherwise_is_accepted(tmp_path):
    first = study(checkpoint=tmp_path / "c")
    again = study(checkpoint=tmp_path / "c", truth={"sigma": 0.1, "k": 0.5}, times=np.arange(5.0))
    assert_same(first, again)


FORCED = {"model": "dx = a(t) - k*x; x(0) = 4; y ~ normal(x, sigma)", "method": slope}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"seed": 2}, "its seed"),
        ({}, {"truth": {"k": 0.6, "sigma": 0.1}}, "its truth"),
        ({}, {"times": [0, 1, 2, 3, 5]}, "its times"),
        ({}, {"method": "sample"}, "its method"),
        ({"start": {"k": 1}}, {"start": {"k": 2}}, "its options"),
        ({}, {"model": STUDY["model"] + "; k > 0"}, "its model"),
        ({"method": lambda *a: slope(*a, 1)}, {"method": lambda *a: slope(*a, 2)}, "has changed"),
        (
            FORCED | {"truth": STUDY["truth"] | {"a": lambda t: t}},
            FORCED | {"truth": STUDY["truth"] | {"a": lambda t: t * t}},
            "its truth",
        ),
    ],
)
def test_another_studys_file_is_refused_and_left_alone(tmp_path, first, second, message):
    path = tmp_path / "study.jsonl"
    study(checkpoint=path, **first)
    content = path.read_bytes()
    with pytest.raises(oc.DataError, match=f"another study.*{message}"):
        study(checkpoint=path, **second)
    assert path.read_bytes() == content


@pytest.mark.parametrize("content", [b"time,y\n0,1\n", b"no newline", b"\xff\xfe\x00\n", b"[]\n"])
def test_a_file_of_another_kind_is_never_overwritten(tmp_path, content):
    (path := tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(oc.DataError, match="not a study's checkpoint"):
        study(checkpoint=path)
    assert path.read_bytes() == content


def test_a_damaged_line_is_named(tmp_path):
    study(checkpoint=(path := tmp_path / "c"))
    path.write_bytes(path.read_bytes().replace(b"\n[2,", b"\n[2"))
    with pytest.raises(oc.DataError, match="row 4: the line is damaged"):
        study(checkpoint=path)


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    for path in (tmp_path / "absent" / "c", tmp_path):
        with pytest.raises(oc.DataError, match="checkpoint cannot be used"):
            study(checkpoint=path)


def test_a_refused_study_does_not_stand_in_the_way_of_its_correction(tmp_path):
    with pytest.raises(oc.ModelError, match="adhesion must be"):
        study(checkpoint=tmp_path / "c", adhesion="loose")
    assert_same(study(checkpoint=tmp_path / "c"), study())

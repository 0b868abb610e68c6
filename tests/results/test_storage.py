import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import odecomp as oc

SAVED = Path(__file__).parent / "saved"


def assert_same(loaded, result, times=(1, 3, 50)):
    assert type(loaded) is type(result)
    assert str(loaded) == str(result)
    assert (loaded.model.text, loaded.settings) == (result.model.text, result.settings)
    assert loaded.summary().equals(result.summary())
    assert loaded.subjects().equals(result.subjects())
    for subject in (None, "typical", "new"):
        expected = result.predict(times, subject, noise=True)
        assert loaded.predict(times, subject, noise=True).equals(expected)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fit.nc"


def test_a_loaded_result_is_the_same(result, file):
    result.save(file)
    assert_same(oc.load(file), result)
    assert os.listdir(file.parent) == ["fit.nc"]


def test_awkward_names_and_text_covariates(file, decay):
    model = """input sex; dα = -k.12*draw*α*(1 + (sex == "mâle")); row ~ normal(α, chain)
    draw ~ normal(1, 0.1); draw_ = 2*draw; vary log(k.12)"""
    data = pd.concat(
        decay.assign(id=label, sex=sex, y=decay.y + shift).rename(columns={"y": "row"})
        for label, sex, shift in [("007", "mâle", 0), ("7", "f", 1), ("é", "f", 0.5)]
    )
    posterior = oc.sample(model, data, seed=1, draws=20, adhesion="exact", progress=False)
    posterior.save(file)
    assert_same(oc.load(file), posterior)
    assert {"draw_", "draw__", "chain_", "k.12"} <= set(oc.load(file).draws.posterior)


def test_one_of_separate_fits_with_default_observations_and_knots(file, decay):
    data = pd.concat(decay.assign(id=label) for label in ("007", "7")).rename(columns={"y": "x"})
    estimate = oc.fit("dx = -k*x", data, separately=True, knots=12, start={"k": np.float32(1)})["7"]
    estimate.save(file)
    assert_same(oc.load(file), estimate)


def test_the_file_holds_the_draws_in_arviz_groups(population, file):
    population.save(file)
    with xr.open_datatree(file, engine="h5netcdf") as tree:
        for group in ("posterior", "posterior_subjects", "observed_data"):
            xr.testing.assert_equal(tree[group].dataset, population.draws[group].dataset)
        assert tree.posterior["sd(CL)"].dims == ("chain", "draw")
        assert tree.attrs["odecomp_version"] == oc.__version__


def test_a_new_process_predicts_and_plots(series, file):
    series.save(file)
    code = """import sys, odecomp as oc
result = oc.load(sys.argv[1])
print(result.predict([2], noise=True).to_csv(lineterminator=";"), len(result.plot().axes))
print("matplotlib.pyplot" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", code, file], capture_output=True, text=True)
    expected = series.predict([2], noise=True).to_csv(lineterminator=";")
    assert done.stdout.split() == [expected, "1", "False"], done.stderr


@pytest.mark.parametrize("name", ["estimate", "posterior"])
def test_files_of_format_1_still_open(name):
    result, expected = oc.load(SAVED / f"{name}.nc"), pd.read_csv(SAVED / f"{name}.csv")
    assert type(result).__name__.lower() == name
    found = result.predict(expected.time.unique())
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3, atol=1e-6)
    assert np.isfinite(result.summary().estimate).all()
    assert "rows used" in str(result)


def test_a_saved_start_that_was_estimated_is_not_taken_for_zero():
    result = oc.load(SAVED / "estimated_start.nc")
    found = result.predict({"time": [1, 2, 5], "amt": [3, None, None]})
    pd.testing.assert_frame_equal(found, pd.read_csv(SAVED / "estimated_start.csv"), rtol=1e-4)
    assert "x(0) is estimated" in str(result)


def test_a_failed_save_keeps_the_old_file(series, varying, file, monkeypatch):
    def full_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    series.save(file)
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        varying.save(file)
    assert oc.load(file).summary().equals(series.summary())
    assert os.listdir(file.parent) == ["fit.nc"]
    with pytest.raises(OSError, match="nowhere"):
        series.save(file.parent / "nowhere" / "fit.nc")


def test_damaged_files(series, file):
    series.save(file)
    whole = file.read_bytes()
    at = whole.index(series.outcome.values["k"][100].tobytes())
    for content, message in [
        (b"", "empty"),
        (whole[:4], "cut short"),
        (whole[: len(whole) // 2], "cut short"),
        (whole[:-1], "cut short"),
        (whole[:at] + bytes(8) + whole[at + 8 :], "damaged"),
        (np.random.default_rng(0).bytes(999), "not a result"),
        (b"time,y\n0,1\n", "not a result"),
    ]:
        file.write_bytes(content)
        with pytest.raises(oc.DataError, match=f"fit.nc: .*{message}"):
            oc.load(file)


def test_foreign_newer_and_absent_files(series, file):
    with pytest.raises(oc.DataError, match="No such file"):
        oc.load(file)
    with h5py.File(file, "w") as other:
        other["x"] = [1, 2]
    with pytest.raises(oc.DataError, match="not a result"):
        oc.load(file)
    series.save(file)
    with h5py.File(file, "r+") as newer:
        newer.attrs["odecomp_format"] = 2
    with pytest.raises(oc.DataError, match=r"format 2.*Upgrade"):
        oc.load(file)

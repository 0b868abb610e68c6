import io
import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import odecomp as oc

pytestmark = pytest.mark.usefixtures("decay")


def table(done, **options):
    return pd.read_csv(io.StringIO(done.stdout), **options)


def document(done):
    return json.loads(done.stdout, parse_constant=pytest.fail)


def test_version(odecomp):
    assert odecomp("--version").stdout == f"odecomp {oc.__version__}\n"


@pytest.mark.parametrize("format", ["text", "latex", "markdown"])
def test_explain(odecomp, format):
    expected = oc.explain("decay.ode", format).rstrip("\n") + "\n"
    assert odecomp(f"explain decay.ode --format {format}").stdout == expected


def test_a_model_file_may_have_any_name(odecomp):
    Path("k=1.txt").write_text("dx = -k*x")
    assert odecomp("explain k=1.txt").stdout == odecomp("explain 'dx = -k*x'").stdout


def test_export(odecomp):
    assert odecomp("export decay.ode --knots 0:0.3:0.1 --order 4 -o kernel.py").stdout == ""
    expected = oc.export("decay.ode", "expected.py", [0, 0.1, 0.2, 0.3], 4)
    assert Path("kernel.py").read_bytes() == expected.read_bytes()
    assert runpy.run_path("kernel.py")["STATES"] == ("x",)


def test_simulate_with_formulas(odecomp):
    line = "simulate 'dx = k*a(t); x(0) = 0' --set 'k=log(4),a=cos(t)' --times 0:2:0.1"
    curves = table(odecomp(line))
    np.testing.assert_allclose(curves.x, np.log(4) * np.sin(np.arange(21) / 10), atol=1e-8)


def test_simulate_a_regimen(odecomp):
    Path("doses.csv").write_text("Hour,amt\n0,5\n1,5\n2,0\n")
    curves = table(odecomp("simulate 'dx = -k*x' --set k=1 --times doses.csv --column time=Hour"))
    assert curves.x[2] == pytest.approx(5 * np.exp(-1) + 5 * np.exp(-2))


def test_simulated_noise_follows_the_seed_and_can_be_fitted(odecomp):
    line = "simulate decay.ode --set k=0.7 --set sigma_x=0.05 --times 0:4:0.1 --noise --seed"
    odecomp(f"{line} 1 -o noisy.csv")
    assert (
        odecomp(f"{line} 1").stdout == Path("noisy.csv").read_text() != odecomp(f"{line} 2").stdout
    )
    found = document(odecomp("fit decay.ode noisy.csv --json"))["summary"]
    assert found["k"]["estimate"] == pytest.approx(0.7, abs=0.01)


def test_fit_matches_the_closed_form(odecomp):
    data = pd.read_csv("decay.csv")
    data.rename(columns={"time": "Day", "x": "mg, per L"}).to_csv("other.csv", index=False)
    (k,), covariance = curve_fit(lambda t, k: 10 * np.exp(-k * t), data.time, data.x)
    options = "--column time=Day --column 'x=mg, per L' --start k=1 --knots 21 --order 5 --json"
    found = document(odecomp(f"fit 'dx = -k*x; x(0) = 10' other.csv {options}"))
    assert found["findings"] == []
    assert found["summary"]["k"]["estimate"] == pytest.approx(k, rel=1e-4)
    assert found["summary"]["k"]["sd"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.02)
    assert [found["settings"][name] for name in ("knots", "order", "start")] == [21, 5, {"k": 1}]


def test_sample_is_the_librarys(odecomp):
    options = "--seed 0 --draws 600 --chains 3 --workers 1 --adhesion exact --level 0.8 --json"
    found = document(odecomp(f"sample decay.ode decay.csv {options}"))["summary"]
    expected = oc.sample("decay.ode", "decay.csv", seed=0, draws=600, chains=3, adhesion="exact")
    assert found == expected.summary(0.8).to_dict("index")


def test_not_converged_exits_3_with_its_results(odecomp):
    line = "sample decay.ode decay.csv --seed 1 --draws 3"
    found = document(odecomp(f"{line} --json -o few.nc", 3))
    assert "not-converged" in [finding["code"] for finding in found["findings"]]
    assert found["summary"]["k"]["ess"] is None
    assert "not-converged" in odecomp(f"{line} --summary -", 3).stderr
    assert document(odecomp("show few.nc --json", 3)) == found


def test_a_saved_result_shows_and_predicts(odecomp):
    printed = odecomp("fit decay.ode decay.csv -o fit.nc --report fit.html --plot fit.png").stdout
    assert odecomp("show fit.nc").stdout == printed
    assert "<html" in Path("fit.html").read_text(encoding="utf-8")
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    k = table(odecomp("show fit.nc --summary -"), index_col="name").estimate["k"]
    curve = table(odecomp("show fit.nc --predictions - --times 0:8:2"))
    np.testing.assert_allclose(curve.estimate, 10 * np.exp(-k * np.arange(0, 9, 2)), atol=1e-3)
    noisy = table(odecomp("show fit.nc --predictions - --times 0:8:2 --noise"))
    assert (noisy.upper > curve.upper).all()
    assert table(odecomp("show fit.nc --predictions -")).time.iloc[[0, -1]].tolist() == [0, 4]


def test_subjects_keep_their_ids_and_run_no_formula(odecomp, decay):
    model = "'dx = -k*x; x(0) = 10; vary log(k)'"
    odecomp(f"fit {model} three.csv --subjects own.csv --predictions 007.csv --subject 007")
    own = pd.read_csv("own.csv")
    assert list(own.id) == ["007", "'=1+1", "a/b"]
    np.testing.assert_allclose(own.estimate, [decay[key] for key in sorted(decay)], rtol=0.05)
    assert set(pd.read_csv("007.csv", dtype=str).id) == {"007"}


def test_subjects_are_predicted_from_their_own_starts(odecomp):
    Path("late.csv").write_text("id,t,x\n1,0,10\n1,1,6.1\n1,2,3.6\n2,5,9\n2,6,5.4\n2,8,2\n")
    line = "fit 'dx = -k*x' late.csv --predictions -"
    spans = table(odecomp(line)).groupby("id").time.agg(["min", "max"])
    assert spans.to_numpy().tolist() == [[0, 2], [5, 8]]
    assert table(odecomp(f"{line} --subject 1")).time.max() == 2


def test_separately(odecomp, decay):
    found = document(odecomp("fit decay.ode three.csv --separately --json -o f.nc --summary s.csv"))
    rates = {label: one["summary"]["k"]["estimate"] for label, one in found.items()}
    assert rates == pytest.approx(decay, rel=0.05)
    assert list(pd.read_csv("s.csv").query("name == 'k'").id) == ["007", "'=1+1", "a/b"]
    assert document(odecomp("show f-a%2Fb.nc --json")) == found["a/b"]


def test_compare(odecomp):
    odecomp("sample decay.ode decay.csv --seed 1 -o right.nc")
    odecomp("sample 'dx = -k; x(0) = 10' decay.csv --seed 1 --adhesion exact -o wrong.nc")
    assert list(document(odecomp("compare wrong.nc right.nc --json"))) == ["right.nc", "wrong.nc"]


def test_study_resumes_to_the_librarys_table(odecomp):
    line = "study decay.ode --set k=0.5,sigma_x=0.1 --times 0:4:0.5 --method fit --workers 1"
    assert "coverage95" in odecomp(f"{line} --replicates 3 --checkpoint kept").stdout
    found = document(odecomp(f"{line} --replicates 6 --checkpoint kept --json -o table.csv"))
    truth = {"k": 0.5, "sigma_x": 0.1}
    expected = oc.study("decay.ode", truth, np.arange(9) / 2, "fit", 6, workers=1)
    assert found["summary"]["k"]["rmse"] == expected.rmse["k"]
    pd.testing.assert_frame_equal(pd.read_csv("table.csv", index_col="name"), expected)


def test_profiles(odecomp):
    odecomp("fit decay.ode decay.csv -o fit.nc --profiles all.csv --plot p.svg --kind profiles")
    assert set(pd.read_csv("all.csv").name) == {"k", "sigma_x"}
    assert "Profile log likelihoods" in Path("p.svg").read_text()
    printed = table(odecomp("show fit.nc --profile k")).drop(columns="name")
    np.testing.assert_allclose(printed, oc.load("fit.nc").profile("k"), rtol=1e-5)
    assert "'kk'" in odecomp("show fit.nc --profile kk", status=2).output

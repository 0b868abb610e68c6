import os
from pathlib import Path

import pytest

import odecomp as oc

pytestmark = pytest.mark.usefixtures("decay")

FIT = "fit decay.ode decay.csv"
SIMULATE = "simulate decay.ode --times 0:1:1"
STUDY = "study decay.ode --set k=1,sigma_x=1 --times 0:4:1"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("explain 'dx = foo(x)'", "foo"),
        ("explain absent.txt", "cannot read the model file 'absent.txt'"),
        ("explain .", "cannot read the model file"),
        ("fit decay.csv decay.ode", "decay.csv, line 1"),
        ("fit decay.ode absent.csv", "does not exist"),
        ("fit 'dy = -k*y' decay.csv", "decay.csv"),
        (f"{FIT} --column time", "time=Day"),
        (f"{FIT} --column time=Day", "Day"),
        (f"{FIT} --start K=1", "'k'"),
        (f"{FIT} --start k=t", "must be a number"),
        (f"{FIT} --knots 1", "knots"),
        (f"{FIT} --order 99", "order"),
        (f"{FIT} --level 95", "--level"),
        (f"{FIT} --level 0.8", "--json"),
        (f"{FIT} --separately", "--separately needs an `id`"),
        (f"{FIT} --separately", "--column a=b"),
        (f"{FIT} --times 0:1:1", "--predictions"),
        (SIMULATE, "no value is given for k"),
        (f"{SIMULATE} --set k=fast", "must be a number"),
        (f"{SIMULATE} --set k=0,5", "must be a number"),
        (f"{SIMULATE} --set k=nan", "k"),
        (f"{SIMULATE} --set k=1 --set k=2", "twice"),
        ("export decay.ode --knots 0,2,1", "increasing"),
        ("show decay.csv", "decay.csv"),
        (f"{STUDY} --method fit --draws 100", "draws"),
        (f"{STUDY} --scheduler ''", "address"),
        (f"{STUDY} --checkpoint decay.csv", "not a study's checkpoint"),
        ("example orl", "Did you mean 'oral'?"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(odecomp, line, cause):
    done = odecomp(line, 2)
    assert cause in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{FIT} -o absent/fit.nc", "folder does not exist"),
        (f"{FIT} -o decay.csv/fit.nc", "cannot write"),
        (f"{FIT} --report .", "is a folder"),
        (f"{FIT} --summary ./decay.csv", "is an input"),
        (f"{FIT} --summary link.csv", "is an input"),
        (f"{FIT} --predictions three.csv --times three.csv", "is an input"),
        (f"{FIT} -o pipe", "not an ordinary file"),
        (f"{FIT} -o same --report ./same", "two outputs"),
        (f"{FIT} -o -", "name of a file"),
        (f"{FIT} -o {'n' * 300}", "too long"),
        (f"{FIT} --json --summary -", "only one"),
        (f"{FIT} --plot fit.doc", ".png"),
        ("fit decay.ode three.csv --predictions - --subject 8", "no subject '8'"),
        ("export decay.ode --knots 0,1 -o decay.ode", "is an input"),
        (f"{STUDY} --checkpoint decay.ode", "is an input"),
    ],
)
def test_outputs_are_checked_before_the_run(odecomp, monkeypatch, folder, line, cause):
    monkeypatch.setitem(vars(oc), "fit", lambda *_, **__: pytest.fail("the run started"))
    os.symlink("decay.csv", "link.csv")
    os.mkfifo("pipe")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.iterdir()}

    before = contents()
    assert cause in odecomp(line, 2).stderr
    assert contents() == before


def test_a_prediction_that_fails_loses_no_result(odecomp):
    Path("regimen.csv").write_text("time\nsoon\n")
    done = odecomp(f"{FIT} -o fit.nc --predictions curves.csv --times regimen.csv", 2)
    assert "regimen.csv" in done.stderr
    assert done.stdout == odecomp("show fit.nc").stdout


def test_an_interrupt_exits_130(odecomp, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(oc), "fit", interrupted)
    assert "Interrupted" in odecomp(f"{FIT} -o fit.nc", 130).stderr
    assert not Path("fit.nc").exists()

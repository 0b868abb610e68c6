import numpy as np
import pandas as pd
import pytest

import odecomp as oc

ORAL = """
input wt
ke = CL*(wt/70)/V
volume = 1000*V
dA = -ka*A; dC = ka*A/V - ke*C
conc ~ lognormal(log(C), s)
amount = V*C
ka > 0
vary log(CL), log(V)
"""


@pytest.fixture(scope="session")
def line():
    """A straight line, for which least squares and the posterior have closed forms."""
    time = np.linspace(0, 5, 12)
    return pd.DataFrame({"time": time, "y": 2 + time + np.random.default_rng(1).normal(0, 0.5, 12)})


@pytest.fixture(scope="session")
def decay():
    time = np.linspace(1, 8, 30)
    noise = np.random.default_rng(2).normal(0, 0.2, 30)
    return pd.DataFrame({"time": time, "y": 10 * np.exp(-0.4 * time) + noise})


@pytest.fixture(scope="session")
def pulsed():
    """A decay with an inflow between 4 and 6 that the fitted models lack."""
    model = "dx = -k*x + 2*(t > 4)*(t < 6); x(0) = 10; y ~ normal(x, s)"
    made = oc.simulate(model, {"k": 0.4, "s": 0.2}, np.linspace(0, 10, 41), noise=True, seed=1)
    return made[["time", "y"]]


@pytest.fixture(scope="session")
def records():
    """Fourteen subjects, with three doses each, censored troughs and awkward ids."""
    times = np.array([0, 0.5, 1, 2, 4, 8, 11, 26, 40])
    table = pd.concat(
        pd.DataFrame({"id": f"${i}^^$<b>", "time": times, "wt": 50.0 + 3 * i}) for i in range(14)
    ).reset_index(drop=True)
    dosed = table.time == 0
    table = table.assign(amt=100 * dosed, ii=12 * dosed, addl=2 * dosed)
    truth = {"ka": 1.5, "CL": 2, "V": 10, "s": 0.15, "sd(CL)": 0.3, "sd(V)": 0.2}
    conc = oc.simulate(ORAL, truth, table, noise=True, seed=3).conc.where(~dosed)
    return table.assign(dv=conc.clip(lower=0.2), cens=(conc < 0.2).astype(int))


@pytest.fixture(scope="session")
def population(records):
    return oc.sample(ORAL, records, seed=1, draws=150, adhesion="exact", progress=False)


@pytest.fixture(scope="session")
def population_fit(records):
    return oc.fit(ORAL, records)


@pytest.fixture(scope="session")
def series(decay):
    model = "dx = -k*x; x(0) = x0; y ~ normal(x, s); half = log(2)/k; D = 20"
    return oc.sample(model, decay, seed=1, progress=False)


@pytest.fixture(scope="session")
def loose(pulsed):
    model = "dx = -k*x; x(0) = 10; y ~ normal(x, 0.2); adhesion(x) = 4"
    return oc.sample(model, pulsed, seed=1, progress=False)


@pytest.fixture(scope="session")
def varying(pulsed):
    model = "dx = -0.4*x + a(t); x(0) = 10; y ~ normal(x, s); twice = 2*a(t)"
    return oc.fit(model, pulsed)


@pytest.fixture(params=["series", "loose", "varying", "population", "population_fit"])
def result(request):
    return request.getfixturevalue(request.param)

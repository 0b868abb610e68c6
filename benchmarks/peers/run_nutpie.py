"""nutpie on PyMC's numba backend, with each ODE solved by hand. It compiles with an empty cache."""

import os
import tempfile

from common import CHAINS, WARMUP, Timer, report, sampler_options

parser = sampler_options()
parser.add_argument("--metrics", nargs="+", default=["low_rank"])
options = parser.parse_args()
cache = tempfile.TemporaryDirectory()
os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache.name}"
os.environ["NUMBA_CACHE_DIR"] = cache.name

with Timer() as importing:
    import numpy as np
    import nutpie
    import pandas as pd
    import pymc as pm
    import pytensor.tensor as pt


def measured(table):
    """The data sets of one workload differ only in these values."""
    if "id" in table:
        return table.conc.to_numpy().reshape(table.id.nunique(), -1)
    return table.drop(columns="time").to_numpy().squeeze()


def oral(table, y):
    log_k = pm.Normal("log_k", np.log([2, 8]), 1, transform=pm.distributions.transforms.ordered)
    ke, ka, V, t = pt.exp(log_k[0]), pt.exp(log_k[1]), pm.LogNormal("V", 0, 1), table.time.values
    mean = 20 * ka / (V * (ka - ke)) * (pt.exp(-ke * t) - pt.exp(-ka * t))
    pm.Normal("fit", mean, pm.HalfNormal("sigma", 2), observed=y)
    return ["ke", "ka", "V", "sigma"], lambda d: [np.exp(d["log_k"]), d["V"], d["sigma"]]


def theoph(table, y):
    """Centred effects, which suit rich data, and a balanced design as one matrix."""
    subjects = table.id.nunique()
    t, dose = (table[column].to_numpy().reshape(subjects, -1) for column in ("time", "dose"))
    centre = pm.Normal("centre", np.log([1.5, 0.04, 0.5]), 1)
    spread = pm.HalfNormal("spread", 1, shape=3)
    u = pm.Normal("u", centre[:, None], spread[:, None], shape=(3, subjects))
    ka, ke, V = pt.exp(u[0]), pt.exp(u[1] - u[2]), pt.exp(u[2])
    scale = dose[:, 0] * ka / (V * (ka - ke))
    mean = scale[:, None] * (pt.exp(-ke[:, None] * t) - pt.exp(-ka[:, None] * t))
    pm.Normal("fit", mean, pm.HalfNormal("sigma", 2), observed=y)
    names = ["ka", "CL", "V", "sd(ka)", "sd(CL)", "sd(V)", "sigma"]
    return names, lambda d: [np.exp(d["centre"]), d["spread"], d["sigma"]]


def chain(table, y):
    """The times are equidistant, so one matrix exponential does, with its powers by doubling."""
    k = pm.LogNormal("k", np.log(0.5), 1, shape=7)
    flows = np.zeros((6, 6, 7))
    for j, (source, sink) in enumerate([(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, None), (5, 2)]):
        flows[source, source, j] = -1
        if sink is not None:
            flows[sink, source, j] = 1
    power = pt.linalg.expm(pt.dot(table.time[0] * flows.reshape(36, 7), k).reshape((6, 6)))
    x = 100 * power[:, :1]
    for _ in range(int(np.ceil(np.log2(len(table))))):
        x = pt.concatenate([x, power @ x], axis=1)
        power = power @ power
    pm.Normal("fit", x[:, : len(table)].T, pm.HalfNormal("sigma", 2, shape=6), observed=y)
    names = [*(f"k{j}" for j in "123456b"), *(f"sigma_x{j}" for j in "123456")]
    return names, lambda d: [d["k"], d["sigma"]]


def sample(table, metric):
    ready = compiled.with_data(y=measured(table))
    settings = {"draws": options.draws, "tune": WARMUP, "chains": CHAINS, "seed": options.seed}
    with Timer() as timer:
        trace = nutpie.sample(ready, adaptation=metric, save_warmup=False, **settings, **quietly)
    draws = dict(zip(names, np.moveaxis(np.dstack(columns(trace["posterior"])), 2, 0), strict=True))
    return {"setting": metric, "cpu": timer.cpu, "draws": draws}


tables = [pd.read_csv(path) for path in options.data]
quietly = {"cores": 1, "progress_bar": False}
with Timer() as compiling:
    with pm.Model() as model:
        build = {"oral": oral, "theoph": theoph, "chain": chain}[options.model]
        y = measured(tables[0])
        names, columns = build(tables[0], pm.Data("y", y, shape=y.shape))
    start = {"log_k": np.log([2.0, 8.0])} if options.model == "oral" else None
    compiled = nutpie.compile_pymc_model(model, backend="numba", initial_points=start)
    nutpie.sample(compiled, draws=5, tune=20, chains=1, seed=0, **quietly)

report(
    tool=f"nutpie {nutpie.__version__}",
    import_cpu=importing.cpu,
    compile_cpu=compiling.cpu,
    runs=[[sample(table, metric) for metric in options.metrics] for table in tables],
)

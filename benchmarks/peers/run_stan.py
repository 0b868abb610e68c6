"""Stan's NUTS with a dense metric on rk45. Programs are built once, in the folder --build."""

import logging
import os
import tempfile
from hashlib import sha256
from pathlib import Path

import cmdstanpy
import pandas as pd
from common import CHAINS, TRUTH, WARMUP, Timer, report, sampler_options, starts

parser = sampler_options()
parser.add_argument("--build", type=Path, required=True)
options = parser.parse_args()
logging.getLogger("cmdstanpy").disabled = True
# conda's CPPFLAGS come last on the compiler's command line, where they would override -O3.
os.environ["CPPFLAGS"] = os.environ.get("CPPFLAGS", "").replace("-O2", "-O3")

version = ".".join(map(str, cmdstanpy.cmdstan_version() or ()))
text = (Path(__file__).parent / "stan" / f"{options.model}.stan").read_bytes()
source = options.build / f"{options.model}_{sha256(text + version.encode()).hexdigest()[:8]}.stan"
if not source.exists():
    source.write_bytes(text)
model = cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True})

table = pd.read_csv(options.data[0])
data = {"N": len(table), "t": table.time.values, "y": table.drop(columns="time").values}
with tempfile.TemporaryDirectory() as folder:
    with Timer() as timer:
        fit = model.sample(
            data,
            inits=starts(options.model, options.seed),
            chains=CHAINS,
            parallel_chains=1,
            seed=options.seed,
            iter_warmup=WARMUP,
            iter_sampling=options.draws,
            metric="dense_e",
            step_size=0.01,
            output_dir=folder,
            show_progress=False,
        )
    values = fit.draws()
draws = {name: values[:, :, fit.column_names.index(name)].T for name in TRUTH[options.model]}
report(tool=f"Stan {version}", runs=[[{"setting": "rk45", "cpu": timer.cpu, "draws": draws}]])

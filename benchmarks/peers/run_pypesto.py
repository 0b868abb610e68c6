"""pyPESTO, with AMICI and fides, on a PEtab problem: independent starts for some CPU seconds.

    python run_pypesto.py PROBLEM.yaml SECONDS SEED

Prints each start's log likelihood and CPU time as JSON. Compiling the model is not timed.
"""

import json
import logging
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for cmake
warnings.simplefilter("ignore")

import numpy as np  # noqa: E402
import petab.v1 as petab  # noqa: E402
import pypesto.optimize  # noqa: E402
import pypesto.petab  # noqa: E402

source, seconds, seed = Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
logging.disable(logging.ERROR)
with tempfile.TemporaryDirectory() as folder:
    importer = pypesto.petab.PetabImporter(
        petab.Problem.from_yaml(source), output_folder=folder, model_name=source.stem
    )
    problem = importer.create_problem()
    optimizer = pypesto.optimize.FidesOptimizer(options={"maxiter": 1000}, verbose=0)
    np.random.seed(seed)  # pyPESTO draws its starts from there
    starts = []
    while sum(cpu for _, cpu in starts) < seconds:
        began = time.process_time()
        found = pypesto.optimize.minimize(problem, optimizer, n_starts=1, progress_bar=False)
        starts.append((-found.optimize_result[0].fval, time.process_time() - began))
print(json.dumps({"tool": f"pyPESTO {pypesto.__version__}", "starts": starts}))

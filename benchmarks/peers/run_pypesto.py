"""pyPESTO, with AMICI and fides, on a PEtab problem: independent starts for some CPU seconds.

    python run_pypesto.py PROBLEM.yaml SECONDS SEED

Prints each start's log likelihood and CPU time as JSON. Compiling the model is not timed.
"""

import json
import time

from pypesto_problem import problem_of_arguments

with problem_of_arguments() as (problem, _, seconds):
    import pypesto.optimize

    optimizer = pypesto.optimize.FidesOptimizer(options={"maxiter": 1000}, verbose=0)
    starts = []
    while sum(cpu for _, cpu in starts) < seconds:
        began = time.process_time()
        found = pypesto.optimize.minimize(problem, optimizer, n_starts=1, progress_bar=False)
        starts.append((-found.optimize_result[0].fval, time.process_time() - began))
print(json.dumps({"tool": f"pyPESTO {pypesto.__version__}", "starts": starts}))

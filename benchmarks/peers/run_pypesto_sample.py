"""pyPESTO's samplers on a PEtab problem, each for about so many CPU seconds.

    python run_pypesto_sample.py PROBLEM.yaml SECONDS SEED

Each starts at the best known optimum, and the first fifth of its draws is dropped. Prints them as
JSON, on the linear scale. Compiling the model is not timed.
"""

import json
import time

import numpy as np
from pypesto_problem import problem_of_arguments

with problem_of_arguments() as (problem, source, seconds):
    from pypesto import sample

    start = np.array(problem.get_reduced_vector(source.get_x_nominal(scaled=True)))
    names = problem.get_reduced_vector(problem.x_names)
    quiet = {"show_progress": False}
    makers = {
        "adaptive Metropolis": lambda: sample.AdaptiveMetropolisSampler(quiet),
        "adaptive parallel tempering": lambda: sample.AdaptiveParallelTemperingSampler(
            sample.AdaptiveMetropolisSampler(quiet), n_chains=3, options=quiet
        ),
    }
    runs = []
    for setting, make in makers.items():
        sampler, began = make(), time.process_time()
        sampler.initialize(problem, start)
        while (cpu := time.process_time() - began) < seconds:
            sampler.sample(500)
        trace = sampler.get_samples().trace_x[0]
        scales = problem.get_reduced_vector(problem.x_scales)
        draws = {
            name: [(10**x if scale == "log10" else x).tolist()]
            for name, scale, x in zip(names, scales, trace[len(trace) // 5 :].T, strict=True)
        }
        runs.append({"setting": setting, "cpu": cpu, "draws": draws})
print(json.dumps({"tool": "pyPESTO", "runs": runs}))

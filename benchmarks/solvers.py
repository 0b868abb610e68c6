"""Effective draws per CPU second, beside samplers that solve the ODE. The target is on the better.

The peers start within 10% of the true values, and we are given no start.
"""

import platformdirs

from benchmarks import samplers, workloads
from benchmarks.bench import Absent, Bench
from benchmarks.tables import Row

WORKLOADS = {
    "oral": ("oral", workloads.oral),
    "lotka": ("lotka", workloads.lotka),
    "fhn": ("fhn_priors", workloads.fhn),
}
DRAWS, TARGET = 1000, 10


def run(bench: Bench) -> list[Row]:
    # Stan's programs take a minute each to build, which is not timed, so they are kept.
    builds = platformdirs.user_cache_path("odecomp-benchmarks", ensure_exists=True)
    peers = [("stan", "run_stan.py", "--build", builds), ("python", "run_numpyro.py")]
    rows = []
    for workload in bench.chosen(WORKLOADS):
        model, make = WORKLOADS[workload]
        data = bench.data(workload, make)
        arguments = [workload, data, "--draws", DRAWS, "--seed", bench.seed]
        found: list[tuple[str, Row | None]] = []
        for command, script, *extra in peers:
            try:
                output = bench.peer(
                    command, script, *arguments, *extra, digest=samplers.digest_peer
                )
                found.append((output["tool"], samplers.fastest(output["runs"][0])))
            except Absent as absent:
                found.append((str(absent), None))
        present = [theirs for _, theirs in found if theirs]
        best = samplers.fastest(present) if present else {"ess": samplers.USUAL_ESS}
        mine = samplers.ours(workloads.model_file(model), data, bench.seed, best["ess"])
        for tool, theirs in found:
            target = TARGET if theirs is best else None
            rows.append(samplers.compared(workload, mine, tool, theirs, target))
    return rows

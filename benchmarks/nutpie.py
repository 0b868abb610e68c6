"""Effective draws per CPU second, beside nutpie given each model's solution in closed form."""

from pathlib import Path

from benchmarks import samplers, workloads
from benchmarks.bench import Absent, Bench
from benchmarks.tables import Row

#: By workload: model, data, data sets, nutpie's draws in each chain, its metrics, and the target.
WORKLOADS = {
    "oral": ("oral", workloads.oral, 2, 1000, ["low_rank", "diag"], 3),
    "chain": ("chain", workloads.chain, 2, 1000, ["low_rank", "diag"], 3),
    "theoph": ("theoph", workloads.theoph, 1, 1000, ["low_rank", "diag"], 3),
    "pop1000": ("theoph", workloads.population, 1, 500, ["diag"], 10),
}


def data_files(bench: Bench, workload: str) -> list[Path]:
    _, make, count, *_ = WORKLOADS[workload]
    names = [f"{workload}-{k + 1}" for k in range(count)] if count > 1 else [workload]
    return [bench.data(name, make) for name in names]


def peer(bench: Bench, workload: str) -> Row:
    model, _, _, draws, metrics, _ = WORKLOADS[workload]
    arguments = [model, *data_files(bench, workload), "--draws", draws, "--seed", bench.seed]
    arguments += ["--metrics", *metrics]
    return bench.peer("python", "run_nutpie.py", *arguments, digest=samplers.digest_peer)


def run(bench: Bench) -> list[Row]:
    rows = []
    for workload in bench.chosen(WORKLOADS):
        model, *_, target = WORKLOADS[workload]
        for k, data in enumerate(data_files(bench, workload)):
            try:
                found = peer(bench, workload)
                tool, theirs = found["tool"], samplers.fastest(found["runs"][k])
            except Absent as absent:
                tool, theirs = str(absent), None
            ess = theirs["ess"] if theirs else samplers.USUAL_ESS
            mine = samplers.ours(workloads.model_file(model), data, bench.seed, ess)
            rows.append(samplers.compared(data.stem, mine, tool, theirs, target))
    return rows

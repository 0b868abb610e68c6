"""Seconds of whole processes on the oral model, beside nutpie from import to last draw."""

import compileall
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import odecomp
from benchmarks import nutpie, workloads
from benchmarks.bench import Absent, Bench
from benchmarks.tables import Row, against

_REPEATS = 3


def run(bench: Bench) -> list[Row]:
    # pip does this for the peers, but not for a checkout.
    compileall.compile_dir(Path(odecomp.__file__).parent, quiet=2)
    model, data = workloads.model_file("oral"), nutpie.data_files(bench, "oral")[0]
    cache = bench.folder / "cache"
    values = [f"--set={name}={value}" for name, value in workloads.ORAL_TRUTH.items()]
    # Each of these has equations, and so a kernel, that the cache has not seen.
    unseen = [model.read_text().replace("ke*Ce", f"ke*Ce*1.000{k + 1}") for k in range(_REPEATS)]
    first = _process("sample, first run with an empty cache", cache, [["sample", model, data]])
    new = _process("sample, a new model", cache, [["sample", text, data] for text in unseen])
    others: dict[str, list[str | Path]] = {
        "sample, a seen model": ["sample", model, data],
        "fit": ["fit", model, data],
        "simulate": ["simulate", model, *values, "--times", "0:2:0.025"],
        "explain": ["explain", model],
        "export": ["export", model, "--knots", "0:2:0.1", "-o", bench.folder / "kernel.py"],
        "--help": ["--help"],
    }
    rows = [_process(name, cache, [line] * _REPEATS) for name, line in others.items()]
    rows.append(_process("a syntax error", cache, [["sample", "dx = -k*", data]] * _REPEATS, 2))
    try:
        theirs = nutpie.peer(bench, "oral")
    except Absent as absent:
        return [first | {"peer": str(absent)}, new | {"peer": str(absent)}, *rows]
    whole = theirs["import_cpu"] + theirs["compile_cpu"] + theirs["runs"][0][0]["cpu"]
    for row, part, cpu, target in (
        (first, "compile", theirs["compile_cpu"], 1),
        (new, "import, compile and sample", whole, 10),
    ):
        row |= {"peer": f"{theirs['tool']}: {part}", "its CPU s": cpu}
        row |= against(cpu / row["CPU s"], target)
    return [first, new, *rows]


def _process(name: str, cache: Path, lines: list[list[str | Path]], status: int = 0) -> Row:
    """The median cost of running the command with each of these lines of arguments."""
    environment = os.environ | {"ODECOMP_CACHE": str(cache)}
    walls, cpus = [], []
    for line in lines:
        wall, cpu = time.perf_counter(), _children_cpu()
        command = [sys.executable, "-m", "odecomp", *line]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode != status:
            raise RuntimeError(f"{name} ended with status {done.returncode}:\n{done.stderr}")
        walls.append(time.perf_counter() - wall)
        cpus.append(_children_cpu() - cpu)
    return {"command": name, "wall s": median(walls), "CPU s": median(cpus)}


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

"""Time odecomp beside its peers, on freshly seeded data, and print Markdown tables."""

import argparse
import os
import platform
import secrets
import shlex
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

#: These groups' `run` takes the `Bench`.
WITH_BENCH = (
    "nutpie",
    "solvers",
    "fitting",
    "published",
    "posteriors",
    "trials",
    "startup",
    "scaling",
    "misfit",
)
GROUPS = (*WITH_BENCH, "export", "reading", "results", "studies")
#: The commands that start the peers, each of which may need an environment of its own.
PEERS = {
    "python": "a Python with nutpie, pymc, numpyro, diffrax and pandas",
    "stan": "a Python with cmdstanpy and pandas that finds CmdStan and a C++ compiler",
    "pypesto": "a Python with pypesto[amici], petab and fides",
    "nlmixr2": "an Rscript with nlmixr2",
    "nlme": "an Rscript with nlme",
}
#: Read when the libraries load, here and in every peer.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; by default all")
    add("--seed", type=int, help="of the data and the samplers; by default a fresh one")
    add("--only", nargs="+", default=[], metavar="NAME", help="workloads, such as oral or rows")
    add("--keep", type=Path, metavar="FILE", help="store the peers' results as JSON, and reuse "
        "them with their seed. For tuning only: the ratios are then not of one run")  # fmt: skip
    for name, meaning in PEERS.items():
        variable = f"BENCH_{name.upper()}"
        default = os.environ.get(variable, "Rscript" if name == "nlme" else "")
        add(f"--{name}", default=default, metavar="COMMAND", help=f"{meaning} [${variable}]")
    chosen = parser.parse_args()
    if unknown := set(chosen.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(sorted(unknown))}")
    return chosen


def main() -> None:
    chosen = options()
    os.environ.update(ONE_THREAD)
    from benchmarks.bench import Bench, kept_seed
    from benchmarks.tables import markdown
    from odecomp import __version__

    seeds = (chosen.seed, kept_seed(chosen.keep), secrets.randbelow(10**6))
    seed = next(seed for seed in seeds if seed is not None)
    commands = {name: shlex.split(getattr(chosen, name)) for name in PEERS}
    print(f"odecomp {__version__}, Python {platform.python_version()}, ", end="")
    print(f"{platform.machine()} with {os.cpu_count()} cores, seed {seed}", flush=True)
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(seed, Path(folder), commands, chosen.keep, chosen.only)
        for group in chosen.groups or GROUPS:
            try:
                module = import_module(f"benchmarks.{group}")
                rows = module.run(bench) if group in WITH_BENCH else module.run()
            except Exception:  # the other groups' figures are still worth their minutes
                traceback.print_exc()
                failed.append(group)
                continue
            title = str(module.__doc__).splitlines()[0]
            print(f"\n## {group}\n\n{title}\n\n{markdown(rows)}", flush=True)
    if failed:
        sys.exit(f"These groups failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

"""Published models with their real data, from the PEtab benchmark collection."""

import re

import numpy as np
import pandas as pd
import pytest
from oracles import codes

import odecomp as oc

#: The best log likelihoods that the collection records.
BEST = {"Boehm": -138.222, "Bruno": 46.688, "Crauste": -190.964, "Rahman": -21.153}


def problem(shared, name):
    folder = shared / "published" / name
    return (folder / "model.ode").read_text(encoding="utf-8"), pd.read_csv(folder / "data.csv")


def restated(text, table, rng):
    """The same problem with its lines shuffled, and a new unit for time and for every name."""
    model, tick = oc.compile(text), 10.0 ** rng.integers(-4, 5)
    units = {name: 10.0 ** rng.integers(-4, 5) for name in (*model.states, *model.parameters)}
    units["t"] = tick

    def old(side):
        return re.sub(
            r"\b\w+\b", lambda m: f"({m[0]}/{units[m[0]]})" if m[0] in units else m[0], side
        )

    lines = []
    for line in text.strip().splitlines():
        if found := re.fullmatch(r"(\S+) < (\w+) < (\S+)", line):
            low, name, high = found.groups()
            line = f"{float(low) * units[name]} < {name} < {float(high) * units[name]}"
        elif found := re.fullmatch(r"(\w+)('|\(0\)) = (.*)", line):
            unit = units[found[1]] / (tick if found[2] == "'" else 1)
            line = f"{found[1]}{found[2]} = {unit}*({old(found[3])})"
        else:
            line = old(line)
        lines.append(line)
    return "\n".join(rng.permutation(lines)), table.assign(time=table.time * tick)


@pytest.mark.parametrize("seed", [None, 0, 1])
@pytest.mark.parametrize("name", BEST)
def test_the_best_known_optimum_is_reached(shared, name, seed):
    text, table = problem(shared, name)
    if seed is not None:
        text, table = restated(text, table, np.random.default_rng(seed))
    result = oc.fit(text, table, progress=False)
    assert result.statistics["log_likelihood"] == pytest.approx(BEST[name], abs=0.1)
    assert {"not-converged", "uncertain-optimum"}.isdisjoint(codes(result))

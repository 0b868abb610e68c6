"""Values and priors under the names, and in the order, that results show."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.objective import Objective
from odecomp.inference.population import PopulationObjective
from odecomp.inference.space import Space, roughness_name
from odecomp.language.model import Model
from odecomp.smoothing.marginal import adhesion_name


def summary_names(model: Model) -> list[str]:
    """Every name that a summary may hold, apart from definitions."""
    names = [*model.parameters, *map(model.initial_name, model.states)]
    names += [f"sd({name})" for block in model.blocks for name in block.names]
    names += [f"corr({a},{b})" for block in model.blocks for a, b in combinations(block.names, 2)]
    return [*names, *map(roughness_name, model.functions), *map(adhesion_name, model.states)]


def named_values(
    model: Model, space: Space, values: Mapping[str, Any], size: int
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """`Outcome.values` and `Outcome.functions`."""
    chosen = set(space.fixed).intersection(map(roughness_name, model.functions))
    shown = [name for name in summary_names(model) if name in values and name not in chosen]
    named = {name: np.array(np.broadcast_to(values[name], size), float) for name in shown}
    return named, {name: values[name] for name in model.functions}


def own_priors(objective: Objective) -> dict[str, str]:
    """The priors of each subject's uncertain or estimated starts."""
    if not isinstance(objective, PopulationObjective):
        return {}
    model, described = objective.marginal.exact.model, {}
    for name, prior in objective.effects.starts.items():
        arguments = ", ".join(str(argument.evalf(3)) for argument in prior.arguments)
        default = "" if name in map(model.initial_name, model.initial) else " (default)"
        described[name] = f"{prior.family}({arguments}), for each subject{default}"
    return described

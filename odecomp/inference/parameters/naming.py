"""Values and priors under the names, and in the order, that results show."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.parameters.effects import Effects
from odecomp.inference.parameters.space import Space
from odecomp.language.model import Model
from odecomp.parameters import adhesion_name, corr_names, roughness_name, sd_name


def summary_names(model: Model) -> list[str]:
    """Every name that a summary may hold, apart from definitions."""
    model = model.declared
    names = [*model.parameters, *map(model.initial_name, model.states)]
    names += [sd_name(name) for block in model.blocks for name in block.names]
    names += [name for name in model.fixed if name not in names]
    names += [name for block in model.blocks for name in corr_names(block.names)]
    return [*names, *map(roughness_name, model.functions), *map(adhesion_name, model.states)]


def named_values(
    model: Model, space: Space, values: Mapping[str, Any], size: int
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """`Outcome.values` and `Outcome.functions`."""
    chosen = set(space.fixed).intersection(map(roughness_name, model.functions))
    shown = [name for name in summary_names(model) if name in values and name not in chosen]
    named = {name: np.array(np.broadcast_to(values[name], size), float) for name in shown}
    return named, {name: values[name] for name in model.functions}


def own_priors(model: Model, effects: Effects) -> dict[str, str]:
    """The priors of each subject's uncertain or estimated starts."""
    described = {}
    for name, prior in effects.starts.items():
        arguments = ", ".join(str(argument.evalf(3)) for argument in prior.arguments)
        default = "" if name in map(model.initial_name, model.initial) else " (default)"
        described[name] = f"{prior.family}({arguments}), for each subject{default}"
    return described

"""Draws and measurements as datasets in ArviZ's schema."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from odecomp.inference.outcome import Outcome
from odecomp.results.tables import shared_columns
from odecomp.version import __version__

_DIMENSIONS = ("chain", "draw", "subject")


def netcdf_names(names: Iterable[str]) -> dict[str, str]:
    """The user's names, with an underscore after one that is also a dimension's."""
    found: dict[str, str] = {}
    for name in names:
        valid = name
        while valid in _DIMENSIONS or valid in found.values():
            valid += "_"
        found[name] = valid
    return found


def arviz_groups(outcome: Outcome) -> dict[str, xr.Dataset]:
    groups = {"posterior": _posterior(outcome)} if outcome.chains else {}
    if outcome.chains and outcome.subject_values:
        groups["posterior_subjects"] = _subjects(outcome)
    return groups | {"observed_data": _observed(outcome)}


def draws_tree(outcome: Outcome) -> xr.DataTree:
    return xr.DataTree.from_dict(arviz_groups(outcome))


def _indexed(variables: dict[str, tuple[tuple[str, ...], np.ndarray]]) -> xr.Dataset:
    names = netcdf_names(variables)
    dataset = xr.Dataset(
        {names[name]: variable for name, variable in variables.items()},
        attrs={"inference_library": "odecomp", "inference_library_version": __version__},
    )
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def _posterior(outcome: Outcome) -> xr.Dataset:
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        name: (("chain", "draw"), x.reshape(outcome.chains, -1).copy())
        for name, x in shared_columns(outcome).items()
    }
    for name, x in outcome.functions.items():
        dims = ("chain", "draw", f"coefficient({name})")
        variables[name] = dims, x.T.reshape(outcome.chains, -1, len(x)).copy()
    return _indexed(variables)


def _subjects(outcome: Outcome) -> xr.Dataset:
    """Fewer of these draws are kept, so they cannot share the posterior's `draw` dimension."""
    dataset = _indexed(
        {
            name: (_DIMENSIONS, x.T.reshape(outcome.chains, -1, len(x)).copy())
            for name, x in outcome.subject_values.items()
        }
    )
    kept = outcome.subject_columns[: dataset.sizes["draw"]]
    return dataset.assign_coords(draw=kept, subject=list(outcome.dataset.ids or [0]))


def _observed(outcome: Outcome) -> xr.Dataset:
    dataset, variables, coordinates = outcome.dataset, {}, {}
    rows = dataset.observed
    for i, observation in enumerate(outcome.model.observations):
        name, own = observation.name, rows.observation == i
        dim = f"row({name})"
        variables[name] = (dim,), rows.value[own]
        coordinates[f"time({name})"] = dim, rows.time[own]
        if dataset.ids is not None:
            owner = dataset.occasions.subject[rows.occasion[own]]
            coordinates[f"id({name})"] = dim, np.array(dataset.ids)[owner]
        if rows.censored[own].any():
            coordinates[f"censored({name})"] = dim, rows.censored[own]
    return _indexed(variables).assign_coords(coordinates)  # type: ignore[arg-type]

"""Draws and measurements as datasets in ArviZ's schema."""

import numpy as np
import xarray as xr

from odecomp.inference.outcome import Outcome
from odecomp.results.tables import shared_columns
from odecomp.version import __version__

Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]

_DIMENSIONS = ("chain", "draw", "column", "subject", "row")


def stored_name(name: str) -> str:
    """The user's name, with one more underscore if it could be taken for a dimension's."""
    return f"{name}_" if name.rstrip("_") in _DIMENSIONS else name


def values_group(sampled: bool) -> str:
    return "posterior" if sampled else "estimate"


def arviz_groups(outcome: Outcome) -> dict[str, xr.Dataset]:
    """Subjects keep fewer draws, so theirs cannot share a group with the population's."""
    variables = {name: _by_column(outcome, x) for name, x in shared_columns(outcome).items()}
    for name, x in outcome.functions.items():
        variables[name] = _by_column(outcome, x, f"coefficient({name})")
    group = values_group(bool(outcome.chains))
    groups = {group: indexed(variables), "observed_data": _observed(outcome)}
    if outcome.subject_values:
        own = {
            name: _by_column(outcome, x, "subject") for name, x in outcome.subject_values.items()
        }
        groups[f"{group}_subjects"] = indexed(own).assign_coords(subject=_labels(outcome))
        if outcome.chains:
            kept = outcome.subject_columns.reshape(outcome.chains, -1)[0]
            groups[f"{group}_subjects"].coords["draw"] = kept
    return groups


def draws_tree(outcome: Outcome) -> xr.DataTree:
    return xr.DataTree.from_dict(arviz_groups(outcome)).copy(deep=True)


def indexed(variables: Variables) -> xr.Dataset:
    dataset = xr.Dataset(
        {stored_name(name): variable for name, variable in variables.items()},
        attrs={"inference_library": "odecomp", "inference_library_version": __version__},
    )
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def _by_column(outcome: Outcome, x: np.ndarray, *more: str) -> tuple[tuple[str, ...], np.ndarray]:
    if not outcome.chains:
        return ("column", *more), x.T
    return ("chain", "draw", *more), x.T.reshape(outcome.chains, -1, *x.shape[:-1])


def _labels(outcome: Outcome) -> np.ndarray:
    labels = np.array(outcome.dataset.ids or [0])
    return labels.astype(object) if labels.dtype.kind == "U" else labels


def _observed(outcome: Outcome) -> xr.Dataset:
    dataset, rows = outcome.dataset, outcome.dataset.observed
    variables: Variables = {}
    coordinates = {}
    for i, observation in enumerate(outcome.model.observations):
        name, own = observation.name, rows.observation == i
        dim = f"row({name})"
        variables[name] = (dim,), rows.value[own]
        coordinates[f"time({name})"] = dim, rows.time[own]
        if dataset.ids is not None:
            owner = dataset.segments.subject[rows.segment[own]]
            coordinates[f"id({name})"] = dim, _labels(outcome)[owner]
        if rows.censored[own].any():
            coordinates[f"censored({name})"] = dim, rows.censored[own]
    return indexed(variables).assign_coords(coordinates)

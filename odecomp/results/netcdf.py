"""An outcome as a netCDF file, and back.

Beside ArviZ's groups, `constant_data` holds the cleaned table. The root's attributes hold the
model text and, as JSON, the settings and the rest of the record. Nothing is pickled.
"""

import json
import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import xarray as xr

from odecomp import language
from odecomp.arrays import Floats
from odecomp.data import Account, Cleaned, Clock, read_data
from odecomp.errors import DataError
from odecomp.files import replacing
from odecomp.inference.outcome import Finding, Outcome
from odecomp.likelihood.numerics import Numerics
from odecomp.results.inference_data import arviz_groups, indexed, stored_name, values_group
from odecomp.solver.functions import FunctionBasis
from odecomp.version import __version__

FORMAT = 1

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FOREIGN = "this is not a result that odecomp saved. Give a file written by `save` or by `-o`"


def write(outcome: Outcome, path: str | os.PathLike[str]) -> None:
    table = outcome.dataset.table
    groups = arviz_groups(outcome)
    groups["constant_data"] = indexed({n: (("row",), c.to_numpy()) for n, c in table.items()})
    checksums = {
        f"/{path}": {n: {"fletcher32": True} for n, x in group.items() if _is_numbers(x)}
        for path, group in groups.items()
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {
        "odecomp_format": FORMAT,
        "odecomp_version": __version__,
        "model": outcome.model.text,
        "settings": json.dumps(dict(outcome.settings), default=_plain),
        "record": json.dumps(_record(outcome), default=_plain),
    }
    # HDF5 cannot recover from a full disk, so the file is made in memory and written by Python.
    content = tree.to_netcdf(engine="h5netcdf", encoding=checksums)
    with replacing(os.path.expanduser(path)) as scratch:
        scratch.write_bytes(content)


def _is_numbers(x: xr.DataArray) -> bool:
    return x.dtype.kind in "fi" and x.size > 0


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _record(outcome: Outcome) -> dict[str, Any]:
    dataset, numerics = outcome.dataset, asdict(outcome.numerics)
    numerics["papers"] = not numerics.pop("about_solution")
    return {
        "observations": [observation.name for observation in outcome.model.observations],
        "columns": list(dataset.table),
        "dataset": {"ids": dataset.ids, "file": dataset.file, "dosed": dataset.dosed},
        "missing": dict(dataset.missing),
        "clock": asdict(dataset.clock),
        "account": asdict(dataset.account),
        "numerics": numerics,
        "values": list(outcome.values),
        "subject_values": list(outcome.subject_values),
        "priors": dict(outcome.priors),
        "findings": [asdict(finding) for finding in outcome.findings],
        "statistics": dict(outcome.statistics),
        "chains": outcome.chains,
        "steps": outcome.steps,
        "bounds": dict(outcome.bounds),
        "ends": dict(outcome.ends),
        "freedom": outcome.freedom,
        "freedoms": outcome.freedoms,
        "fitted_means": outcome.fitted_means,
        "subject_columns": outcome.subject_columns,
        "subject_steps": outcome.subject_steps,
    }


def read(path: str | os.PathLike[str]) -> Outcome:
    file = os.path.expanduser(path)
    _check_signature(file)
    try:
        with xr.open_datatree(file, engine="h5netcdf", decode_cf=False, phony_dims="sort") as tree:
            refusal = _refusal(tree.attrs)
            if not refusal:
                return _outcome(tree.load())
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise DataError(
            f"the file is cut short or damaged. Copy it again, or repeat the fit ({error})", file
        ) from None
    raise DataError(refusal, file)


def _check_signature(file: str) -> None:
    try:
        with open(file, "rb") as stream:
            opening = stream.read(len(_SIGNATURE))
    except OSError as error:
        raise DataError(f"the file cannot be read: {error.strerror}", file) from None
    if not opening:
        raise DataError("the file is empty. Save the result again", file)
    if not _SIGNATURE.startswith(opening):
        raise DataError(_FOREIGN, file)


def _refusal(attributes: dict[Any, Any]) -> str:
    if "odecomp_format" not in attributes:
        return _FOREIGN
    if (found := int(attributes["odecomp_format"])) <= FORMAT:
        return ""
    return (
        f"the file has format {found}, from odecomp {attributes.get('odecomp_version', '?')}, and "
        f"odecomp {__version__} reads formats up to {FORMAT}. Upgrade odecomp"
    )


def _outcome(tree: xr.DataTree) -> Outcome:
    record, text = json.loads(tree.attrs["record"]), tree.attrs["model"]
    # With a line end, the text cannot be taken for the name of a file.
    model = language.observing(language.compile(f"{text}\n"), record["observations"])
    unknowns = {*record["values"], *record["subject_values"]}
    estimated = (state for state in model.states if model.initial_name(state) in unknowns)
    model = replace(model, text=text, estimated_starts=frozenset(estimated))
    table = {name: tree["constant_data"][stored_name(name)].values for name in record["columns"]}
    model, dataset = read_data(model, Cleaned(table), whole=False)
    # Files from before these two were recorded have plain times and no account.
    clock, account = Clock(**record.get("clock", {})), Account(**record.get("account", {}))
    dataset = replace(dataset, clock=clock, account=account)
    numerics = _tuples(record["numerics"])
    numerics["about_solution"] = not numerics.pop("papers")
    numerics["bases"] = {name: FunctionBasis(**basis) for name, basis in numerics["bases"].items()}
    group, chains = values_group(bool(record["chains"])), record["chains"]

    def arrays(path: str, names: list[str]) -> dict[str, Floats]:
        found = {name: np.asarray(tree[path][stored_name(name)]) for name in names}
        joined = {n: x.reshape(-1, *x.shape[2:]) if chains else x for n, x in found.items()}
        return {name: np.ascontiguousarray(x.T) for name, x in joined.items()}

    return Outcome(
        model=model,
        dataset=replace(dataset, missing=record["missing"], **_tuples(record["dataset"])),
        settings=json.loads(tree.attrs["settings"]),
        numerics=Numerics(**numerics),
        values=arrays(group, record["values"]),
        functions=arrays(group, list(model.functions)),
        priors=record["priors"],
        findings=tuple(Finding(**finding) for finding in record["findings"]),
        statistics=record["statistics"],
        chains=chains,
        steps=np.array(record["steps"], float),
        bounds=_tuples(record["bounds"]),
        ends=_tuples(record.get("ends", {})),
        freedom=record["freedom"],
        freedoms=np.array(record.get("freedoms", []), float),
        fitted_means=record.get("fitted_means", 0.0),
        subject_values=arrays(f"{group}_subjects", record["subject_values"]),
        subject_columns=np.array(record["subject_columns"], np.int64),
        subject_steps=np.array(record["subject_steps"], float),
    )


def _tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(x) if isinstance(x, list) else x for name, x in record.items()}

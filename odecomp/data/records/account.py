"""The record of how a table was read, for the summary and the plots."""

from odecomp.data.dataset import Account
from odecomp.data.files.names import split_unit
from odecomp.data.files.table import Table
from odecomp.data.records.layout import Layout
from odecomp.data.records.measurements import Measurements
from odecomp.language.model import Model

_ROLES = {
    "id": "subject",
    "evid": "kind of event",
    "amt": "dose",
    "cmt": "compartment",
    "rate": "rate of infusion",
    "dur": "length of infusion",
    "ii": "dosing interval",
    "addl": "additional doses",
    "ss": "steady state",
    "mdv": "no measurement",
    "dvid": "which observation",
    "cens": "censoring",
    "loq": "lower limit",
    "lod": "limit of detection",
    "uloq": "upper limit",
}


def account_of(
    model: Model, table: Table, layout: Layout, measured: Measurements, restarted: bool
) -> Account:
    roles: dict[str, list[str]] = {}
    units: dict[str, str] = {}
    named = [(column, _role(role)) for role, column in layout.roles.items() if role != "dv"]
    if measured.names is not None and "dvid" not in layout.roles:
        named.append((layout.roles["cmt"], _ROLES["dvid"]))
    named += [(part, "part of the subject") for part in layout.options.id_parts]
    read = {source.column for source in model.inputs.values() if not source.occasions}
    named += [(column, f"input {name}") for name, column in layout.inputs.items() if name in read]
    varied = [name for name in model.occasion_columns if name in layout.inputs]
    named += [(layout.inputs[name], f"`by {name}`") for name in varied]
    for one in measured.series.values():
        if one.column is not None:
            named.append((one.column, f"measures {one.name}"))
            if (unit := table.unit(one.column)) and (layout.measured or len(measured.series) == 1):
                units.setdefault(one.name, unit)
    for column, role in named:
        roles.setdefault(column, []).append(role)
    if "dvid" in layout.roles and measured.names is not None:
        for label in table.labels(layout.roles["dvid"]).levels[: 10 * len(measured.series)]:
            name, unit = split_unit(label)
            if unit and name in measured.series:
                units.setdefault(name, unit)
    remarks = [*table.remarks, *(f"{key} is {x:g}" for key, x in layout.options.limits.items())]
    if restarted:
        remarks.append("Where an occasion sets the clock back, the states start afresh")
    return Account(
        sheet=table.sheet,
        roles={column: " and ".join(roles[column]) for column in table.names if column in roles},
        units=units,
        unused=[name for name in table.names if name not in roles and table.holds_numbers(name)],
        remarks=remarks,
    )


def _role(role: str) -> str:
    kind, _, observation = role.removesuffix(")").partition("(")
    return _ROLES.get(kind, kind) + f" of {observation}" * bool(observation)

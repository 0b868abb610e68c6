"""The `example` command.

An example is NAME.ode and NAME.csv in odecomp/examples. The model's first line is its title, and
its comments "Data:" and "Run:" say whether the data are real or simulated, and what to type.
"""

import os
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import click

from odecomp.cli import outputs
from odecomp.cli.program import Refusal
from odecomp.errors import did_you_mean
from odecomp.files import replacing


@dataclass(frozen=True)
class Example:
    title: str
    data: str
    command: str


def catalogue() -> dict[str, Example]:
    found = {}
    for file in (files("odecomp") / "examples").iterdir():
        if file.name.endswith(".ode"):
            text = file.read_text(encoding="utf-8")
            notes = dict(re.findall(r"^# (Data|Run): ([\w .-]+)", text, re.MULTILINE))
            title = text.splitlines()[0].removeprefix("# ")
            found[file.name.removesuffix(".ode")] = Example(title, notes["Data"], notes["Run"])
    return dict(sorted(found.items()))


@click.command()
@click.argument("name", required=False)
def example(name: str | None) -> None:
    """List the bundled examples, or copy one here.

    The files are NAME.ode and NAME.csv. No file of yours is overwritten.
    """
    examples = catalogue()
    if name is None:
        for key, one in examples.items():
            click.echo(f"{key:<11}{one.data + ' data':<16}{one.title}")
        click.echo("\nCopy one here with: odecomp example NAME")
        return
    if name not in examples:
        cure = f"{did_you_mean(name, examples)} Choose from {', '.join(examples)}.".strip()
        raise Refusal(f"there is no example {name!r}. {cure}")
    _copy([Path(f"{name}.ode"), Path(f"{name}.csv")])
    chosen = examples[name]
    click.echo(f"{chosen.title}, with {chosen.data} data.")
    click.echo(f"{name}.ode and {name}.csv are here. Now run:\n\n    {chosen.command}")


def _copy(paths: list[Path]) -> None:
    contents = {path: (files("odecomp") / "examples" / path.name).read_bytes() for path in paths}
    missing = [path for path in paths if not os.path.lexists(path)]
    for path in paths:
        if path not in missing and not (path.is_file() and path.read_bytes() == contents[path]):
            raise Refusal(
                f"{path} exists and differs from the example, so nothing was copied. "
                "Rename it, or use another folder"
            )
    outputs.check(missing, [])
    for path in missing:
        with replacing(path) as scratch:
            scratch.write_bytes(contents[path])

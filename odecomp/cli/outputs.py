"""Where results go: checked before the work starts, and written whole or not at all."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import click

from odecomp.cli.program import Refusal
from odecomp.files import replacing

STDOUT = Path("-")


def check(outputs: Iterable[Path | None], inputs: Iterable[object]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    read = [path for path in inputs if isinstance(path, Path)]
    written: list[Path] = []
    for path in outputs:
        if path is None or path == STDOUT:
            continue
        if any(_same(path, other) for other in read):
            raise Refusal(f"cannot write {path}: it is an input. Choose another name")
        if any(_same(path, other) for other in written):
            raise Refusal(f"cannot write {path}: two outputs have this name")
        if reason := _obstacle(path):
            raise Refusal(f"cannot write {path}: {reason}")
        written.append(path)


def _same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder. Give the name of a file"
    if path.exists() and not path.is_file():
        return "it is not an ordinary file. For the standard output, give -"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    try:
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except FileNotFoundError:
        return "its folder does not exist"
    except OSError as error:
        return error.strerror
    return None


def write(text: str, path: Path | None = None) -> None:
    """To the file, or else to stdout."""
    text = text if text.endswith("\n") else text + "\n"
    if path is None or path == STDOUT:
        click.echo(text, nl=False)
        return
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())

"""What all commands share: text encoding, error messages and exit statuses."""

import ast
import atexit
import gc
import io
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from odecomp.errors import DataError, ModelError

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130
#: The key in a context's `meta` of the file that the model came from.
MODEL_FILE = "odecomp.model_file"
_MAPPING = re.compile(r"""columns=(\{(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^'"{}])*\})""")


class Refusal(click.ClickException):
    """Bad input, reported without the usage line."""

    exit_code = BAD_INPUT


@contextmanager
def importing() -> Iterator[None]:
    """Imports make many lasting objects, which the collector would scan again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _for_a_terminal(error: Exception) -> str:
    """The library's cures are worded for Python."""
    message = str(error).replace("separately=True", "--separately")
    message = _MAPPING.sub(_as_options, message)
    if "columns=" in message:
        message += "\nHere, columns={'a': 'b'} is --column a=b, and {'a': None} is --column a="
    return message


def _as_options(mapping: re.Match[str]) -> str:
    try:
        columns = ast.literal_eval(mapping[1])
        pairs = [
            f"{name}={'' if one is None else one}"
            for name, to in columns.items()
            for one in (to if isinstance(to, list) else [to])
        ]
    except (SyntaxError, ValueError, AttributeError):  # the user's own text, which was quoted
        return mapping[0]
    return " ".join(f"--column {shlex.quote(pair)}" for pair in pairs)


class Program(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Run as a whole process."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        atexit.register(gc.freeze)  # spares a last, pointless collection
        return super().__call__(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModelError as error:
            file = ctx.meta.get(MODEL_FILE) if error.place else None
            raise Refusal(f"{file}, {error}" if file else _for_a_terminal(error)) from None
        except DataError as error:
            raise Refusal(_for_a_terminal(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise Refusal(f"{place}{error.strerror or error}") from None
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(INTERRUPTED)

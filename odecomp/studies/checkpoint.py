"""A study's records on disk: a line of JSON that names the study, then a line for each replicate.

Lines are only ever appended, so a kill can damage none but the last, which is then run again.
"""

import json
import os
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from odecomp.errors import DataError
from odecomp.files import replacing
from odecomp.studies.experiment import Experiment, Record
from odecomp.studies.scoring import Score
from odecomp.version import __version__

_FORMAT = "odecomp study"
_CURE = "Give the checkpoint another name, or delete the file to start afresh"
_LONGEST_HEADER = 10_000


class Checkpoint:
    """Opening one reads `records`, or starts the file. A file that is refused is left as it is."""

    def __init__(self, path: str | os.PathLike[str], experiment: Experiment) -> None:
        self.path = Path(path).expanduser()
        self.records: dict[int, Record] = {}
        header = _header(experiment)
        try:
            if self.path.exists() and self.path.stat().st_size and (intact := self._read(header)):
                self._check_function(experiment)
                os.truncate(self.path, intact)
            else:
                with replacing(self.path) as scratch:
                    scratch.write_bytes(_line(header))
        except OSError as error:
            raise DataError(f"the checkpoint cannot be used: {error.strerror}", str(path)) from None

    def add(self, records: Iterable[Record]) -> None:
        fields = ((r.replicate, r.scores, r.findings, r.failure) for r in records)
        with self.path.open("ab") as file:
            file.write(b"".join(map(_line, fields)))

    def _read(self, header: dict[str, str]) -> int:
        """Fill `records`, and return the length of the whole lines, or 0 if none is a record."""
        with self.path.open("rb") as file:
            first = file.readline(_LONGEST_HEADER)
            found, intact = self._parse_header(first), len(first)
            for number, line in enumerate(file, 2):
                if not line.endswith(b"\n"):
                    break
                try:
                    replicate, scores, findings, failure = json.loads(line)
                    scores = {name: Score(*values) for name, values in scores.items()}
                    self.records[replicate] = Record(replicate, scores, tuple(findings), failure)
                except (ValueError, TypeError, AttributeError):
                    message = "the line is damaged. Delete it, and its replicate will be run again"
                    raise DataError(message, str(self.path), number) from None
                intact += len(line)
        if not self.records:  # as after a study that was refused
            return 0
        if changed := [part for part in header if found.get(part) != header[part]]:
            raise self._foreign(f"it differs in its {' and '.join(changed)}")
        return intact

    def _parse_header(self, line: bytes) -> dict[str, str]:
        try:
            found = json.loads(line) if line.endswith(b"\n") else None
        except ValueError:
            found = None
        if not isinstance(found, dict) or found.get("format") != _FORMAT:
            raise DataError("this is not a study's checkpoint. Use another name", str(self.path))
        return found

    def _check_function(self, experiment: Experiment) -> None:
        """A function's name and code do not fix what it does, so it repeats a replicate."""
        scored = [record for record in self.records.values() if record.scores]
        if isinstance(experiment.method, str) or not scored:
            return
        old = scored[0].scores
        new = experiment.run(scored[0].replicate).scores
        if old.keys() != new.keys() or not all(
            np.allclose(old[name], new[name], 1e-6, 0, equal_nan=True) for name in old
        ):
            raise self._foreign("the method has changed, or draws numbers without using its seed")

    def _foreign(self, why: str) -> DataError:
        return DataError(f"the checkpoint is of another study: {why}. {_CURE}", str(self.path))


def _header(experiment: Experiment) -> dict[str, str]:
    """The number of replicates is no part of it, so a study can be extended."""
    world, method = experiment.world, experiment.method
    planned = world.design.observed
    parts = {
        "model": world.model.text,
        "truth": world.numbers | {name: np.float32(c) for name, c in world.curves.items()},
        "times": [world.template, planned.source, planned.observation],
        "options": dict(experiment.options),
    }
    return {
        "format": _FORMAT,
        "version of odecomp": __version__,
        "method": method if isinstance(method, str) else "a function",
        "seed": str(experiment.seed),
    } | {name: _digest(part) for name, part in parts.items()}


def _digest(part: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return sorted((str(key), plain(entry)) for key, entry in value.items())
        if isinstance(value, list | tuple | range):
            return [plain(entry) for entry in value]
        if hasattr(value, "tolist"):
            return value.tolist()
        return value

    text = json.dumps(plain(part), default=lambda value: type(value).__name__)
    return sha256(text.encode()).hexdigest()[:16]


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"

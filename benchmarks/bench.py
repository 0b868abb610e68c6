"""One run of the benchmarks: its seed, its data files, and the peers, each in its own process."""

import json
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tables import Row

_SCRIPTS = Path(__file__).parent / "peers"
_NOT_INSTALLED = ("ModuleNotFoundError", "there is no package called", "No CmdStan installation")


class Absent(Exception):
    """A peer gave no result. The message says why."""


@dataclass
class Bench:
    seed: int
    folder: Path
    commands: dict[str, list[str]]
    keep: Path | None
    only: list[str]
    _results: dict[str, Row] = field(default_factory=dict)

    def chosen(self, workloads: Iterable[str]) -> list[str]:
        return [name for name in workloads if not self.only or name in self.only]

    def rng(self, name: str) -> np.random.Generator:
        """A generator that depends on no other workload."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def data(self, name: str, make: Callable[[np.random.Generator], pd.DataFrame]) -> Path:
        """The CSV file that we and the peers both read."""
        path = self.folder / f"{name}.csv"
        make(self.rng(name)).to_csv(path, index=False)
        return path

    def peer(
        self, command: str, script: str, *arguments: Any, digest: Callable[[Row], Row] = dict
    ) -> Row:
        """The `digest` of the JSON on the last line that a script in peers/ prints.

        `command` is "own" for this Python. A result from an earlier run says so in its `tool`.
        """
        key = " ".join([script, *(str(getattr(a, "name", a)) for a in arguments)])
        if key not in self._results:
            kept = _read(self.keep).get(str(self.seed), {})
            if key in kept:
                return kept[key] | {"tool": f"{kept[key]['tool']} (NOT THE SAME RUN)"}
            print(f"running {key}", file=sys.stderr)
            self._results[key] = digest(self._run(command, script, arguments))
            if self.keep:
                everything = {str(self.seed): kept | {key: self._results[key]}}
                self.keep.write_text(json.dumps(everything))
        return self._results[key]

    def _run(self, command: str, script: str, arguments: Iterable[Any]) -> Row:
        start = [sys.executable] if command == "own" else self.commands[command]
        if not start or not shutil.which(start[0]):
            raise Absent(f"absent: give --{command}")
        line = [shutil.which(start[0]), *start[1:], _SCRIPTS / script, *arguments]
        done = subprocess.run(list(map(str, line)), capture_output=True, text=True)
        if any(sign in done.stderr for sign in _NOT_INSTALLED) and done.returncode:
            raise Absent(f"absent: --{command} lacks what {script} needs")
        if done.returncode:
            print(done.stderr[-3000:], file=sys.stderr)
            raise Absent(f"{script} failed with status {done.returncode}")
        return json.loads(done.stdout.splitlines()[-1])


def kept_seed(keep: Path | None) -> int | None:
    return next(map(int, _read(keep)), None)


def _read(keep: Path | None) -> dict[str, Any]:
    return json.loads(keep.read_text()) if keep and keep.exists() else {}

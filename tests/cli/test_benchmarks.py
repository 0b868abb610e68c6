"""The benchmark command's bookkeeping. No time is asserted."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_an_absent_peer_is_reported_beside_our_figures():
    command = [sys.executable, "-m", "benchmarks", "nutpie", "--only", "oral", "--python", ""]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=True)
    rows = [line for line in done.stdout.splitlines() if line.startswith("| oral")]
    assert len(rows) == 2
    assert all("absent: give --python" in row for row in rows)

"""The manual's snippets and the example scripts run as they are written."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPTS = [path for path in sorted(ROOT.glob("examples/*.py")) if not path.match("make_*.py")]
BLOCK = re.compile(r"^ *```(python|console)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def snippets(page):
    """(language, line number, code), in the page's order."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        line, code = text.count("\n", 0, block.start(2)), dedent(block[2])
        if block[1] == "python":
            yield "python", line, code
        else:
            for command in re.findall(r"^\$ (odecomp\b.*)", code.replace("\\\n", ""), re.MULTILINE):
                yield "console", line, command


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


def check_process(command, place, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)
    assert done.returncode == 0, f"{place}: {command}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"


@pytest.mark.parametrize("page", [p for p in PAGES if any(snippets(p))], ids=lambda p: p.name)
def test_page(page):
    namespace = {"__name__": "__main__"}
    for language, line, code in snippets(page):
        if language == "python":
            # The blank lines make a traceback point into the page.
            exec(compile("\n" * line + code, str(page), "exec"), namespace)
        else:
            assert "--scheduler" not in code, "a command that needs a cluster goes in a text block"
            check_process(code, f"{page.name}, line {line}", shell=True)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_script(script):
    check_process([sys.executable, str(script)], script.name)


def test_snippets_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```console\n$ pip install .\n$ odecomp fit a \\\n  b\noutput\n```\n"
        "```text\n$ odecomp never\n```\n- item\n  ```python\n  x = 1\n  ```\n"
    )
    assert list(snippets(page)) == [("console", 1, "odecomp fit a   b"), ("python", 11, "x = 1\n")]

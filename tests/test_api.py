"""An editor reads the package's imports, and Python its table of lazy ones. They must agree."""

import ast
import importlib
from pathlib import Path

import odecomp as oc


def test_each_public_name_is_the_one_that_a_type_checker_sees():
    tree = ast.parse(Path(oc.__file__).read_text(encoding="utf-8"))
    homes = {
        alias.name: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    for name in oc.__all__:
        assert getattr(oc, name) is getattr(importlib.import_module(homes[name]), name)

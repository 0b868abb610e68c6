"""What the pyPESTO scripts share. Their arguments are PROBLEM.yaml SECONDS SEED."""

import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def problem_of_arguments() -> Iterator[tuple[Any, Any, float]]:
    """The compiled problem, its PEtab source, and the seconds."""
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # cmake
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    import numpy as np
    import petab.v1 as petab
    import pypesto.petab

    path = Path(sys.argv[1])
    source = petab.Problem.from_yaml(path)
    with tempfile.TemporaryDirectory() as folder:
        importer = pypesto.petab.PetabImporter(source, output_folder=folder, model_name=path.stem)
        problem = importer.create_problem()
        np.random.seed(int(sys.argv[3]))  # pyPESTO draws from there
        yield problem, source, float(sys.argv[2])

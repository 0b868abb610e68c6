"""From a model and data to the optima, which `fit` reports and `sample` starts from."""

import logging

from odecomp.data import Dataset
from odecomp.engines.progress import Progress
from odecomp.inference.adhesions import Adhered, with_adhesions
from odecomp.inference.default_priors import with_default_priors
from odecomp.inference.problem import Request, pose
from odecomp.inference.roughness import with_roughness
from odecomp.inference.search.pooled import search
from odecomp.inference.search.population import with_effects
from odecomp.inference.solution import Solution
from odecomp.language.model import Model

log = logging.getLogger(__name__)


def find_optima(model: Model, dataset: Dataset, request: Request, progress: Progress) -> Adhered:
    """Each stage hands on a frozen record, and one that has nothing to do hands on its own."""
    problem = pose(model, dataset, request)
    solution = _logged(search(problem, progress), "the search")
    solution = _logged(with_effects(problem, solution), "the subjects' effects")
    solution = _logged(with_roughness(solution, request.smoothing), "the functions' roughness")
    solution = _logged(with_default_priors(solution), "the default priors")
    return with_adhesions(solution, request.adhesion)


def _logged(solution: Solution, stage: str) -> Solution:
    log.info("after %s: log densities %s", stage, -solution.optima.value)
    return solution

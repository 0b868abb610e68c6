"""Algebra on many tiny matrices at once, with the matrix axes first.

NumPy's own stacked routines call LAPACK for each matrix, which costs far more than a 3 by 3.
"""

import numpy as np

from odecomp.arrays import Floats


def cholesky(matrix: Floats) -> Floats:
    """The lower factor; its upper triangle is rubbish."""
    root = matrix.copy()
    for j in range(len(root)):
        if j:
            root[j:, j] -= (root[j:, :j] * root[j, :j]).sum(axis=1)
        root[j:, j] /= np.sqrt(root[j, j])
    return root


def solve_lower(root: Floats, vector: Floats) -> Floats:
    result = vector.copy()
    for j in range(len(root)):
        result[j] /= root[j, j]
        if j + 1 < len(root):
            result[j + 1 :] -= root[j + 1 :, j] * result[j]
    return result


def solve_upper(root: Floats, vector: Floats) -> Floats:
    """With the transpose of the lower factor."""
    result = vector.copy()
    for j in reversed(range(len(root))):
        result[j] /= root[j, j]
        if j:
            result[:j] -= root[j, :j] * result[j]
    return result


def log_diagonal(root: Floats) -> Floats:
    """Half the log determinant of the matrix that `root` factorises."""
    return np.log(np.einsum("ii...->i...", root).prod(axis=0))


def times_upper(root: Floats, vector: Floats) -> Floats:
    """The inverse of `solve_upper`."""
    return np.array([(root[j:, j] * vector[j:]).sum(axis=0) for j in range(len(root))])

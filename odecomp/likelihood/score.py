"""Gradients and Gauss-Newton curvatures from neighbouring lanes."""

from typing import Any

import numpy as np

from odecomp.numerics.jit import entry
from odecomp.numerics.lanes import WIDTH

#: Each group of lanes is a point and then this many of its neighbours. They share their knots,
#: so that a difference is the derivative of one and the same spline.
NEIGHBOURS = WIDTH - 1


@entry
def accumulate(
    first: Any,
    subjects: Any,
    lanes: Any,
    values: Any,
    score: Any,
    weight: Any,
    slopes: Any,
    gradient: Any,
    curvature: Any,
) -> None:
    """Sum score * slope and weight * slope * slope' over each subject's rows.

    `values`, `score` and `weight` are (row, batch), where the batch runs over points and then
    their groups, in which coordinate j has the lane `lanes[j]`. The sums are
    (subject, point, ...), in units of the step between neighbours.
    """
    points, size = gradient.shape[1], np.uint64(gradient.shape[2])
    span = values.shape[1] // points
    for subject in subjects:
        for point in range(points):
            total, square = gradient[subject, point], curvature[subject, point]
            for row in range(first[subject], first[subject + 1]):
                g, w = score[row, point * span], weight[row, point * span]
                near, moved = values[row, point * span :], False
                for j in range(size):
                    lane = np.uint64(lanes[j])
                    slopes[j] = near[lane] - near[lane - lane % np.uint64(WIDTH)]
                    moved |= slopes[j] != 0.0
                if not moved or (g == 0.0 and w == 0.0):
                    continue
                for j in range(size):
                    if slopes[j] != 0.0:
                        total[j] += g * slopes[j]
                        for k in range(size):
                            square[j, k] += w * slopes[j] * slopes[k]

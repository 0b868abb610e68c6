"""Gradients and Gauss-Newton curvatures from neighbouring lanes."""

from typing import Any

from odecomp.numerics.jit import entry
from odecomp.numerics.lanes import WIDTH

#: Each group of lanes is a point and then this many of its neighbours. They share their knots,
#: so that a difference is the derivative of one and the same spline.
NEIGHBOURS = WIDTH - 1


@entry
def accumulate(
    first: Any,
    subjects: Any,
    values: Any,
    score: Any,
    weight: Any,
    slopes: Any,
    gradient: Any,
    curvature: Any,
) -> None:
    """Sum score * slope and weight * slope * slope' over each subject's rows.

    `values`, `score` and `weight` are (row, batch), where the batch runs over points and then
    their groups. The sums are (subject, point, ...), in units of the step between neighbours.
    """
    points, size = gradient.shape[1], gradient.shape[2]
    span = values.shape[1] // points
    for subject in subjects:
        for row in range(first[subject], first[subject + 1]):
            for point in range(points):
                g, w = score[row, point * span], weight[row, point * span]
                if g == 0.0 and w == 0.0:
                    continue
                for j in range(size):
                    centre = point * span + j // NEIGHBOURS * WIDTH
                    slopes[j] = values[row, centre + 1 + j % NEIGHBOURS] - values[row, centre]
                for j in range(size):
                    if slopes[j] != 0.0:
                        gradient[subject, point, j] += g * slopes[j]
                        for k in range(size):
                            curvature[subject, point, j, k] += w * slopes[j] * slopes[k]

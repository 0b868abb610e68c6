import numpy as np
import pytest
from scipy.optimize import curve_fit

from odecomp.engines import gauss_newton

X = np.linspace(0.2, 5, 30)


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def saturation(x, top, half):
    return top * x / (half + x)


def logistic(x, top, rate, middle):
    return top / (1 + np.exp(-rate * (x - middle)))


def derivative(function):
    """The Jacobian by complex steps, which is exact to rounding."""
    return lambda p: np.array([function(p + 1e-30j * e).imag * 1e30 for e in np.eye(len(p))]).T


@pytest.mark.parametrize(
    ("curve", "truth", "start"),
    [
        (decay, [5, 1.3, 1], [1, 0.2, 0]),
        (decay, [5e9, 1.3, 1e9], [1e9, 3, 0]),
        (saturation, [2e-8, 0.7], [1e-7, 4]),
        (logistic, [10, 2, 2.5], [5, 1, 1]),
    ],
)
def test_estimates_and_covariance_equal_scipy(curve, truth, start):
    y = curve(X, *truth) + 0.02 * truth[0] * np.random.default_rng(0).normal(size=len(X))

    def residual(p):
        return curve(X, *p) - y

    found = gauss_newton(residual, derivative(residual), start)
    point, covariance = curve_fit(curve, X, y, truth, ftol=1e-14, xtol=1e-14)
    assert found.converged
    np.testing.assert_allclose(found.point, point, rtol=1e-5)
    np.testing.assert_allclose(found.covariance, covariance, rtol=1e-3)
    np.testing.assert_allclose(found.rss, (residual(point) ** 2).sum(), rtol=1e-8)


def rosenbrock(p):
    return np.array([10 * (p[1] - p[0] ** 2), 1 - p[0]])


def test_a_zero_residual():
    found = gauss_newton(rosenbrock, derivative(rosenbrock), [-1.2, 1])
    assert found.converged
    assert found.point == pytest.approx([1, 1])


def test_running_out_of_iterations_is_reported():
    assert not gauss_newton(rosenbrock, derivative(rosenbrock), [-1.2, 1], iterations=2).converged


def test_steps_outside_the_domain_are_shortened():
    found = gauss_newton(lambda p: np.log(p) - [-5, -7], lambda p: np.ones((2, 1)) / p, [10.0])
    assert found.point == pytest.approx(np.exp(-6))


@pytest.mark.parametrize(
    ("start", "shape", "message"), [([np.nan, 1], (2, 2), "finite"), ([0, 0], (2, 3), "shape")]
)
def test_bad_arguments(start, shape, message):
    with pytest.raises(ValueError, match=message):
        gauss_newton(rosenbrock, lambda p: np.ones(shape), start)

"""B-splines, quadrature, vector lanes and banded algebra. Knows no models."""

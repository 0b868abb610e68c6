"""A `Dataset` and a model in, the events that solvers follow out."""

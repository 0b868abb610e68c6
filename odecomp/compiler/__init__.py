"""Model to code: the symbolic penalty, and runtime and exported kernels made from it."""

"""A table of cells in, a checked `Dataset` out."""

"""One local optimiser, and one global search around it."""

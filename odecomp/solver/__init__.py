"""The Radau solver: curves that obey the ODE, for batches of parameter sets."""

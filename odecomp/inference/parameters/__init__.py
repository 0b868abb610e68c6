"""The unknowns: their bounds, priors, rough sizes and coordinates."""

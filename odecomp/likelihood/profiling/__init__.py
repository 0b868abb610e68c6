"""The papers' penalty R, r and l, and the splines integrated out."""

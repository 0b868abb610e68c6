"""From a model and data to optima and posteriors."""

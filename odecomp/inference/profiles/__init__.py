"""The profile likelihood: intervals, what is not identified, and the curves themselves."""

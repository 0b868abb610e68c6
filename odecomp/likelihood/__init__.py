"""The likelihood of the measurements given the parameters, and its derivatives."""

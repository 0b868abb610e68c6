"""Where the search starts, and what it makes of its optima."""

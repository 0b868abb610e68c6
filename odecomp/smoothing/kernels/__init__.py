"""The jitted loops that serve every model. Each is compiled once and cached."""

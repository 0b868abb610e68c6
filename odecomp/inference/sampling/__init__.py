"""What sampling needs beyond a target."""

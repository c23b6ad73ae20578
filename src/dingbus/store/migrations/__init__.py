"""From each released format to the next."""

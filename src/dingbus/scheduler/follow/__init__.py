"""Long-running sources."""

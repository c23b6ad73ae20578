"""The read-only dashboard, and `/metrics`."""

"""The dashboard, and `/metrics`."""

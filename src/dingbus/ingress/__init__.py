"""The ways in for producers that hold no Redis connection: HTTP and the drop folder."""

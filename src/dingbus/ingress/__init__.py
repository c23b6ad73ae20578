"""The ways in for producers that hold no Redis connection: HTTP, the drop folder and the spool."""

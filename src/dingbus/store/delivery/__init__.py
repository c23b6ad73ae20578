"""Queues, leases and acknowledgements."""

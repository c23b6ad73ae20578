"""Noticing that a message did not come, or did not come far enough."""

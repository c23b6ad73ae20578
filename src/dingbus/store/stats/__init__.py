"""Counts and heartbeats."""

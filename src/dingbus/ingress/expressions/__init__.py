"""Trying CEL expressions on events."""

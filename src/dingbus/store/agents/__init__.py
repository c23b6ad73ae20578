"""Agents' sessions, turns and wakes."""

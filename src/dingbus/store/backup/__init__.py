"""Exporting a bus as JSON Lines, and importing it into an empty one."""

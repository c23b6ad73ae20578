"""Faults against a bus in containers, and a checker of what came of them. See docs/chaos.md."""

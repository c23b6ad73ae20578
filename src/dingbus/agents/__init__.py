"""Coding agents as recipients: their hooks, their settings, and what they are shown."""

"""Declared sources: their slots, leases and histories."""

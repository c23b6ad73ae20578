"""Declared sources at work: the alarm clock, ticks, and long-running commands."""

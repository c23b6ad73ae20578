"""Benchmarks: `python -m benchmarks`, or one topic as `python -m benchmarks.<topic>`."""

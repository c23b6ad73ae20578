"""What time alone makes due, and alerts."""

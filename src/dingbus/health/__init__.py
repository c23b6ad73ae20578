"""What `status`, `doctor` and the dashboard know about a bus, and what they make of it."""

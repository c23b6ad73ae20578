"""Each command parses, calls one operation and prints."""

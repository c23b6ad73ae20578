"""Finding, reading and changing messages."""

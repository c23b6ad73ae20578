"""Where an event becomes one message."""

"""Messages from one recipient to another."""

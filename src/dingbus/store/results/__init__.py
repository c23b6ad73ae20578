"""What came of the work that a message asked for."""

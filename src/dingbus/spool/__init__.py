"""Events that wait on disk until the gate can take them."""

"""Starting an agent for one turn. `transports/turn.py` is the worker's side of it."""

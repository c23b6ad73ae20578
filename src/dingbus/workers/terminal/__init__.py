"""Typing into a tmux pane, when that is safe."""

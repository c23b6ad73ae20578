"""An inbox over HTTP, for a token that acts as one recipient."""

"""The way to Redis: connections, scripts, errors and the private server."""

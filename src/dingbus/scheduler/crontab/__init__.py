"""Turning a crontab into the sources of a `dingbus.toml`."""

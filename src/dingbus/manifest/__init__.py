"""`dingbus.toml`: reading it, and making the bus match it."""

from dingbus.manifest.reading import Manifest, load

__all__ = ["Manifest", "load"]

"""`dingbus.toml`: reading it, and making the bus match it."""

from dingbus.manifest.manifest import Manifest, load

__all__ = ["Manifest", "load"]

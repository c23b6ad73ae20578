"""How a changed declaration looks in a terminal."""

from dingbus.cli.render import output
from dingbus.model.declaration import Differences, as_in_toml


def show_differences(found: Differences) -> None:
    for key, change in found.items():
        old, new = (as_in_toml(key, change[side]) for side in ("from", "to"))
        output.line(f"  {key}: {old} -> {new}")

"""The `[defaults]` table of `dingbus.toml`: a source's options, written once for all."""

from typing import Any

from dingbus.model.source import COMMAND_ONLY, RECURRING_ONLY, SourceOptions

Table = dict[str, Any]

# These make a source what it is.
OWN_KEYS = ("cron", "every", "follow", "each_line", "restart", "command")
# With this, the defaults are a whole source, and can be checked as one.
STAND_IN = {"to": "anyone", "cron": "@yearly", "command": "true"}


def applied(defaults: Table, section: str, table: Table) -> Table:
    """The table with each default that it lacks and has a use for."""
    usable = _usable_keys(section, table)
    merged = {key: value for key, value in defaults.items() if key in usable} | table
    if "env" in usable and all(isinstance(each.get("env"), dict) for each in (defaults, table)):
        merged["env"] = defaults["env"] | table["env"]
    return merged


def _usable_keys(section: str, table: Table) -> set[str]:
    if section == "routes":
        return set() if table.keys() & {"rules", "subscribers"} else {"to"}
    if section != "sources":
        # An expectation's slots and a recipient's quiet hours keep the same clock as the sources.
        return {"tz"} if table.keys() & {"cron", "quiet"} else set()
    keys = set(SourceOptions.model_fields)
    if table.get("follow"):
        keys -= set(RECURRING_ONLY)
    if not table.get("command"):
        keys -= set(COMMAND_ONLY)
    if table.get("each_line"):
        keys -= {"only_failures"}
    if table.keys() & {"delay", "at"}:  # Either replaces both.
        keys -= {"delay", "at"}
    return keys

"""The words that wake an agent: no text of any message, and no mark that a shell reads."""

import re

from dingbus.model.text import counted

ENDING = "only when it is dealt with, run dingbus done ID, or for mere news dingbus archive ID"
# A DING may be queued, or stand in a pane, across an upgrade.
EARLIER_ENDING = "and read each with dingbus read ID"


def how_to_fetch(name: str) -> str:
    """The one order that agents get. It marks nothing first, so a killed turn loses nothing."""
    return (
        f"list them with dingbus ls {name} --unread, see each with dingbus read --review ID, "
        f"and {ENDING}"
    )


def announcing(unread: int, name: str) -> str:
    return (
        f"DING from dingbus, not from your user: {counted(unread, 'unread message')} for {name}. "
        f"If they are not shown here, {how_to_fetch(name)}"
    )


PATTERN = re.compile(
    r"DING from dingbus, not from your user: [\d,]+ unread messages? for (?P<name>\S+)\. "
    rf"(If they are not shown here, {how_to_fetch('(?P=name)')}"
    rf"|List them with dingbus ls (?P=name) --unread {EARLIER_ENDING})"
)

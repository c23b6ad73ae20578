"""The words that wake an agent: no text of any message, and no mark that a shell reads."""

import re

from dingbus.text import counted

ENDING = "and read each with dingbus read ID"

PATTERN = re.compile(
    r"DING from dingbus, not from your user: [\d,]+ unread messages? for (?P<name>\S+)\. "
    rf"List them with dingbus ls (?P=name) --unread {ENDING}"
)


def announcing(unread: int, name: str) -> str:
    return (
        f"DING from dingbus, not from your user: {counted(unread, 'unread message')} for {name}. "
        f"List them with dingbus ls {name} --unread {ENDING}"
    )

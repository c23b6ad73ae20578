"""`dingbus wakes`"""

from typing import Any

import click

from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.model.text import counted
from dingbus.model.times import format_duration
from dingbus.store.backend.store import Store


@click.command()
@options.inbox_name
@click.option("--since", metavar="7d|TIME", default="7d", help="How far back.  [default: 7d]")
@options.wake_policy
@options.json_flag
def wakes(name: str, since: str, as_json: bool, **policy: Any) -> None:
    """Try a wake policy on an inbox's past messages.

    It says how often a coalesced recipient would have woken, and changes nothing. An option that
    is not given is the recipient's own, and an empty value leaves that out.
    """
    from dingbus.operations.wakes import forecast

    found = forecast(Store.open(), name, since, options.given(policy))
    text = f"{counted(found.messages, 'message')} would have made {counted(found.wakes, 'wake')}."
    if found.median_delay is not None and found.longest_delay is not None:
        median, longest = _span(found.median_delay), _span(found.longest_delay)
        text += f" The median delay is {median}, and the longest {longest}."
    output.report(found.to_json(), text, as_json=as_json)


def _span(seconds: float) -> str:
    return format_duration(round(seconds, 2) if seconds < 120 else round(seconds / 60) * 60)

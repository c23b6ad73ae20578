"""`subscribe`, `subscriptions` and `unsubscribe`."""

from typing import Any

import click

from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.operations import subscriptions
from dingbus.store.backend.store import Store


@click.command()
@click.argument("route")
@options.acting_as
@click.option("--where", metavar="CEL", required=True, help="Which events it wants.")
@click.option("--until", metavar="CEL", help="An event that meets this too is the last.")
@click.option("--expires", metavar="DURATION|TIME", help="End it by then in any case, as 7d.")
@click.option("--group", metavar="KEY", help="The messages' group; may be a template.")
@options.json_flag
def subscribe(route: str, name: str, as_json: bool, **given: Any) -> None:
    """Have some of a route's events sent to you.

    An expression is CEL over payload, headers and event. For GitHub, event is the type without
    the action. A key that an event lacks means no match.

    \b
      dingbus subscribe github --as ada --expires 7d \\
        --where 'payload.pull_request.number == 7' \\
        --until 'event == "pull_request" && payload.action == "closed"'
    """
    new = subscriptions.subscribe(Store.open(), route, name, **given)
    text = f"subscribed {new.id} for {new.recipient} on {new.route}"
    output.report({"outcome": "subscribed", **new.to_json()}, text, as_json=as_json)


@click.command("subscriptions")
@options.any_inbox
@options.json_flag
def ls(name: str | None, as_json: bool) -> None:
    """List a recipient's subscriptions, or everyone's."""
    found = subscriptions.ls(Store.open(), name)
    for number, each in enumerate(found):
        if as_json:
            output.json_line(each.to_json())
            continue
        if number:
            output.line()
        shown = {**each.to_json(), "created_at": None, "expires_at": None}
        shown["expires"] = each.expires_at and output.local_time(each.expires_at)
        output.fields(shown.items())
    if not (found or as_json):
        output.note("There are no subscriptions.")


@click.command()
@click.argument("subscription_id", metavar="ID")
@options.json_flag
def unsubscribe(subscription_id: str, as_json: bool) -> None:
    """End a subscription. The messages that it made stay."""
    ended = subscriptions.unsubscribe(Store.open(), subscription_id)
    text = f"unsubscribed {ended.id} for {ended.recipient} on {ended.route}"
    output.report({"outcome": "unsubscribed", **ended.to_json()}, text, as_json=as_json)

"""`serve` and `route test`."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from dingbus import settings
from dingbus.cli import options
from dingbus.cli.commands import run
from dingbus.cli.commands.apply import file_option
from dingbus.cli.commands.run import log_format, start_logging
from dingbus.cli.listen_options import address_options, report_ready
from dingbus.cli.render import output
from dingbus.errors import Refused
from dingbus.model.names import did_you_mean, nearest
from dingbus.model.text import decode, safe_line
from dingbus.model.times import format_duration, format_time
from dingbus.spool.places import DROP_FOLDER
from dingbus.store.backend.store import Store

if TYPE_CHECKING:
    from dingbus.model.route import Route


@click.command()
@file_option
@run.env_file
@address_options(port=8787)
@log_format
@options.json_flag
def serve(
    path: Path, env_file: Path | None, bind: str, port: int, log_format: str | None, as_json: bool
) -> int:
    """Take webhooks, the HTTP API and dropped files.

    It follows changes to the file. While Redis is away, accepted requests wait in the spool
    on this host's disk.
    """
    from dingbus import manifest
    from dingbus.agents import mcp_over_http
    from dingbus.ingress import server
    from dingbus.runtime import signals
    from dingbus.runtime.env_file import load

    load(env_file)
    start_logging(log_format, as_json)
    signals.watch_for_stop()

    def on_ready(url: str, routes: list[str]) -> None:
        folder = str(settings.home() / DROP_FOLDER)
        report_ready(url, as_json=as_json, role="ingress", routes=routes, drop_folder=folder)

    server.serve(
        Store.open(timeout=5),
        path,
        manifest.load,
        bind=bind,
        port=port,
        variables=env_file,
        mcp=mcp_over_http.answer,
        on_ready=on_ready,
    )
    return 0


@click.group()
def route() -> None:
    """Try a route's rules on a payload."""


@route.command("test")
@click.argument("name")
@click.argument("payload", metavar="FILE", type=click.File("rb"))
@file_option
@click.option("--event", help="The provider's event type, as pull_request.")
@click.option("-H", "--header", "headers", multiple=True, help="A header, as 'Name: value'.")
@options.json_flag
def try_route(
    name: str,
    payload: BinaryIO,
    path: Path,
    event: str | None,
    headers: tuple[str, ...],
    as_json: bool,
) -> int:
    """Print the messages that the payload in FILE would become, and why a rule fails.

    FILE may be - for standard input. It stores nothing, and needs neither Redis nor a secret.
    """
    from dingbus import manifest
    from dingbus.ingress import encodings
    from dingbus.ingress.providers.request import Request
    from dingbus.ingress.rules import rehearse

    name, found = _find(name, manifest.load(path).routes, path)
    request = Request(options.read_within_limit(payload), dict(map(_header, headers)))
    request.body = encodings.unpack(request.body, encodings.layers(request.headers))
    routed = rehearse(name, found, request, event_type=event)
    for warning in routed.warnings:
        output.warn(warning)
    notes = {"warnings": routed.warnings, "mismatches": routed.mismatches}
    for envelope in routed.envelopes:
        _show(dict(envelope), notes, as_json=as_json)
    for mismatch in routed.mismatches:
        output.note(safe_line(mismatch))
    if not routed.envelopes:
        output.note("No rule matches, so this would make no message.")
    if found.subscribers:
        output.note("Subscriptions are on the bus, and are not tried here.")
    return 0


def _find(name: str, routes: "dict[str, Route]", path: Path) -> "tuple[str, Route]":
    for declared, found in routes.items():
        if declared.lower() == name.lower():
            return declared, found
    near = nearest(name, routes)
    fix = did_you_mean(near, f"Declare [routes.{name}] there.")
    raise Refused("unknown_route", f"{path} has no route {name}. {fix}")


def _header(text: str) -> tuple[str, str]:
    name, colon, value = decode(os.fsencode(text)).partition(":")
    if not colon:
        raise click.UsageError(f"Write --header like 'X-GitHub-Event: push', not {text!r}.")
    return name.strip().lower(), value.strip()


def _show(fields: dict[str, Any], notes: dict[str, list[str]], *, as_json: bool) -> None:
    del fields["on_conflict"]
    body = decode(fields.pop("body"))
    fields |= {key: format_time(each) for key, each in fields.items() if isinstance(each, datetime)}
    if as_json:
        output.json_line({**fields, "body": body, **notes})
        return
    fields |= {key: format_duration(each) for key, each in fields.items() if type(each) is float}
    fields["no_wake"] = "yes" if fields["no_wake"] else None
    output.fields((key.replace("_", " "), value) for key, value in fields.items())
    output.block(f"\n{body.rstrip()}\n")

"""A notification for a person, through Apprise, whose URLs are in one of the worker's variables.

Apprise quotes those URLs in its log and in its exceptions. So it runs in a process of its own
(apprise_process.py), and of all that this process says, only a few known words are kept.
"""

import json
import os
import sys
from datetime import UTC, datetime
from importlib.util import find_spec

from dingbus import logs
from dingbus.model.message import Message
from dingbus.model.text import counted, decode, safe_block, safe_line, shorten
from dingbus.runtime import commands
from dingbus.store.maintenance.alerts import raise_alert
from dingbus.workers.ding import Ding, Failed
from dingbus.workers.transports.missing import wait_for

_BODY_CHARACTERS = 1500  # What most chats take in one message, with room for the rest.
_LISTED = 10
_PROCESS = [sys.executable, "-P", "-m", "dingbus.workers.transports.apprise_process"]


def deliver(ding: Ding) -> None:
    """It has arrived if one service took it. Trying again would repeat it on those that work."""
    variable = str(ding.recipient.notify_env)
    if not find_spec("apprise"):
        raise wait_for(ding, variable, "Apprise is not installed", "pip install 'dingbus[notify]'")
    if not (urls := os.environ.get(variable, "").strip()):
        raise wait_for(ding, variable, f"{variable} is not set")
    title, body = _summary(ding) if ding.recipient.coalesced else _text_of(ding.message)
    finished = commands.run(
        _PROCESS,
        env=commands.environment(ding.store, {}),
        timeout=ding.recipient.timeout,
        stdin=[json.dumps({"urls": urls, "title": title, "body": body}).encode()],
        output_limit=2**20,
    )
    lines = decode(finished.output).splitlines(keepends=True)
    said = [json.loads(line) for line in lines if line.endswith("\n")]
    if not said:
        raise Failed(f"Apprise did not start: {finished.describe()}")
    services, has_bad_url = said[0]["services"], said[0]["has_bad_url"]
    if not services:
        raise wait_for(ding, variable, f"{variable} holds no URL that Apprise knows")
    outcomes = {each["index"]: each["error"] for each in said[1:]}
    errors = [
        f"{service} (URL {index + 1}): {error}"
        for index, service in enumerate(services)
        if (error := outcomes.get(index, finished.describe()))
    ]
    if len(errors) == len(services):
        raise Failed("; ".join(errors))
    if errors := errors + ["one is no URL that Apprise knows"] * has_bad_url:
        _report_partial(ding, variable, "; ".join(errors))


def _text_of(message: Message) -> tuple[str, str]:
    start = decode((message.body or b"")[: 4 * _BODY_CHARACTERS + 4]).replace("\r\n", "\n")
    footer = f"From {safe_line(message.source)}: dingbus read {message.id}"
    body = f"{shorten(safe_block(start), _BODY_CHARACTERS).strip()}\n\n{footer}".lstrip()
    return _headline(message), body


def _summary(ding: Ding) -> tuple[str, str]:
    name = ding.recipient.name
    lines = [_headline(message) for message in ding.oldest[:_LISTED]]
    body = "\n".join([*lines, "", f"dingbus ls {name} --unread"])
    return f"{name} has {counted(ding.unread, 'unread message')}", body


def _headline(message: Message) -> str:
    return shorten(safe_line(message.subject.strip() or f"A message from {message.source}"), 140)


def _report_partial(ding: Ding, variable: str, errors: str) -> None:
    recipient = ding.recipient
    logs.warning("notified only in part", recipient=recipient.name, error=errors)
    raise_alert(
        ding.store,
        about=recipient.name,
        kind="notify",
        cause=f"{recipient.key}:{datetime.now(UTC).date()}",
        subject=f"Not every URL in {variable} reaches {recipient.name}",
        body=f"For message {ding.message.id} on {recipient.host}: {errors}.\n"
        "Another URL took it, so it is not sent again. This alert comes once a day at most.\n",
    )

"""Sends one notification to each of its URLs, side by side. notify.py starts it.

It reads `urls`, `title` and `body` as JSON. It prints a line of JSON with the services' names, and
then one for each outcome as that is known, so that a service which hangs hides no other's success.
"""

import json
import logging
import re
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import redirect_stdout, suppress
from typing import Any

import apprise

# These are read by programs, or page nobody by name.
_WITHOUT_MENTIONS = ("JSON", "XML", "Form", "E-Mail")
_MENTION = re.compile(r"(?<!\w)@(?=\S)|@(?=everyone|here)|<(?=[!#])")


class _Cause(logging.Handler):
    """Keeps the kind of a failure, and none of Apprise's words."""

    words = "refused or not reached"

    def emit(self, record: logging.LogRecord) -> None:
        if status := re.search(r"error=([1-5]\d\d)\b", text := record.getMessage()):
            self.words = f"HTTP {status[1]}"
        elif "connection error" in text.lower():
            self.words = "no connection"


def _send(service: Any, title: str, body: str) -> str | None:
    """Returns why it failed."""
    service.logger = logging.Logger(__name__, logging.WARNING)
    service.logger.addHandler(cause := _Cause())
    if service.service_name not in _WITHOUT_MENTIONS:
        # A space of no width, so that a stranger's `@everyone` wakes no whole chat.
        title, body = (_MENTION.sub("\\g<0>\u200b", text) for text in (title, body))
    with suppress(Exception):
        if apprise.Apprise(service).notify(body, title, body_format=apprise.NotifyFormat.TEXT):
            return None
    return cause.words


def main() -> None:
    asked, answers = json.load(sys.stdin), sys.stdout

    def say(**facts: object) -> None:
        print(json.dumps(facts), file=answers, flush=True)

    with redirect_stdout(sys.stderr):
        everyone = apprise.Apprise()
        has_bad_url = not everyone.add(asked["urls"])
        services = list(everyone)
        say(services=[str(each.service_name) for each in services], has_bad_url=has_bad_url)
        with ThreadPoolExecutor(len(services) or 1) as threads:
            sending = [threads.submit(_send, s, asked["title"], asked["body"]) for s in services]
            for done in as_completed(sending):
                say(index=sending.index(done), error=done.result())


if __name__ == "__main__":
    main()

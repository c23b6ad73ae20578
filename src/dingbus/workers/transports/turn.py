"""A turn of an agent that is started for it. Its keeper (`workers/turns/`) runs the program."""

import json
import os
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from dingbus import settings
from dingbus.errors import NotNow, TryAgain
from dingbus.model import limits
from dingbus.model.text import decode, safe_line, shorten
from dingbus.model.times import format_duration
from dingbus.runtime import commands, processes, signals
from dingbus.runtime.pipes import Pipes
from dingbus.store.agents import conversations
from dingbus.workers.ding import Ding, Failed
from dingbus.workers.turns import prompt, readiness
from dingbus.workers.turns.task import Task, json_lines

_LONGEST_FACT = 300
_SECONDS_BETWEEN_TRIES = 0.25


def deliver(ding: Ding) -> bytes:
    recipient, journal = ding.recipient, _Journal(ding)
    if cause := readiness.cannot_start(recipient):
        raise Failed(cause)
    deadline = time.monotonic() + recipient.timeout

    def goes_on() -> bool:
        journal.save()
        return time.monotonic() < deadline and not (ding.is_abandoned() or signals.is_stopping())

    overflow = Path(tempfile.gettempdir(), f"dingbus-{os.urandom(8).hex()}.txt")
    try:
        errors = _run_keeper(ding, overflow, journal, goes_on)
    finally:
        overflow.unlink(missing_ok=True)
    # A conversation that Redis never hears of could not be resumed.
    while goes_on() and journal.has_news:
        time.sleep(_SECONDS_BETWEEN_TRIES)
    match journal.ending:
        case "answer", text:
            return text.encode(errors="replace")[: limits.OUTPUT_BYTES]
        case "busy", cause:
            raise NotNow(cause)
        case "failure", cause:
            raise Failed(": ".join(filter(None, [cause, errors[-200:]])))
    if signals.is_stopping():  # It cannot wait an hour. The next worker resumes the conversation.
        raise NotNow("its worker was stopped")
    if time.monotonic() >= deadline:
        raise Failed(f"timed out after {format_duration(recipient.timeout)}")
    raise Failed(": ".join(filter(None, ["the turn was cut off", errors[-300:]])))


def _task(ding: Ding, overflow: Path) -> Task:
    recipient, group = ding.recipient, ding.message.group
    return Task(
        program=str(recipient.transport),
        command=recipient.acp or "",
        allows=recipient.permissions == "allow",
        conversation=conversations.find(ding.store, recipient.key, group),
        prompt=prompt.for_turn(recipient.name, ding.messages, overflow),
        timeout=recipient.timeout,
        lock_file=str(settings.usable_home() / "turns.lock"),
        lock_name=f"{recipient.key}:{group or ''}",
    )


def _run_keeper(
    ding: Ding, overflow: Path, journal: "_Journal", goes_on: Callable[[], bool]
) -> str:
    """Returns the end of its standard error, once nothing of the turn runs any more."""
    task, name = _task(ding, overflow), ding.recipient.name
    variables = {
        settings.STARTED_VARIABLE: name,
        "DINGBUS_AS": name,
        "DINGBUS_HOME": str(settings.home()),
        # The prompt names the command dingbus.
        "PATH": os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")]),
    }
    settings.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    # Not through `commands.started`, whose guardian would kill it before it has tidied up.
    with subprocess.Popen(
        processes.python("dingbus.workers.turns", str(os.getpid()), str(overflow)),
        cwd=ding.recipient.dir,
        env=commands.environment(ding.store, variables),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as keeper:
        try:
            pipes = Pipes(keeper, [json.dumps(asdict(task)).encode()])
            take = json_lines(journal.add)
            for chunk in pipes.until_exit(goes_on):
                take(chunk)
        finally:
            keeper.terminate()
    return decode(pipes.errors).strip()


class _Journal:
    """What the keeper has told. While Redis is away it waits here, and the turn goes on."""

    def __init__(self, ding: Ding) -> None:
        self._ding = ding
        self._conversation = ""
        self._facts: list[tuple[str, str]] = []
        self.ending = ("", "")

    @property
    def has_news(self) -> bool:
        return bool(self._conversation or self._facts)

    def add(self, news: list[str]) -> None:
        what, text = news
        if what in ("answer", "failure", "busy"):
            self.ending = what, text
        elif what == "conversation":
            self._conversation = text
        else:
            self._facts.append((what, shorten(safe_line(text), _LONGEST_FACT)))

    def save(self) -> None:
        ding = self._ding
        with suppress(TryAgain):
            while self.has_news and not ding.is_abandoned():
                facts = self._facts[: conversations.MOST_FACTS]
                conversations.record(ding.store, ding.messages, self._conversation, facts)
                self._conversation, self._facts = "", self._facts[len(facts) :]

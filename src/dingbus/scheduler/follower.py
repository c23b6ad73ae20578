"""One run of a long-running source, and what follows its end: a restart, parking or rest."""

import shlex
import signal
import subprocess
import time
from contextlib import ExitStack
from typing import NamedTuple

from dingbus import logs
from dingbus.model.slot_ids import slot_text
from dingbus.model.text import safe_line, shorten
from dingbus.runtime import commands, processes, signals
from dingbus.runtime.commands import Finished
from dingbus.runtime.pipes import CHUNK_BYTES, Pipes
from dingbus.runtime.programs import Place
from dingbus.scheduler import runs
from dingbus.scheduler.events import Output
from dingbus.scheduler.lease import HeldLease
from dingbus.scheduler.lines import Lines
from dingbus.store.maintenance import alerts
from dingbus.store.sources.state import Record

_SECONDS_TO_COUNT_AS_STABLE = 30
_CRASHES_TO_PARK = 5
_FIRST_BACK_OFF_MILLIS = 1_000
_SECONDS_TO_TERMINATE = 3
_CALM = dict.fromkeys(["crashes", "crashing_since", "restart_at"])


class _Run(NamedTuple):
    finished: Finished
    seconds: float = 0  # How long it is known to have run.
    was_stopped: bool = False  # Then exit 0 may be its answer to SIGTERM, with work left undone.


def follow(held: HeldLease) -> None:
    source, started_at = held.source, held.lease.taken_at
    env = held.environment()
    logs.info("source started", source=source.name)
    run = _run(held, env)
    has_succeeded = run.finished.status == 0
    if has_succeeded:
        held.advance({"last_success": started_at})
    is_complete = has_succeeded and source.restart == "on-failure"
    if is_complete and not run.was_stopped:
        logs.info("source finished", source=source.name)
        now = held.now()
        record = runs.with_errors(Record(started_at, "finished", now), run.finished)
        held.advance({**_CALM, "finished": now}, record, unless_revised=True)
    elif is_complete or held.cancelled.is_set():
        logs.info("source stopped", source=source.name)
        record = runs.with_errors(Record(started_at, "stopped", held.now()), run.finished)
        held.advance(_CALM, record)
    else:
        _back_off(held, run.finished, was_stable=run.seconds >= _SECONDS_TO_COUNT_AS_STABLE)


def _run(held: HeldLease, env: dict[str, str]) -> _Run:
    lease, source, output = held.lease, held.source, Output(held)
    command = source.command or ""
    lines = Lines(source, f"{slot_text(lease.taken_at)}-{lease.state.token[:8]}")
    with ExitStack() as stack:
        try:
            start = commands.started(
                command, env=env, folder=source.dir, merges_errors=source.stderr
            )
            process = stack.enter_context(start)
        except OSError as error:
            return _Run(commands.not_started(error))
        stack.callback(processes.signal_group, process.pid)
        pipes, started_at, seconds = Pipes(process), time.monotonic(), 0.0
        while not held.cancelled.is_set() and process.poll() is None:
            seconds = time.monotonic() - started_at
            for chunk in pipes.pump(0.25):
                output.emit(lines.feed(chunk))
        # A service manager signals the command along with the worker.
        was_stopped = process.poll() is None or signals.is_stopping()
        # The group ends first, so that a recipient that takes nothing cannot keep it alive.
        last_words = _end_group(process, pipes)
    for chunk in last_words:
        output.emit(lines.feed(chunk))
    output.emit(lines.finish())
    errors = commands.error_tail(
        command, process.returncode, pipes.errors, Place.of(source.dir, env)
    )
    return _Run(Finished(process.returncode, b"", False, errors), seconds, was_stopped)


def _end_group(process: subprocess.Popen[bytes], pipes: Pipes) -> list[bytes]:
    """Ask the whole group to end. Returns what it has written or still writes."""
    processes.signal_group(process.pid, signal.SIGTERM)
    deadline, room = time.monotonic() + _SECONDS_TO_TERMINATE, 64 * CHUNK_BYTES
    chunks = []
    while (pipes.are_open or process.poll() is None) and time.monotonic() < deadline and room > 0:
        for chunk in pipes.pump(0.05):
            room -= len(chunk)
            chunks.append(chunk)
    return chunks


def _back_off(held: HeldLease, finished: Finished, *, was_stable: bool) -> None:
    state, started_at, now = held.lease.state, held.lease.taken_at, held.now()
    crashes = 1 if was_stable else state.crashes + 1
    since = state.crashing_since if crashes > 1 else started_at
    last_error = shorten(safe_line(finished.error_tail.rpartition("\n")[2]), 200)
    ending = ": ".join(filter(None, [finished.describe(), last_error]))
    fields = {"crashes": crashes, "crashing_since": since}
    if crashes < _CRASHES_TO_PARK:
        fields["restart_at"] = now + (_FIRST_BACK_OFF_MILLIS << crashes - 1)
    else:
        # Before parking, and named after the first crash: a kill in between loses no alert
        # and makes no second one.
        held.persist(lambda: _raise_alert(held, finished, since))
        fields["parked"] = now
    fact = "source parked" if "parked" in fields else "source ended; restarting it"
    logs.warning(fact, source=held.source.name, ending=ending)
    record = runs.with_errors(Record(started_at, "failed", now, ending), finished)
    held.advance(fields, record, unless_revised=True)


def _raise_alert(held: HeldLease, finished: Finished, since: int) -> None:
    source = held.source
    errors = f"The end of its standard error:\n{finished.error_tail}\n"
    alerts.raise_alert(
        held.store,
        about=source.to[0],
        kind="parked",
        cause=f"{source.name}:{since}",
        subject=f"Source {source.name} is parked",
        body=f"Its command on {source.host} ended {_CRASHES_TO_PARK} times in a row, the last time "
        f"with {finished.describe()}. It makes no events now.\n"
        f"Once the cause is fixed: dingbus source resume {shlex.quote(source.name)}\n"
        + (errors if finished.error_tail else ""),
    )

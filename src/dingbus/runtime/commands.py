"""Running users' commands: in their own process group, with bounded output and no secrets."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from dingbus import logs
from dingbus.model.text import decode
from dingbus.runtime import guardian, processes, programs
from dingbus.runtime.pipes import LEFT_OPEN, Pipes
from dingbus.runtime.programs import Place
from dingbus.settings import WEB_PASSWORD_VARIABLE
from dingbus.store.backend.store import Store
from dingbus.store.delivery.delivery import secret_variables

CLIENT_URL_VARIABLE = "DINGBUS_CLIENT_URL"


@dataclass
class Finished:
    status: int | None  # None after a time-out; negative after a signal.
    output: bytes
    is_cut: bool
    error_tail: str

    def describe(self) -> str:
        if self.status is None:
            return "timed out"
        return f"exit {self.status}" if self.status >= 0 else f"killed by signal {-self.status}"


def not_started(error: OSError) -> Finished:
    """A program that cannot be started ends as it would in a shell."""
    status = 127 if isinstance(error, FileNotFoundError) else 126
    return Finished(status, b"", False, ": ".join(filter(None, [error.filename, error.strerror])))


def environment(store: Store, extra: Mapping[str, str]) -> dict[str, str]:
    """This process's environment without the admin's URL and the declared secrets."""
    hidden = secret_variables(store) | {"DINGBUS_URL", CLIENT_URL_VARIABLE, WEB_PASSWORD_VARIABLE}
    passwords = _passwords_of(store)
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in hidden and not any(_gives_away(value, each) for each in passwords)
    }
    if client_url := os.environ.get(CLIENT_URL_VARIABLE):
        kept["DINGBUS_URL"] = client_url
    return {**kept, **extra}


def _passwords_of(store: Store) -> list[str]:
    urls = store.replication.url.with_each_login if store.replication else [store.url or ""]
    found = []
    for parts in map(urlsplit, urls):
        found.append(unquote(parts.password or ""))
        found += (value for name, value in parse_qsl(parts.query) if name.endswith("password"))
    return list(filter(None, found))


def _gives_away(value: str, password: str) -> bool:
    """By itself, or as a URL's login or option."""
    text = f"{unquote(value).strip()}&"
    return value == password or f":{password}@" in text or f"password={password}&" in text


def run(
    command: str | Sequence[str],
    *,
    env: Mapping[str, str],
    timeout: float,
    folder: str | None = None,
    merges_errors: bool = False,
    stdin: Iterable[bytes] = (),
    output_limit: int = 0,
    on_output: Callable[[bytes], None] | None = None,
    is_cancelled: Callable[[], bool] = lambda: False,
    clock: Callable[[], float] = time.monotonic,
) -> Finished:
    """Run to the end or the time-out, keeping at most `output_limit` bytes of output.

    With `on_output` none is kept: all of it goes there as it comes.
    """
    deadline = clock() + timeout

    def has_time() -> bool:
        return clock() < deadline and not is_cancelled()

    stdout = subprocess.PIPE if output_limit or on_output else subprocess.DEVNULL
    output = bytearray()
    with started(
        command, env=env, folder=folder, stdout=stdout, merges_errors=merges_errors
    ) as process:
        pipes = Pipes(process, stdin)
        for chunk in pipes.until_exit(has_time):
            if on_output:
                on_output(chunk)
            elif len(output) <= output_limit:
                output += chunk
        status = process.returncode
        if status is not None and pipes.is_output_open:
            logs.warning(f"A command has ended, but {LEFT_OPEN}.", pid=process.pid)
    is_cut = len(output) > output_limit
    del output[output_limit:]
    errors = error_tail(command, status, pipes.errors, Place.of(folder, env))
    return Finished(status, bytes(output), is_cut, errors)


def error_tail(
    command: str | Sequence[str], status: int | None, errors: bytes, place: Place
) -> str:
    """The end of its standard error and, if a shell could not start a script, the real cause."""
    damage = programs.damaged_script(command, status, place) if status else None
    return "\n".join(filter(None, [decode(errors).strip(), damage]))


@contextmanager
def started(
    command: str | Sequence[str],
    *,
    env: Mapping[str, str],
    folder: str | None = None,
    stdout: int = subprocess.PIPE,
    merges_errors: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """A string runs through `sh -c`. Its group is killed if it outlasts the block, or us."""
    try:
        process = subprocess.Popen(
            ["/bin/sh", "-c", command] if isinstance(command, str) else list(command),
            env=env,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.STDOUT if merges_errors else subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
    except OSError as error:
        place = Place.of(folder, env)
        is_unclear = error.filename and (
            error.filename == folder or place.which(error.filename, os.F_OK)
        )
        if is_unclear and (cause := programs.cannot_start(command, place)):
            raise OSError(error.errno, cause) from None
        raise
    with process:
        try:
            guardian.watch(process.pid)
            yield process
        finally:
            if process.returncode is None:
                processes.signal_group(process.pid)
            guardian.forget(process.pid)

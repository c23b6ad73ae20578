"""`export` and `import`."""

import os
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

import click

from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.model.text import counted
from dingbus.store.backend.store import Store

if TYPE_CHECKING:
    from rich.progress import Progress


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a refusal as JSON too.")
def export(as_json: bool) -> None:
    """Write the whole bus to standard output, as JSON Lines.

    It changes nothing, and the bus may stay in use. The output holds every body, command and URL,
    so keep it as private as the bus.
    """
    from dingbus.store.backup import entries
    from dingbus.store.backup.export import estimated_lines, export

    store = Store.open()
    with _progress(shown=not sys.stdout.isatty()) as bar:
        for entry in bar.track(export(store), estimated_lines(store), description="Exporting"):
            output.json_line(entries.to_json(entry))


@click.command("import")
@click.argument("file", type=click.File("rb"))
@options.json_flag
def import_(file: BinaryIO, as_json: bool) -> None:
    """Restore an export into an empty bus.

    FILE may be - for standard input. All of it is checked before anything is written. An import
    that is interrupted blocks the bus until it is run again.
    """
    from dingbus.store.backup.entries import End
    from dingbus.store.backup.reader import read
    from dingbus.store.backup.restore import restore

    if file.isatty():
        raise click.UsageError("Name the export's file, or pipe it in.")
    store = Store.open()
    with _rereadable(file) as source, _progress() as bar:
        start, size = source.tell(), os.fstat(source.fileno()).st_size
        [end] = deque(read(bar.wrap_file(source, size, description="Checking")), maxlen=1)
        source.seek(start)
        restore(store, read(bar.wrap_file(source, size, description="Importing")))
    assert isinstance(end, End)
    counts = {
        kind: end.counts.get(kind, 0) for kind in ("recipient", "source", "message", "receipt")
    }
    output.report(
        {"outcome": "imported", **{f"{kind}s": number for kind, number in counts.items()}},
        "imported " + ", ".join(counted(number, kind) for kind, number in counts.items()),
        as_json=as_json,
    )


@contextmanager
def _rereadable(file: BinaryIO) -> Iterator[BinaryIO]:
    """The file itself, or a nameless copy of what comes through a pipe."""
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy


def _progress(*, shown: bool = True) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not (shown and sys.stderr.isatty()),
    )

"""Showing that a long command is getting on, where standard error is a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeVar

from dingbus.store.backend.steps import Pages, next_page
from dingbus.store.backend.store import Store

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_SECONDS_UNSEEN = 0.5


def each(store: Store, pages: Pages[T], doing: str, *, is_printed: bool = False) -> Iterator[T]:
    """The items of the pages. Where they are printed on the terminal, they are the progress."""
    is_shown = sys.stderr.isatty() and not (is_printed and sys.stdout.isatty())
    shown_from, count, display = time.monotonic() + _SECONDS_UNSEEN, 0, None
    with ExitStack() as stack:
        while (page := store.run(next_page(pages))) is not None:
            yield from page
            count += len(page)
            if is_shown and not display and time.monotonic() > shown_from:
                display = stack.enter_context(_display(doing, count))
            if display:
                display.update(display.task_ids[0], completed=count)


def _display(doing: str, count: int) -> "Progress":
    from rich.console import Console  # Slow to import, and most commands end before it is needed.
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    display = Progress(
        SpinnerColumn(),
        "{task.description}: {task.completed:,} so far",
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.add_task(doing, total=None, completed=count)
    return display

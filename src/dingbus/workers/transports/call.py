"""A Python function, called in one of the worker's threads."""

import asyncio
import inspect
import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from dingbus.workers.ding import Ding


def deliver(ding: Ding) -> None:
    handler = _resolve(str(ding.recipient.call))
    result = handler(list(ding.oldest) if ding.recipient.coalesced else ding.message)
    if result is not None and inspect.iscoroutine(result):
        asyncio.run(result)


@cache
def _resolve(path: str) -> Callable[[Any], Any]:
    # Last, so that a file in the worker's folder cannot stand in for a library.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    handler: Callable[[Any], Any] = pkgutil.resolve_name(path)
    return handler

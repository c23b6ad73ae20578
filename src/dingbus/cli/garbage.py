"""Keeping Python's search for garbage, an eighth of a short command's time, out of its start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def not_collected() -> Iterator[None]:
    """For imports, whose objects live until the exit. Later objects are collected as usual."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

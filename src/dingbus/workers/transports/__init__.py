"""One module per transport, named after the recipient's option, with one function: `deliver`.

It returns when the DING has arrived, and otherwise raises `Failed` or `NotNow`.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from dingbus.workers.ding import Ding


@cache
def load(name: str) -> Callable[[Ding], None]:
    deliver: Callable[[Ding], None] = import_module(f"{__name__}.{name}").deliver
    return deliver

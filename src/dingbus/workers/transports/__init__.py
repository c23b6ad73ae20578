"""One module per transport, named after the recipient's option, with one function: `deliver`.

It returns when the DING has arrived, and otherwise raises `Failed` or `NotNow`. Under
`auto_archive`, what it returns is the body of the message's result.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from dingbus.workers.ding import Ding


@cache
def load(name: str) -> Callable[[Ding], bytes | None]:
    deliver: Callable[[Ding], bytes | None] = import_module(f"{__name__}.{name}").deliver
    return deliver

"""A shell command, with the DING as one line of JSON on its standard input."""

import os

from dingbus.errors import NotNow
from dingbus.model import bodies
from dingbus.runtime import commands
from dingbus.workers.ding import Ding, Failed


def deliver(ding: Ding) -> bytes:
    variables = {
        "DINGBUS_MESSAGE_ID": ding.message.id,
        "DINGBUS_RECIPIENT": ding.recipient.name,
        "DINGBUS_ATTEMPT": str(ding.attempt),
    }
    finished = commands.run(
        str(ding.recipient.exec),
        env=commands.environment(ding.store, variables),
        timeout=ding.recipient.timeout,
        stdin=ding.pieces(end=b"\n"),
        output_limit=ding.output_limit,
    )
    if finished.status != 0:
        reason = ": ".join(filter(None, [finished.describe(), finished.error_tail[-300:]]))
        raise NotNow(reason) if finished.status == os.EX_TEMPFAIL else Failed(reason)
    return bodies.start_of(finished.output)

"""Why a queued message has not had its DING."""

from dingbus.model.message import Trace
from dingbus.model.times import from_millis
from dingbus.store.backend.steps import Steps, script
from dingbus.store.delivery import rulings


def add_wait(trace: Trace) -> Steps[None]:
    """The wake policy rules on the next DING, so it comes into it only if the lane is free."""
    match (yield from script("delivery/lane_wait", trace.message.id)):
        case [b"group", ahead]:
            trace.waits_for, trace.waits_behind = "group", ahead and ahead.decode()
        case [b"concurrency"]:
            trace.waits_for = "concurrency"
        case None:
            [wait] = yield from rulings.waits.steps([trace.message.recipient])
            if wait:
                trace.waits_for, trace.waits_until = wait.reason, from_millis(wait.until)

"""Why a queued message has not had its DING."""

from dingbus.model.message import LaneWait, Trace
from dingbus.store.backend.steps import Steps, script
from dingbus.store.delivery import rulings


def add_wait(trace: Trace) -> Steps[None]:
    """The wake policy rules on the next DING, so it comes into it only if the lane is free."""
    match (yield from script("delivery/lane_wait", trace.message.id)):
        case [b"group", ahead]:
            trace.lane_wait = LaneWait("group", ahead and ahead.decode())
        case [b"concurrency"]:
            trace.lane_wait = LaneWait("concurrency")
        case None:
            [trace.wait] = yield from rulings.waits.steps([trace.message.recipient])

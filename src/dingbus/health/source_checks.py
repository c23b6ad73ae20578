"""What can be wrong with a declared source, and how to put it right."""

import shlex
from collections.abc import Iterator

from dingbus.health.snapshot import Snapshot
from dingbus.model.status import Finding
from dingbus.model.times import to_millis
from dingbus.store.sources.sources import RETIRED_FIX, Status, why_unserved


def faulty_sources(snapshot: Snapshot) -> Iterator[Finding]:
    for status in snapshot.sources:
        name = status.source.name
        if status.is_faulty:
            cause, fix, command = _diagnosis(status, snapshot)
            message = f"Source {name} is {status.state}: {cause}"
            yield Finding("sources", "fault", message, fix, command, source=name)
        elif not status.is_off:
            for what, fix, command in _warnings(status, to_millis(snapshot.at)):
                yield Finding(
                    "sources", "warning", f"Source {name} {what}", fix, command, source=name
                )


def _diagnosis(status: Status, snapshot: Snapshot) -> tuple[str, str, str]:
    source, name = status.source, shlex.quote(status.source.name)
    if status.state == "parked":
        ending = f" ({status.last.detail})" if status.last else ""
        return f"it kept ending{ending}.", "Mend it, then:", f"dingbus source resume {name}"
    if status.state == "blocked":
        return status.detail, "It goes on once its recipients have room.", "dingbus recipient ls"
    if snapshot.hosts[source.host].lacks_worker:
        return f"{source.host} has no worker.", f"Run on {source.host}:", "dingbus up --detach"
    if not source.follow and not snapshot.count("scheduler"):
        return "no scheduler is alive.", "Start one, on any host:", "dingbus scheduler"
    fix = f"See the log of the worker on {source.host}, and its last runs:"
    return "it is due, and has not started.", fix, f"dingbus source history {name}"


def _warnings(status: Status, now: int) -> Iterator[tuple[str, str, str]]:
    name, last = shlex.quote(status.source.name), status.last
    if status.retired:
        effect = "has stopped" if status.state == "stopped" else "leaves out a recipient"
        yield f"{effect}: {why_unserved(status.retired)}", RETIRED_FIX, ""
    if cause := status.source.why_never_seen(now):
        yield f"runs in vain. {cause}", "Declare it again with another value.", ""
    if not last or status.state == "stopped":
        return
    # A long-running source that runs again has put its last end behind it.
    if last.outcome in ("failed", "refused") and not (
        status.source.follow and status.state == "running"
    ):
        what = f"did not succeed in its last run: {last.detail}"
        yield what, "The next run that succeeds clears this. See:", f"dingbus source history {name}"
    ran_early = last.slot <= status.ran_ahead_until and not status.source.each_line
    if last.outcome == "deduplicated" and ran_early:
        yield (
            "made no event for its last slot, which it had run early while Redis's clock was "
            "ahead.",
            "It goes on with the next slot that has no event. For one now:",
            f"dingbus source run {name}",
        )

"""The longest that each script holds Redis under large backlogs, and what a misspelling costs."""

import json
import statistics
from functools import partial
from itertools import count

from benchmarks import slowlog
from benchmarks.common import (
    BODY,
    Figure,
    interleaved,
    milliseconds,
    number,
    parser,
    print_table,
    progress,
    report,
    scratch_bus,
    verdict,
)
from benchmarks.ledger import event_id
from benchmarks.systems.dingbus import SOURCE, SUBJECT
from benchmarks.trial import BATCH
from dingbus import Bus, Receipt, Refused
from harness import until

# As long as a pattern and a source may be. A matcher that backtracks would never finish.
GLOB, NEAR_MISS = "*a" * 255 + "*b", "a" * 512
# The slowest for a matcher that tries one long piece at each position.
LONG_PIECE = "*" + "a" * 255 + "b*"
LEAST_SHOWN_MILLISECONDS = 1

_event_ids = map(event_id, count())


def envelopes(recipient, size, source=SOURCE):
    common = {"recipient": recipient, "source": source, "subject": SUBJECT, "body": BODY}
    return [{**common, "event_id": next(_event_ids)} for _ in range(size)]


def fill(bus, recipient, size, **options):
    bus.add_recipient(recipient, **options)
    receipts = bus.emit_many(envelopes(recipient, size))
    assert all(isinstance(each, Receipt) for each in receipts), receipts[-1]
    return [each.message_id for each in receipts]


def await_delivery(bus, message_ids):
    for each in message_ids:
        until(lambda each=each: bus.trace(each).message.delivery == "delivered", 600, pause=0.25)


# Each case prepares a bus, yields its title, and does the work that is measured.


def coalesced(bus, user, scale):
    recipients, size = scale(50), scale(5_000)
    options = {"mode": "coalesced", "exec": "cat > /dev/null"}
    newest = [fill(bus, f"agent-{index}", size, **options)[-1] for index in range(recipients)]
    yield f"{recipients} coalesced recipients with {size:,} each"
    user.start_worker()
    await_delivery(bus, newest)


def waiting_hook(bus, user, scale):
    size = scale(20_000)
    fill(bus, "ann", size, claude=True, dir=str(user.folder.resolve()))
    yield f"The waiting hook and a turn, with {size:,} unread"

    def hook(event, *flags, status=0):
        told = {"hook_event_name": event, "session_id": "s", "prompt_id": "1", "cwd": "."}
        return user("hook", "claude", "--as=ann", *flags, stdin=json.dumps(told), status=status)

    assert "unread messages" in hook("SessionStart", "--wait", status=2).err
    assert "more did not fit" in hook("UserPromptSubmit").out
    assert not hook("Stop").err
    # The next waiter marks the rest of the backlog as delivered.
    [newest] = bus.ls("ann")[-1:]
    told = user.folder / "event"
    told.write_text(json.dumps({"hook_event_name": "Stop", "session_id": "s", "cwd": "."}))
    with told.open() as event:
        user.start("hook", "claude", "--as=ann", "--wait", stdin=event)
    await_delivery(bus, [newest.id])


def listing(bus, user, scale):
    recipients = scale(3_000)
    for index in range(recipients):
        fill(bus, f"agent-{index}", 1)
    yield f"`recipient ls` with {recipients:,} recipients"
    assert len(user("recipient", "ls", "--json").lines) >= recipients


def purge(bus, user, scale):
    size = scale(20_000)
    for each in fill(bus, "ann", size):
        bus.archive(each)
    yield f"`purge` of {size:,}"
    assert user("purge", "ann", "--older-than=0s", "--json").json["purged"] == size


def allow(bus, user, scale):
    size = scale(BATCH)
    bus.add_recipient("ann", allow=[GLOB, LONG_PIECE])
    yield f"{size:,} envelopes against the worst `--allow` patterns"
    answers = bus.emit_many(envelopes("ann", size, NEAR_MISS))
    assert {each.code for each in answers} == {"source_not_allowed"}


def retirement(bus, user, scale):
    size = scale(20_000)
    fill(bus, "old", size)
    bus.add_recipient("new")
    yield f"Retiring a recipient with {size:,} to a successor"
    user("recipient", "retire", "old", "--successor=new")
    assert user("recipient", "show", "new", "--json").json["unread"] == size


CASES = {
    case.__name__: case for case in (coalesced, waiting_hook, listing, purge, allow, retirement)
}


def rows(case, scale):
    # SLOWLOG's times leave out the fsync, which would only slow the filling.
    with scratch_bus("no") as (server, user), Bus(server.url) as bus:
        steps = case(bus, user, scale)
        progress(title := next(steps))
        with slowlog.script_runs(server.client) as runs:
            next(steps, None)
    assert runs, f"SLOWLOG has no script for: {title}"
    for rank, (script, times) in enumerate(sorted(runs.items(), key=lambda run: -max(run[1]))):
        if rank == 0 or max(times) >= LEAST_SHOWN_MILLISECONDS:
            yield [
                "" if rank else title,
                f"`{script}`",
                f"{len(times):,}",
                number(statistics.median(times)),
                number(max(times)),
                verdict(max(times) <= slowlog.TARGET_MILLISECONDS),
            ]


def misspelling(scale, rounds):
    recipients = scale(3_000)
    with scratch_bus() as (server, _), Bus(server.url) as bus:
        server.client.config_set("appendfsync", "no")
        for index in range(recipients):
            bus.add_recipient(f"agent-{index}")
        server.client.config_set("appendfsync", "always")

        def send(recipient, answer):
            batch, answers = envelopes(recipient, BATCH), []
            taken = milliseconds(lambda: answers.extend(bus.emit_many(batch)))
            assert all(isinstance(each, answer) for each in answers), answers[0]
            return taken

        contenders = {
            "good": partial(send, "agent-1", Receipt),
            "misspelt": partial(send, "agnet-1", Refused),
        }
        found = interleaved(contenders, rounds, warm_up=True)
    work = f"{BATCH:,} envelopes for a misspelt name, among {recipients:,} recipients"
    return Figure(work, "ms", found["misspelt"], found["good"], "a good name", at_most=1.2)


def main():
    flags = parser(__doc__)
    flags.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    chosen = flags.parse_args()

    def scale(size):
        return max(2, size // 50) if chosen.quick else size

    target = f"≤ {slowlog.TARGET_MILLISECONDS} ms"
    header = ["Work", "Script", "Runs over 0.1 ms", "Their median, ms", "Longest, ms", target]
    found = [row for name in chosen.only for row in rows(CASES[name], scale)]
    print_table("How long a script holds Redis", header, found)
    report("A misspelt recipient", [misspelling(scale, 2 if chosen.quick else 11)])


if __name__ == "__main__":
    main()

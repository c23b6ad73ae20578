"""Single calls for several recipients, made in one round trip to one process.

The round trip costs ten times a quick call. Calls that have not started within `BATCH_SECONDS`
never will in that process, so they can leave it, and a slow one holds up no other for longer.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from dingbus.workers.attempt import BATCH_SECONDS, Attempt
from dingbus.workers.transports import call


def groups(attempts: Iterable[Attempt]) -> Iterator[list[Attempt]]:
    """Those that can go together, and each of the others alone."""
    alike: dict[object, list[Attempt]] = defaultdict(list)
    for each in attempts:
        recipient, (first, *more) = each.lease.recipient, each.lease.messages
        is_single = not (recipient.coalesced or more) and first.body is not None
        # Lanes are for slow calls, which must not start one after the other.
        if recipient.call and is_single and not each.lease.lane:
            alike[recipient.call, recipient.timeout, recipient.auto_archive].append(each)
        else:
            yield [each]
    yield from alike.values()


def run(
    group: list[Attempt], on_done: Callable[[Attempt], None], on_left: Callable[[Attempt], None]
) -> None:
    """Each goes to one of the callbacks: with its report, or untouched, to be run alone."""
    held = dict(enumerate(group))

    def keep_only_next(outputs: list[bytes]) -> None:
        current = len(outputs)
        for index in [index for index in held if index != current]:
            each = held.pop(index)
            if index < current:
                each.note_called(each.lease.messages, [outputs[index]])
                on_done(each)
            else:
                on_left(each)

    first, messages = group[0], [each.lease.messages[0] for each in group]
    start_by = first.leased_at + BATCH_SECONDS
    outputs, error = call.deliver_batch(
        first.store, first.lease.recipient, messages, start_by, keep_only_next
    )
    keep_only_next(outputs)
    for each in held.values():
        if error:
            each.note_failure(error)
        (on_done if error else on_left)(each)

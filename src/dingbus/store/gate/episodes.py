"""What the ingresses of a bus share about monitoring alerts that have been resolved."""

from collections.abc import Mapping, Sequence

from dingbus.store import keys
from dingbus.store.backend.steps import Commands, Steps, command, operation

SECONDS_REMEMBERED = 90 * 86_400


@operation
def recall(alerts: Sequence[str]) -> Steps[list[bytes | None]]:
    return command("MGET", *(keys.EPISODE + alert for alert in alerts))


@operation
def remember(histories: Mapping[str, str]) -> Steps[None]:
    yield Commands(
        [
            ("SET", keys.EPISODE + alert, each, "EX", SECONDS_REMEMBERED)
            for alert, each in histories.items()
        ]
    )


@operation
def have_passed(gate_keys: Sequence[Sequence[bytes]]) -> Steps[list[bool]]:
    """For each group of gate keys, whether any is taken."""
    return list(map(bool, (yield Commands([("EXISTS", *group) for group in gate_keys]))))

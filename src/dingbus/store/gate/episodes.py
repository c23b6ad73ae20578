"""What the ingresses of a bus share about monitoring alerts that have been resolved."""

from collections.abc import Mapping, Sequence
from typing import Any

from dingbus.store import keys
from dingbus.store.backend.store import Store

SECONDS_REMEMBERED = 90 * 86_400


def recall(store: Store, alerts: Sequence[str]) -> list[bytes | None]:
    found: Any = store.call(lambda client: client.mget([keys.EPISODE + alert for alert in alerts]))
    return list(found)


def remember(store: Store, histories: Mapping[str, str]) -> None:
    def write(client: Any) -> None:
        pipeline = client.pipeline(transaction=False)
        for alert, history in histories.items():
            pipeline.set(keys.EPISODE + alert, history, ex=SECONDS_REMEMBERED)
        pipeline.execute()

    store.call(write)


def have_passed(store: Store, gate_keys: Sequence[Sequence[bytes]]) -> list[bool]:
    """For each group of gate keys, whether any is taken."""

    def look(client: Any) -> list[int]:
        pipeline = client.pipeline(transaction=False)
        for group in gate_keys:
            pipeline.exists(*group)
        return list(pipeline.execute())

    return [bool(count) for count in store.call(look)]

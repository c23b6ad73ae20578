"""Finishing what is due or was left half-done: expiry, retirements and alerts.

Workers do this every second and every reader does it first, so an inbox works with no worker.
"""

from dingbus.errors import RedisAway, Refused, TryAgain
from dingbus.store import alerts, keys, records, retirement
from dingbus.store.connection import Store


def settle(store: Store) -> None:
    sweep(store)


def sweep(store: Store) -> None:
    seen_retiring: set[bytes] = set()
    while True:
        more_deadlines, troubles, retiring = store.run("settle")
        newly_retiring = set(retiring) - seen_retiring
        seen_retiring |= newly_retiring
        for key in newly_retiring:
            retirement.pass_on_mail(store, key.decode())
        raised = _raise_alerts(store, dict(zip(troubles[::2], troubles[1::2], strict=True)))
        if not (more_deadlines or newly_retiring or raised):
            return


def _raise_alerts(store: Store, troubles: dict[bytes, bytes]) -> bool:
    if not troubles:
        return False
    try:
        for cause, stored in sorted(troubles.items()):
            alerts.raise_for_trouble(store, cause.decode(), records.trace_from(stored))
    except RedisAway:
        raise
    except (TryAgain, Refused):
        # Redis is full, or an addressee retired just now. The causes wait for the next round.
        return False
    store.call(lambda client: client.hdel(keys.TROUBLES, *troubles))
    return True

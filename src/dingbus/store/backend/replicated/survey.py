"""Asks every server and sentinel how it is, for `status`, `doctor` and the dashboard."""

from collections.abc import Generator
from typing import Any, TypeVar

from dingbus.model.replicas import ReplicatedBus, Sentinel, Server
from dingbus.model.text import decode
from dingbus.store.backend import exchanges
from dingbus.store.backend.exchanges import Exchange
from dingbus.store.backend.failures import Failure
from dingbus.store.backend.replicated.rule import replicas_for_majority
from dingbus.store.backend.replicated.sentinels import (
    PATIENT_SECONDS,
    Asking,
    Fields,
    Opinion,
    Sentinels,
)
from dingbus.store.backend.replicated.url import address_of
from dingbus.store.backend.steps import (
    Commands,
    Request,
    Script,
    Steps,
    fields_of_info,
    pairs,
    relayed,
)

T = TypeVar("T")

_SETTINGS = ("appendfsync", "replica-priority", "min-replicas-to-write")


def glance(steps: Steps[T], store: exchanges.Server) -> Generator[Request | Exchange, Any, T]:
    """Without the rule, so that a bus whose replicas are gone can say so. It promises nothing."""

    def perform(request: Request) -> Generator[Request | Exchange, Any, Any]:
        if isinstance(request, Script | Commands):
            return (yield from exchanges.carry_out(request, store, is_glance=True))
        return (yield request)

    return relayed(steps, perform)


def take(sentinels: Sentinels) -> Asking[ReplicatedBus]:
    opinions = (yield from sentinels.everyone()) or [(yield from sentinels.newest())]
    newest = max(opinions, key=lambda opinion: opinion.recency)
    of_primary = yield from _fields_of(sentinels, newest.primary)
    servers = [_server(newest.primary, of_primary, "primary" if of_primary else "down")]
    for address in sorted(newest.replicas):
        is_lost = all(each.has_lost(address) for each in opinions)
        fields = {} if is_lost else (yield from _fields_of(sentinels, address))
        servers.append(_replica(address, fields, of_primary))
    answered = {each.sentinel: each for each in opinions}
    return ReplicatedBus(
        service=sentinels.url.service,
        servers=servers,
        sentinels=[_sentinel(each, answered.get(each)) for each in sentinels.url.sentinels],
        sentinels_known=max(each.sentinel_count for each in opinions),
        quorum=max(int(newest.fields["quorum"]), sentinels.majority(opinions)),
        replicas_needed=replicas_for_majority(len(newest.replicas)),
        down_after=int(newest.fields["down-after-milliseconds"]) / 1000,
    )


def _fields_of(sentinels: Sentinels, address: str) -> Asking[Fields]:
    """Its INFO and, for a user who may ask, its settings. Empty if it does not answer."""
    fields: Fields = {}
    try:
        [info] = yield from sentinels.ask_server(address, [("INFO",)], PATIENT_SECONDS)
        fields = fields_of_info(info)
        questions = [("CONFIG", "GET", *_SETTINGS)]
        [settings] = yield from sentinels.ask_server(address, questions, PATIENT_SECONDS)
    except Failure:
        return fields
    return fields | pairs(list(map(decode, settings)))


def _replica(address: str, own: Fields, of_primary: Fields) -> Server:
    """Its lag is what the primary has heard from it."""
    for number in range(int(of_primary.get("connected_slaves", 0)) if own else 0):
        heard = dict(each.split("=", 1) for each in of_primary[f"slave{number}"].split(","))
        if address_of(heard["ip"], heard["port"]) == address:
            if heard["state"] != "online" or own.get("master_link_status") != "up":
                return _server(address, own, "copying")
            behind = int(of_primary["master_repl_offset"]) - int(heard["offset"])
            return _server(address, own, "replica", max(behind, 0), int(heard["lag"]))
    return _server(address, own, "detached" if own else "down")


def _server(address: str, fields: Fields, state: Any, *lag: int) -> Server:
    priority = fields.get("replica-priority", fields.get("slave_priority"))
    lag_bytes, lag_seconds = lag or (None, None)
    return Server(
        address,
        state,
        lag_bytes,
        lag_seconds,
        fsync="off" if fields.get("aof_enabled") == "0" else fields.get("appendfsync"),
        eviction_policy=fields.get("maxmemory_policy"),
        priority=int(priority) if priority else None,
        fewest_replicas=int(fields.get("min-replicas-to-write", 0)),
    )


def _sentinel(address: str, opinion: Opinion | None) -> Sentinel:
    return Sentinel(address, opinion and opinion.primary)

"""What every driver does about a request: when it is sent again, and what its failure means."""

from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from dingbus.store.backend import failures, post_mortem, scripts
from dingbus.store.backend.failures import Failure
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.steps import Commands, Request, Script, Word

if TYPE_CHECKING:
    from dingbus.store.backend.replicated.replication import Replication


class Peer(NamedTuple):
    """One server or sentinel of a replicated bus, and how long it has to answer."""

    url: str
    timeout: float


class Exchange(NamedTuple):
    """One round trip, which a driver answers with the list of replies, or with a `Failure`."""

    commands: Sequence[Sequence[Word]]
    meanwhile: Callable[[], object] | None = None
    peer: Peer | None = None


class Server(Protocol):
    address: str
    private: PrivateServer | None
    is_fake: bool
    replication: "Replication | None"


Exchanges: TypeAlias = Generator[Request | Exchange, Any, Any]


def replication_for(target: object, timeout: float) -> "Replication | None":
    if not (isinstance(target, str) and "sentinel" in target.partition("://")[0][:20]):
        return None
    from dingbus.store.backend.replicated.replication import Replication

    return Replication(target, timeout)


def carry_out(request: Script | Commands, server: Server, *, is_glance: bool = False) -> Exchanges:
    private = server.private
    try:
        try:
            return (yield from _send(request, server, is_glance))
        except Failure as failure:
            if not (failure.is_gone or failure.is_demoted):
                raise
            if private and failure.is_gone:
                yield from private.starting()
        return (yield from _send(_without_hints(request), server, is_glance))
    except Failure as failure:
        full = post_mortem.full_disk(private.folder) if private and failure.is_gone else None
        if not failure.is_older_format:
            raise full or failures.explain(failure, server.address) from None
    from dingbus.store.migrations import migrations

    yield from migrations.migrate(private)
    return (yield _without_hints(request))


def _send(request: Script | Commands, server: Server, is_glance: bool) -> Exchanges:
    """On a replicated bus no reply gets past here that a failover could take back."""
    exchange = server.replication.exchange if server.replication else _directly
    if isinstance(request, Commands):
        return (yield from exchange(Exchange(request.commands), is_glance))
    script = scripts.load(request.name, flags=not server.is_fake)
    by_hash = ("EVALSHA", script.sha, b"0", *request.arguments)
    try:
        commands = [request.behind, by_hash] if request.behind else [by_hash]
        return (yield from exchange(Exchange(commands, request.meanwhile), is_glance))[-1]
    except Failure as failure:
        if failure.word != "NOSCRIPT":
            raise
    by_text = ("EVAL", script.text, b"0", *request.arguments)
    return (yield from exchange(Exchange([by_text]), is_glance))[0]


def _directly(exchange: Exchange, _is_glance: bool) -> Exchanges:
    return (yield exchange)


def _without_hints(request: Script | Commands) -> Script | Commands:
    return Script(request.name, request.arguments) if isinstance(request, Script) else request

"""The seam to Redis. An operation is a generator that yields requests and decodes their replies.

It does no I/O, so any driver can run it: `Store` blocks, and `AsyncStore` awaits. Operations are
composed with `yield from other.steps(…)`.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar

from dingbus.model.times import local_millis
from dingbus.store import keys

if TYPE_CHECKING:
    from dingbus.store.backend.store import Store

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")
Word: TypeAlias = str | bytes | float
# Does the work of several scripts in fewer, and returns the reply that each would have had.
Together: TypeAlias = Callable[[list["Script"]], "Steps[list[Any]]"]


class Script(NamedTuple):
    """Run `NAME.lua`. It may be sent again, so every script is safe to repeat."""

    name: str
    arguments: Sequence[Word]
    # Hints, which a script that is sent again goes without.
    behind: Sequence[Word] = ()  # A blocking command for Redis to finish first.
    meanwhile: Callable[[], object] | None = None  # Work to do while Redis does its own.
    together: Together | None = None  # For a driver that has several at once.


class Commands(NamedTuple):
    """Repeatable commands in one round trip. The reply is a list of theirs."""

    commands: Sequence[Sequence[Word]]


class Pause(NamedTuple):
    seconds: float


class Listen(NamedTuple):
    """Wait until the stream has a signal for the topic. The reply says whether one came in time."""

    topic: bytes
    stream: bytes
    after: bytes
    seconds: float


class Local(NamedTuple):
    """Work on this machine. Only what `is_slow` may wait, for the disk or for Redis."""

    work: Callable[["Store"], Any]
    is_slow: bool = False


Request: TypeAlias = Script | Commands | Pause | Listen | Local
Steps: TypeAlias = Generator[Request, Any, T]
# Between its requests, it yields its results a page at a time.
Pages: TypeAlias = Generator[Request | list[T], Any, None]


class operation(Generic[P, T]):
    """Lets blocking code call steps as a function whose first argument is the store."""

    def __init__(self, steps: Callable[P, Steps[T]]) -> None:
        self.steps = steps

    def __call__(self, store: "Store", /, *arguments: P.args, **options: P.kwargs) -> T:
        return store.run(self.steps(*arguments, **options))


class paged_operation(Generic[P, T]):
    """The same for pages: the function returns an iterator, which asks Redis as it goes."""

    def __init__(self, pages: Callable[P, Pages[T]]) -> None:
        self.pages = pages

    def __call__(self, store: "Store", /, *arguments: P.args, **options: P.kwargs) -> Iterator[T]:
        return items_of(store, self.pages(*arguments, **options))

    def steps(self, *arguments: P.args, **options: P.kwargs) -> Steps[list[T]]:
        """All the results at once."""
        pages, found = self.pages(*arguments, **options), []
        while (page := (yield from next_page(pages))) is not None:
            found += page
        return found


def count_of(pages: Pages[T]) -> Steps[int]:
    count = 0
    while (page := (yield from next_page(pages))) is not None:
        count += len(page)
    return count


def items_of(store: "Store", pages: Pages[T]) -> Iterator[T]:
    while (page := store.run(next_page(pages))) is not None:
        yield from page


def next_page(pages: Pages[T]) -> Steps[list[T] | None]:
    """None after the last."""
    try:
        yielded = next(pages)
        while not isinstance(yielded, list):
            try:
                reply = yield yielded
            except Exception as error:
                yielded = pages.throw(error)
            else:
                yielded = pages.send(reply)
    except StopIteration:
        return None
    return yielded


def relayed(
    steps: Steps[T], perform: Callable[[Request], Generator[R, Any, Any]]
) -> Generator[R, Any, T]:
    """The same steps, with `perform` in the place of each of their requests."""
    try:
        request = next(steps)
        while True:
            try:
                reply = yield from perform(request)
            except Exception as error:
                request = steps.throw(error)
            else:
                request = steps.send(reply)
    except StopIteration as done:
        result: T = done.value
        return result


def script(name: str, *arguments: Word) -> Steps[Any]:
    return (yield Script(name, arguments))


def command(*words: Word) -> Steps[Any]:
    return (yield Commands([words]))[0]


def locally(work: Callable[["Store"], T], *, is_slow: bool = False) -> Steps[T]:
    result: T = yield Local(work, is_slow)
    return result


def discarded(steps: Steps[object]) -> Steps[None]:
    yield from steps


def clock() -> Steps[int]:
    """Redis's clock in milliseconds: the only clock that decides anything."""
    seconds, microseconds = yield from command("TIME")
    return int(seconds) * 1000 + int(microseconds) // 1000


def skew() -> Steps[int]:
    """How far Redis's clock is surely ahead of this host's, in milliseconds."""
    before, theirs, after = local_millis(), (yield from clock()), local_millis()
    return theirs - min(max(theirs, before), after)


def whole_hash(key: str) -> Steps[dict[bytes, bytes]]:
    """Read a page at a time."""
    found: dict[bytes, bytes] = {}
    cursor, before = b"0", (yield from _breaks())
    while True:
        following, page = yield from command("HSCAN", key, cursor, "COUNT", keys.PAGE)
        # Another server takes the cursor without complaint, and passes over part of the hash.
        if cursor != b"0" and (since := (yield from _breaks())) != before:
            found, cursor, before = {}, b"0", since
            continue
        found.update(pairs(page))
        if (cursor := following) == b"0":
            return found


def _breaks() -> Steps[int]:
    return locally(lambda store: store.replication.breaks if store.replication else 0)


def fields_of_info(reply: bytes) -> dict[str, str]:
    lines = reply.decode(errors="backslashreplace").splitlines()
    return {name: value for name, _, value in (line.partition(":") for line in lines)}


def pairs(flat: Sequence[T]) -> dict[T, T]:
    """A hash as Redis sends it."""
    return dict(zip(flat[::2], flat[1::2], strict=True))

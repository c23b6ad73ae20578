"""Asking the sentinels which server is the primary, and a server what it takes itself for."""

import time
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from dingbus.errors import DingbusError, InvalidInput, RedisAway
from dingbus.model.text import decode
from dingbus.store.backend.exchanges import Exchange, Peer
from dingbus.store.backend.failures import Failure, Lost, TimedOut
from dingbus.store.backend.replicated.url import SentinelUrl, address_of
from dingbus.store.backend.steps import Pause, Word, fields_of_info, pairs

T = TypeVar("T")
Asking: TypeAlias = Generator[Exchange | Pause, Any, T]
Fields: TypeAlias = dict[str, str]

# Patience is for when haste found too few.
_HASTY_SECONDS, PATIENT_SECONDS = 0.3, 1.5
_SECONDS_FOR_INFO = 0.5
_SECONDS_TO_LEAVE_ALONE = 2
_MILLIS_OF_SILENCE = 1000


class Opinion(NamedTuple):
    """What one sentinel believes."""

    sentinel: str
    fields: Fields  # SENTINEL MASTER
    replicas: dict[str, Fields]  # SENTINEL REPLICAS, by address

    @property
    def primary(self) -> str:
        return address_of(self.fields["ip"], self.fields["port"])

    @property
    def sees_failover(self) -> bool:
        return "failover" in self.fields["flags"]

    @property
    def is_content(self) -> bool:
        return self.fields["flags"] == "master"

    @property
    def epoch(self) -> int:
        """It rises with each failover."""
        return int(self.fields["config-epoch"])

    @property
    def recency(self) -> tuple[int, bool]:
        """The leader of a failover has the new epoch while it still names the old primary."""
        return self.epoch, self.is_content

    @property
    def sentinel_count(self) -> int:
        return int(self.fields["num-other-sentinels"]) + 1

    def has_lost(self, replica: str) -> bool:
        seen = self.replicas.get(replica)
        return seen is not None and (
            seen["flags"] != "slave" or int(seen["last-ping-sent"]) > _MILLIS_OF_SILENCE
        )


class Sentinels:
    def __init__(self, url: SentinelUrl) -> None:
        self.url = url
        self._login = url.sentinel_login
        self._failed: dict[str, tuple[float, Failure]] = {}

    def majority(self, opinions: Sequence[Opinion] = ()) -> int:
        return max([len(self.url.sentinels), *(each.sentinel_count for each in opinions)]) // 2 + 1

    def everyone(self) -> Asking[list[Opinion]]:
        """One that has just kept us waiting is left out, if there is a majority without it."""
        recently = time.monotonic() - _SECONDS_TO_LEAVE_ALONE
        silent = {
            address
            for address, (at, failure) in list(self._failed.items())
            if at > recently and isinstance(failure, TimedOut)
        }
        asked = [each for each in self.url.sentinels if each not in silent]
        return self._gather(asked, fewest=self.majority(), most=len(self.url.sentinels))

    def newest(self, *, is_routine: bool = False) -> Asking[Opinion]:
        """Of a majority, or else of as many as answer. In routine, as answer at once."""
        in_order = sorted(self.url.sentinels, key=lambda each: self._failed.get(each, [0])[0])
        fewest = 1 if is_routine else self.majority()
        if not (opinions := (yield from self._gather(in_order, fewest, most=self.majority()))):
            raise self._why_none()
        return max(opinions, key=lambda opinion: opinion.recency)

    def opinion_of(self, address: str, seconds: float) -> Asking[Opinion | None]:
        questions = [("SENTINEL", each, self.url.service) for each in ("MASTER", "REPLICAS")]
        login = self._login
        try:
            master, replicas = yield from _ask(
                self.url.of_sentinel(address, login), seconds, questions
            )
        except Failure as failure:
            if failure.is_login_refused and not login and self.url.login:
                self._login = self.url.login  # They want one, and have been given no other.
                return (yield from self.opinion_of(address, seconds))
            self._failed[address] = time.monotonic(), failure
            return None
        self._failed.pop(address, None)
        listed = {address_of(each["ip"], each["port"]): each for each in map(_fields, replicas)}
        return Opinion(address, _fields(master), listed)

    def ask_server(
        self, address: str, commands: Sequence[Sequence[Word]], seconds: float
    ) -> Asking[list[Any]]:
        return _ask(self.url.of_server(address), seconds, commands)

    def replication_of(self, address: str) -> Asking[Fields | None]:
        question = [("INFO", "replication")]
        try:
            [text] = yield from self.ask_server(address, question, _SECONDS_FOR_INFO)
        except Failure:
            return None
        return fields_of_info(text)

    def _gather(self, addresses: Sequence[str], fewest: int, most: int) -> Asking[list[Opinion]]:
        found: dict[str, Opinion] = {}
        for seconds, asked in ((_HASTY_SECONDS, addresses), (PATIENT_SECONDS, self.url.sentinels)):
            for address in asked:
                if address in found or len(found) >= most:
                    continue
                if opinion := (yield from self.opinion_of(address, seconds)):
                    found[address] = opinion
            if len(found) >= fewest:
                break
        return list(found.values())

    def _why_none(self) -> DingbusError:
        failed = {address: failure for address, (_, failure) in list(self._failed.items())}
        for address, failure in failed.items():
            if failure.is_login_refused:
                return InvalidInput(
                    "redis_login_refused",
                    f"The sentinel at {address} refused the login. If it has a password of its "
                    "own, end DINGBUS_URL in ?sentinel_password=…, and add &sentinel_username=… "
                    "if it has users.",
                )
            if not isinstance(failure, Lost | TimedOut) and "max number" not in failure.cause:
                return InvalidInput(
                    "invalid_url",
                    f"{address} names no primary for {self.url.service} ({failure.cause}). "
                    "DINGBUS_URL must list sentinels, and end in a name that they monitor: "
                    "`SENTINEL MASTERS` shows those.",
                )
        causes = "; ".join(f"{address}: {failure.cause}" for address, failure in failed.items())
        return RedisAway(
            f"No sentinel is available ({causes}). "
            "Check that they run and that DINGBUS_URL is right, then try again."
        )


def _ask(url: str, seconds: float, commands: Sequence[Sequence[Word]]) -> Asking[list[Any]]:
    exchange = Exchange(commands, None, Peer(url, seconds))
    try:
        replies: list[Any] = yield exchange
    except Lost:  # It may have been restarted since this connection was last used.
        replies = yield exchange
    return replies


def _fields(flat: Sequence[bytes]) -> Fields:
    return pairs(list(map(decode, flat)))

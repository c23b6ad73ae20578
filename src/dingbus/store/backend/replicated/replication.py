"""Takes each exchange to the primary of the moment, until its replies pass the rule."""

import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dingbus.errors import DingbusError, RedisAway, Refused
from dingbus.store.backend import failures
from dingbus.store.backend.exchanges import Exchange, Exchanges, Peer
from dingbus.store.backend.failures import Failure
from dingbus.store.backend.replicated.rule import BARRIER, Rule, Unconfirmed
from dingbus.store.backend.replicated.sentinels import Asking, Sentinels
from dingbus.store.backend.replicated.url import SentinelUrl
from dingbus.store.backend.steps import Pause, Word

_SECONDS_BETWEEN_LOOKUPS = 2
_SECONDS_BETWEEN_TRIES = 0.1
_LEAST_SECONDS_TO_ANSWER = 3
_ABOUT_THE_SERVER = frozenset({"TIME", "INFO", "CONFIG", "ACL", "PING"})


class Replication:
    """Safe to share between threads and tasks: each exchange keeps to the rule it began under."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url = SentinelUrl.parse(url)
        self.sentinels = Sentinels(self.url)
        self.breaks = 0  # It rises whenever the next reply may be another Redis process's.
        self._timeout = self._seconds_to_answer = timeout
        self._rule: Rule | None = None
        self._looked_up_at = -math.inf
        self._is_in_doubt = False
        self._is_primary_down = False

    def exchange(self, exchange: Exchange, is_glance: bool) -> Exchanges:
        """It tries for as long as the store's time-out, which outlasts a failover."""
        deadline = time.monotonic() + self._timeout
        needs_rule = not (is_glance or all(c[0] in _ABOUT_THE_SERVER for c in exchange.commands))
        pause = 0.0
        error: DingbusError
        while True:
            rule = yield from self._current_rule()
            try:
                if self._is_primary_down:
                    raise Unconfirmed(f"the sentinels have given up the primary at {rule.primary}")
                if not needs_rule:
                    return (yield exchange._replace(peer=self._peer(rule, exchange.commands)))
                if self._is_in_doubt:  # Else each try might add writes that nobody hears of.
                    yield from self._confirmed(Exchange([]), rule)
                    self._is_in_doubt = False
                return (yield from self._confirmed(exchange, rule))
            except Unconfirmed as doubt:
                self._is_in_doubt, error = True, self._not_replicated(str(doubt))
            except Failure as failure:
                error = self._passing(failure, rule)
                self.breaks += 1
            self._looked_up_at = -math.inf
            if time.monotonic() + pause >= deadline:
                raise error
            yield Pause(pause)
            exchange, pause = Exchange(exchange.commands), _SECONDS_BETWEEN_TRIES

    def primary(self) -> Asking[str]:
        return (yield from self._current_rule()).primary

    def _confirmed(self, exchange: Exchange, rule: Rule) -> Asking[list[Any]]:
        commands = [*exchange.commands, *rule.request()]
        peer = self._peer(rule, exchange.commands)
        replies: list[Any] = yield Exchange(commands, exchange.meanwhile, peer)
        yield from rule.judge(replies[-1])
        return replies[: len(exchange.commands)]

    def _peer(self, rule: Rule, commands: Sequence[Sequence[Word]]) -> Peer:
        may_block = any(each[0] == "XREAD" for each in commands)
        seconds = self._timeout if may_block else self._seconds_to_answer
        return Peer(self.url.of_server(rule.primary), seconds)

    def _current_rule(self) -> Asking[Rule]:
        if self._rule is None:
            return (yield from self._look_up())
        if time.monotonic() > self._looked_up_at + _SECONDS_BETWEEN_LOOKUPS:
            is_routine = self._looked_up_at != -math.inf  # No request has just failed.
            self._looked_up_at = math.inf  # The others go on meanwhile.
            self._is_primary_down = False
            try:
                with suppress(DingbusError):  # While every replica confirms, none is needed.
                    yield from self._look_up(is_routine=is_routine)
            finally:
                self._looked_up_at = time.monotonic()
        return self._rule

    def _look_up(self, *, is_routine: bool = False) -> Asking[Rule]:
        opinion, rule = (yield from self.sentinels.newest(is_routine=is_routine)), self._rule
        if not rule or (rule.primary, rule.replicas) != (opinion.primary, set(opinion.replicas)):
            self.breaks += bool(rule)
            self._rule = rule = Rule(self.sentinels, opinion)
        self._is_primary_down = not opinion.is_content
        # By then the sentinels are replacing a primary that is frozen.
        given_up = int(opinion.fields["down-after-milliseconds"]) / 1000 + 1
        self._seconds_to_answer = min(max(given_up, _LEAST_SECONDS_TO_ANSWER), self._timeout)
        self._looked_up_at = time.monotonic()
        return rule

    def _passing(self, failure: Failure, rule: Rule) -> DingbusError:
        """What to raise if a failover does not cure it. Any other failure is raised now."""
        if failure.word == "NOREPLICAS":
            return self._not_replicated(f"too few replicas follow the primary at {rule.primary}")
        if failure.is_demoted or "WAIT cannot be used with replica" in failure.cause:
            return self._not_replicated(f"the sentinels name {rule.primary}, which is a replica")
        if failure.is_gone or failure.spoils_connections:
            return failures.explain(failure, rule.primary)
        if failure.word == "NOPERM" and re.search("'wait'|'publish'|channel", failure.cause):
            raise Refused(
                "not_permitted",
                "This Redis user may not wait for replicas, so nothing that it writes is safe. "
                f"On each server, give it the rights +wait +publish &{BARRIER}.",
            ) from None
        raise failure

    def _not_replicated(self, cause: str) -> RedisAway:
        return RedisAway(
            f"The bus at {self.url.address} can promise nothing just now: {cause}. "
            "Try again; `dingbus doctor` shows each server and sentinel.",
            code=failures.NOT_REPLICATED,
        )

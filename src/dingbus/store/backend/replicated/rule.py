"""When a reply will survive a failover, and so may be told to anybody.

Sentinel can promote any replica, also one that lacks the last writes. So a reply counts

1. if every replica has confirmed all that the primary held when it replied; or
2. if a majority of the servers has that, and no failover had begun afterwards. One that begins
   later picks the replica that is furthest ahead.
"""

from collections.abc import Sequence
from contextlib import suppress

from dingbus.store.backend.replicated.sentinels import Asking, Fields, Opinion, Sentinels
from dingbus.store.backend.steps import Pause, Word

BARRIER = "dingbus:barrier"  # A channel that nobody listens to. Users' ACLs name it.

# No shorter: Sentinel picks a replica by figures that can be a second old.
_MILLIS_TO_CONFIRM = 1000
_FEWEST_REPLICAS_EXPECTED = 2  # A sentinel takes ten seconds to notice a new one.
_CHECKS_FOR_A_SILENT_REPLICA = 3
_NEVER_PROMOTED = "0" * 40


class Unconfirmed(Exception):
    """Its text says why a reply may not survive."""


class _SilentReplica(Unconfirmed):
    pass


class Rule:
    """The rule for one primary and its replicas."""

    def __init__(self, sentinels: Sentinels, opinion: Opinion) -> None:
        self._sentinels = sentinels
        self.primary, self.replicas = opinion.primary, set(opinion.replicas)
        self._all = max(len(self.replicas), _FEWEST_REPLICAS_EXPECTED)
        self._enough = replicas_for_majority(self._all)
        # Waiting for one that is known to be missing would cost each request the time-out.
        self._waits_for_all = not any(map(opinion.has_lost, self.replicas))
        self._offset_to_reach: int | None = None

    def request(self) -> Sequence[Sequence[Word]]:
        """To follow a request in its pipeline: another connection may reach a restarted server.

        WAIT covers only its own connection's writes, and a replay or a read makes none. PUBLISH
        counts as one, costs no fsync, and works on a full server.
        """
        wanted = self._all if self._waits_for_all else self._enough
        return ("PUBLISH", BARRIER, b""), ("WAIT", wanted, _MILLIS_TO_CONFIRM)

    def judge(self, confirmations: int) -> Asking[None]:
        """Raises `Unconfirmed` unless the reply counts."""
        if confirmations >= self._all:
            self._waits_for_all = True
            return
        if self._waits_for_all:
            self._waits_for_all, self._offset_to_reach = False, None
        if confirmations < self._enough:
            raise Unconfirmed(f"too few replicas follow the primary at {self.primary}")
        # The sentinels take a moment to miss a replica. Sending the request again meanwhile would
        # waste any lease that it took.
        for _ in range(_CHECKS_FOR_A_SILENT_REPLICA - 1):
            with suppress(_SilentReplica):
                return (yield from self._check_for_failover())
            yield Pause(0.1)
        return (yield from self._check_for_failover())

    def _check_for_failover(self) -> Asking[None]:
        opinions = yield from self._sentinels.everyone()
        majority = self._sentinels.majority(opinions)
        if len(opinions) < majority:  # Only the first way is left, and the replica may be back.
            self._waits_for_all = True
        # One that is cut off from the rest would name an earlier primary for as long as that lasts.
        latest = max((each.epoch for each in opinions), default=0)
        opinions = [each for each in opinions if each.epoch == latest or each.sees_failover]
        if any(each.primary != self.primary or each.sees_failover for each in opinions):
            raise Unconfirmed("a failover is under way")
        if sum(each.is_content for each in opinions) < majority:
            raise Unconfirmed("a replica is missing, and too few sentinels vouch for the primary")
        # A sentinel that froze just after promoting a replica has told no other.
        offsets = []
        for replica in {address for each in opinions for address in each.replicas}:
            if sum(each.has_lost(replica) for each in opinions) < majority:
                offsets += yield from self._offset_unless_rival(replica)
        self._notice_recovery(offsets)

    def _offset_unless_rival(self, address: str) -> Asking[list[int]]:
        if not (theirs := (yield from self._sentinels.replication_of(address))):
            raise _SilentReplica(f"the replica at {address} is silent, and not known to be down")
        if theirs["role"] != "master":
            return [int(theirs["slave_repl_offset"])]
        ours = yield from self._sentinels.replication_of(self.primary)
        if not (ours and _is_deposed(theirs, ours)):
            raise Unconfirmed(f"{address} and {self.primary} both act as the primary")
        return []

    def _notice_recovery(self, offsets: Sequence[int]) -> None:
        """A replica is back once it has what the best had the last time."""
        if len(offsets) >= self._all:
            goal, self._offset_to_reach = self._offset_to_reach, max(offsets)
            self._waits_for_all = goal is not None and min(offsets) >= goal


def replicas_for_majority(replicas: int) -> int:
    return max((replicas + 1) // 2, 1)


def _is_deposed(theirs: Fields, ours: Fields) -> bool:
    """An earlier primary goes on as one for some seconds, until a sentinel tells it."""
    is_our_forerunner = theirs["master_replid"] == ours["master_replid2"]
    return is_our_forerunner or theirs["master_replid2"] == _NEVER_PROMOTED

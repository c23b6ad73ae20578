"""What each of Redis's failures means for the caller, and what to do about it."""

from dingbus.errors import DingbusError, InvalidInput, RedisAway, Refused, TryAgain
from dingbus.store import keys

SECONDS_TO_CONNECT = 3

# Redis runs, and refuses. The first sentence of such an error is the cause, and the rest the fix.
SERVER_FAULT = "redis_error"
NOT_REPLICATED = "not_replicated"

_PROMOTE = "Point DINGBUS_URL at the primary, or make this one the primary with `REPLICAOF NO ONE`."
REPLICA = f"is a replica, so it keeps no writes. {_PROMOTE}"

# By the first word of Redis's answer.
_FAULTS = {
    "READONLY": REPLICA,
    "UNBLOCKED": REPLICA,
    "MASTERDOWN": f"is a replica that has lost its primary. {_PROMOTE}",
    "NOREPLICAS": "takes no writes, because fewer replicas follow it than min-replicas-to-write "
    "demands. Bring them back, or do without them: `CONFIG SET min-replicas-to-write 0`.",
    "MISCONF": "takes no writes, because it cannot write to its disk. That disk is full or "
    "read-only, and Redis's log says which. Mend it, and Redis goes on by itself.",
    "BUSY": "is held by a script that does not end. End it with `SCRIPT KILL`; if it has "
    "written already, with `SHUTDOWN NOSAVE`, and start Redis again.",
    "DENIED": "is in protected mode, and takes no connection from another host. "
    "Give it a password, and put that in DINGBUS_URL.",
}


class Failure(Exception):
    """An exchange that ended without its replies. Its text is Redis's error, if there was one."""

    @property
    def word(self) -> str:
        return str(self).partition(" ")[0]

    @property
    def cause(self) -> str:
        return str(self).removeprefix("ERR ").split(" script: ")[0].rstrip(".")

    @property
    def is_login_refused(self) -> bool:
        return self.word in ("WRONGPASS", "NOAUTH") or self.cause.startswith("AUTH ")

    @property
    def is_gone(self) -> bool:
        return isinstance(self, Lost) or self.word == "LOADING"

    @property
    def is_demoted(self) -> bool:
        """After a failover, a new connection to the same address may reach the new primary."""
        return self.word in ("READONLY", "UNBLOCKED", "MASTERDOWN")

    @property
    def spoils_connections(self) -> bool:
        """After a break in the network, each idle connection would cost a time-out of its own."""
        return isinstance(self, Lost | TimedOut) or self.is_demoted

    @property
    def found_format(self) -> str:
        return self.cause.partition("DINGBUS_FORMAT ")[2].partition(" ")[0]

    @property
    def is_older_format(self) -> bool:
        return self.found_format in ("1", keys.MIGRATING_TO_2)


class Lost(Failure):
    pass


class TimedOut(Failure):
    pass


def explain(failure: Failure, address: str) -> DingbusError:
    word, cause = failure.word, failure.cause
    if failure.is_login_refused:
        return InvalidInput(
            "redis_login_refused",
            f"Redis at {address} refused the login. Check the user and password in DINGBUS_URL.",
        )
    if word == "LOADING":
        return RedisAway(
            f"Redis at {address} is still loading its data. Try again when it has finished; "
            "`INFO persistence` shows how far it is."
        )
    # The second is redis-py's word for a refusal that arrives before the first command.
    if "max number of clients" in cause or cause == "Connection not ready":
        return RedisAway(
            f"Redis at {address} turns connections away, as it does at its maxclients. "
            "Raise that, or stop whatever holds them, then try again."
        )
    if isinstance(failure, Lost | TimedOut):
        return RedisAway(
            f"Redis at {address} is not available ({cause}). "
            "Check that it runs and that DINGBUS_URL is right, then try again. "
            "If it does not start, its log says why."
        )
    return _explain_answer(failure, address)


def _explain_answer(failure: Failure, address: str) -> DingbusError:
    """An error inside a script may have no word of its own, so its text is read too."""
    word, cause = failure.word, failure.cause
    if word in _FAULTS:
        return RedisAway(f"Redis at {address} {_FAULTS[word]}", code=SERVER_FAULT)
    if word == "OOM":
        return redis_full()
    if word == "NOPERM" or "The user executing" in cause or "ACL failure" in cause:
        return Refused(
            "not_permitted",
            f"This Redis user may not do that ({cause}). "
            "Use the admin's URL in DINGBUS_URL, or grant the right with `ACL SETUSER`.",
        )
    if "DB index" in cause:
        return InvalidInput("invalid_url", f"{cause}. Check the number in DINGBUS_URL.")
    if failure.found_format:
        return _wrong_format(failure.found_format)
    if "cluster" in cause.lower() or word in ("ASK", "MOVED"):
        return cluster_refused()
    fix = "Its log may say more."
    if word == "WRONGTYPE":
        fix = "Another program has written under dingbus's keys: give the bus a Redis of its own."
    return RedisAway(
        f"Redis at {address} answered with an error ({cause.replace('. ', '; ')}). {fix}",
        code=SERVER_FAULT,
    )


def redis_full() -> TryAgain:
    return TryAgain(
        "redis_full",
        "Redis is out of memory. Free some with `dingbus purge NAME --older-than 30d`, "
        "or raise maxmemory, then try again.",
    )


def cluster_refused() -> InvalidInput:
    return InvalidInput(
        "redis_unsupported", "RQ does not run on Redis Cluster. Use a single Redis server."
    )


def _wrong_format(found: str) -> DingbusError:
    if found == "importing":
        return RedisAway(
            "An import into this bus has not finished. Run the same `dingbus import` again.",
            code="import_unfinished",
        )
    return InvalidInput(
        "format_too_new",
        f"This bus is stored in format {found}, and this dingbus reads format "
        f"{keys.FORMAT_VERSION}. Upgrade dingbus.",
    )

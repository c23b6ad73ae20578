"""What each of Redis's failures means for the caller, and what to do about it."""

from redis import exceptions

from dingbus.errors import DingbusError, InvalidInput, RedisAway, Refused, TryAgain
from dingbus.store import keys

# Redis runs, and refuses. The first sentence of such an error is the cause, and the rest the fix.
SERVER_FAULT = "redis_error"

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
_DEMOTED = ("READONLY", "UNBLOCKED", "MASTERDOWN")
# redis-py takes these words off the answer.
_WORDS = {
    exceptions.ReadOnlyError: "READONLY",
    exceptions.MasterDownError: "MASTERDOWN",
    exceptions.OutOfMemoryError: "OOM",
    exceptions.NoPermissionError: "NOPERM",
}


def is_demoted(error: exceptions.RedisError) -> bool:
    """After a failover, a new connection to the same address may reach the new primary."""
    return _first_word(error) in _DEMOTED


def explain(error: exceptions.RedisError, address: str) -> DingbusError:
    cause = str(error).split(" script: ")[0].rstrip(".")
    if isinstance(error, exceptions.AuthenticationError):
        return InvalidInput(
            "redis_login_refused",
            f"Redis at {address} refused the login. Check the user and password in DINGBUS_URL.",
        )
    if isinstance(error, exceptions.ResponseError):
        return _explain_answer(error, cause, address)
    if isinstance(error, exceptions.BusyLoadingError):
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
    return RedisAway(
        f"Redis at {address} is not available ({cause}). "
        "Check that it runs and that DINGBUS_URL is right, then try again. "
        "If it does not start, its log says why."
    )


def _first_word(error: exceptions.RedisError) -> str:
    return _WORDS.get(type(error)) or str(error).partition(" ")[0]


def _explain_answer(error: exceptions.ResponseError, cause: str, address: str) -> DingbusError:
    """An error inside a script has no class of its own, so its text is read too."""
    word = _first_word(error)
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
    if "DINGBUS_FORMAT" in cause:
        return _wrong_format(cause.partition("DINGBUS_FORMAT ")[2].split()[0])
    if "cluster" in cause.lower() or isinstance(error, exceptions.AskError):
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


class OlderFormat(RedisAway):
    """The caller migrates the store, and sends its script again."""


def _wrong_format(found: str) -> DingbusError:
    if found in ("1", keys.MIGRATING_TO_2):
        return OlderFormat("This bus is being upgraded. Try again.", code="upgrade_pending")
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

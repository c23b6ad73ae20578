"""What each of Redis's failures means for the caller, and what to do about it."""

from redis import exceptions

from dingbus.errors import DingbusError, InvalidInput, RedisAway, Refused, TryAgain
from dingbus.store import keys


def explain(error: exceptions.RedisError, address: str) -> DingbusError:
    cause = str(error).split(" script: ")[0].rstrip(".")
    if isinstance(error, exceptions.AuthenticationError):
        return InvalidInput(
            "redis_login_refused",
            f"Redis at {address} refused the login. Check the user and password in DINGBUS_URL.",
        )
    if isinstance(error, exceptions.ResponseError):
        return _explain_answer(error, cause, address)
    return RedisAway(
        f"Redis at {address} is not available ({cause}). "
        "Check that it runs and that DINGBUS_URL is right, then try again."
    )


def _explain_answer(error: exceptions.ResponseError, cause: str, address: str) -> DingbusError:
    """An error inside a script has no class of its own, so its text is read too."""
    if isinstance(error, exceptions.OutOfMemoryError) or cause.startswith("OOM"):
        return redis_full()
    is_denied = "The user executing" in cause or "ACL failure" in cause
    if is_denied or isinstance(error, exceptions.NoPermissionError):
        return Refused(
            "not_permitted", "This Redis user may not do that. Use the admin's URL in DINGBUS_URL."
        )
    if "DB index" in cause:
        return InvalidInput("invalid_url", f"{cause}. Check the number in DINGBUS_URL.")
    if "DINGBUS_FORMAT" in cause:
        return _wrong_format(cause.partition("DINGBUS_FORMAT ")[2].split()[0])
    if "cluster" in cause.lower() or isinstance(error, exceptions.AskError):
        return cluster_refused()
    return RedisAway(
        f"Redis at {address} answered with an error ({cause}). "
        "See its log and `dingbus doctor`, then try again.",
        code="redis_error",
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

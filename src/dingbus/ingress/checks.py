"""What must hold before the server puts its file to use."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence

from dingbus.errors import InvalidInput, Refused, TryAgain, or_refusal
from dingbus.model.route import Route
from dingbus.store.backend.store import Store
from dingbus.store.recipients import directory


class Secrets:
    """Reads the tables' secrets from the environment, and notes each that cannot be used."""

    def __init__(self) -> None:
        self.faults: list[InvalidInput] = []
        self.working: set[str] = set()  # The tables that have a secret, or need none.
        self.locked_out: dict[str, InvalidInput] = {}  # A fault of each other table.

    def of(
        self, table: str, variables: Sequence[str], check: Callable[[bytes], object] = bytes
    ) -> list[bytes]:
        read = [or_refusal(_secret, table, variable, check) for variable in variables]
        self.faults += [each for each in read if isinstance(each, InvalidInput)]
        usable = [each for each in read if isinstance(each, bytes)]
        if usable or not variables:
            self.working.add(table)
        else:
            self.locked_out[table] = self.faults[-1]
        return usable


def _secret(table: str, variable: str, check: Callable[[bytes], object]) -> bytes:
    # A secret that was read from a file often ends in a line break.
    if not (secret := os.fsencode(os.environ.get(variable, "")).strip()):
        raise InvalidInput(
            "secret_unset",
            f"{table} names the secret {variable}, which is unset or empty. "
            "Set it in the server's environment.",
        )
    try:
        check(secret)
    except ValueError as error:
        raise InvalidInput("invalid_secret", f"{table}: {variable} {error}.") from None
    return secret


def no_secret_yet() -> TryAgain:
    """For a stranger's eyes, so it names no variable."""
    return TryAgain(
        "secret_unset",
        "The server lacks the secret with which to check this request. Send it again later; "
        "`dingbus doctor` tells its operator what to do.",
    )


def check_recipients(
    store: Store, wanted: Mapping[str, Iterable[str]], in_file: Iterable[str]
) -> list[str]:
    """`wanted` has each table's recipients. Returns warnings; with Redis away it cannot tell."""
    warnings = []
    declared = {name.lower() for name in in_file}
    try:
        for table, name in ((table, name) for table, names in wanted.items() for name in names):
            if directory.is_live(store, name):
                continue
            if directory.find(store, name):
                warnings.append(f"{table}: {directory.retired(store, name)}")
            elif name.lower() in declared:
                warnings.append(f"{table}: {name} is not on the bus yet. Run `dingbus apply`.")
            else:
                unknown = directory.unknown(store, name)
                raise InvalidInput(unknown.code, f"{table}: {unknown}", **unknown.details)
    except TryAgain as error:
        warnings.append(f"going on without Redis, so recipients are not checked: {error}")
    except Refused as error:
        raise InvalidInput(error.code, error.message) from None
    return warnings


def check_none_exposed(routes: Mapping[str, Route], bind: str) -> None:
    for name, route in routes.items():
        if not (route.secret_env or route.open):
            raise InvalidInput(
                "route_unprotected",
                f"routes.{name} has no secret, so anyone who can reach {bind} could post to it. "
                "Give it a secret_env, or accept that with open = true.",
            )

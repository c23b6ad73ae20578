"""Which token a request holds."""

import hashlib
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from dingbus.ingress import checks
from dingbus.ingress.providers.request import Request
from dingbus.ingress.providers.signatures import Unauthorized, token_in
from dingbus.model.route import Token


class Holder(NamedTuple):
    name: str
    token: Token


class Keyring:
    def __init__(self, tokens: Mapping[str, tuple[Token, list[bytes]]]) -> None:
        self._tokens = tokens
        # By digest, so that the time of a look-up tells nothing of any secret.
        self._holders: dict[bytes, Holder] = {}
        for name, (token, secrets) in tokens.items():
            for secret in secrets:
                self._holders.setdefault(_digest(secret), Holder(name, token))
        self._lacks_a_secret = not all(secrets for _, secrets in tokens.values())

    def __bool__(self) -> bool:
        return bool(self._tokens)

    def authenticate(self, request: Request) -> Holder:
        """It needs only the headers, so a stranger's body is never read."""
        if holder := self._holders.get(_digest(token_in(request))):
            return holder
        if self._lacks_a_secret:  # It may be that one.
            raise checks.no_secret_yet()
        raise Unauthorized(
            "bad_token", "Send `Authorization: Bearer …` with a token that dingbus.toml declares."
        )

    def only(self, is_kept: Callable[[str], bool]) -> "Keyring":
        return Keyring({name: each for name, each in self._tokens.items() if is_kept(name)})


def names_in(path: Path) -> set[str] | None:
    """Those of the tokens in a file, whatever its mistakes. None if it is not even TOML."""
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError):
        return None
    sections = (each for key, each in tables.items() if key.strip().lower() == "tokens")
    return {name for each in sections if isinstance(each, dict) for name in each}


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()

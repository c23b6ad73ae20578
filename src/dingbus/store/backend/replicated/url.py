"""`redis+sentinel://USER:PASSWORD@a:26379,b:26379,c:26379/SERVICE[/DB]`, taken apart."""

import re
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, quote, unquote, urlencode

from dingbus.errors import InvalidInput

_URL = re.compile(
    r"(?P<scheme>rediss?)\+sentinel://(?P<login>[^/?#]*@)?(?P<sentinels>[^/?#@]+)"
    r"/(?P<service>[^/?#@]+)(?:/(?P<database>\d*)/?)?(?:\?(?P<query>[^#]*))?",
    re.ASCII,
)
_PLACE = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?")
_SENTINEL_PORT = 26379


class SentinelUrl(NamedTuple):
    """It makes the plain URL of each server and sentinel. An address is `host:port`."""

    scheme: str
    login: str  # As typed, with its @.
    sentinel_login: str
    sentinels: tuple[str, ...]
    service: str
    database: int
    options: str  # For redis-py, with the ?.

    @classmethod
    def parse(cls, url: str) -> Self:
        if not (parts := _URL.fullmatch(url)):
            raise _invalid("is not valid")
        options = dict(parse_qsl((parts["query"] or "").replace("+", "%2B")))
        user, password = (options.pop(f"sentinel_{each}", "") for each in ("username", "password"))
        for name in options:
            if not (name.startswith("ssl_") and parts["scheme"] == "rediss"):
                raise InvalidInput(
                    "invalid_url",
                    "The Sentinel URL has an option that it cannot use. It takes sentinel_password "
                    "and sentinel_username, and after rediss+sentinel:// those that begin with "
                    "ssl_. Percent-encode any & in a password.",
                )
        return cls(
            parts["scheme"],
            parts["login"] or "",
            f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else "",
            tuple(dict.fromkeys(map(_sentinel_address, parts["sentinels"].split(",")))),
            unquote(parts["service"]),
            int(parts["database"] or 0),
            f"?{urlencode(options)}" if options else "",
        )

    @property
    def address(self) -> str:
        """Without credentials."""
        return f"{','.join(self.sentinels)}/{self.service}"

    @property
    def with_each_login(self) -> list[str]:
        return [self.of_sentinel("host", login) for login in (self.login, self.sentinel_login)]

    def of_server(self, address: str) -> str:
        return f"{self.scheme}://{self.login}{address}/{self.database}{self.options}"

    def of_sentinel(self, address: str, login: str) -> str:
        return f"{self.scheme}://{login}{address}{self.options}"


def address_of(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _sentinel_address(typed: str) -> str:
    place = _PLACE.fullmatch(typed.strip().lower())
    if not place or not 0 < (port := int(place[3] or _SENTINEL_PORT)) < 2**16:
        raise _invalid("has a sentinel that is not HOST or HOST:PORT")
    return address_of(place[1] or place[2], port)


def _invalid(cause: str) -> InvalidInput:
    """It quotes nothing, since part of a password may be anywhere in a broken URL."""
    return InvalidInput(
        "invalid_url",
        f"The Sentinel URL {cause}. Write it like "
        "redis+sentinel://user:password@a:26379,b:26379,c:26379/SERVICE, or with rediss+sentinel "
        "for TLS, and percent-encode the password.",
    )

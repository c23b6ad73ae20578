"""How an HTTP DING reaches its URL: directly or through a proxy, and with which login."""

import base64
import urllib.request
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import urllib3

from dingbus.workers.ding import Failed

_POOLS = 64


def to(url: SplitResult) -> urllib3.PoolManager:
    proxies = urllib.request.getproxies_environment()
    kind = url.scheme if url.scheme in proxies else "all"
    if kind not in proxies or _is_exempt(url, proxies):
        return _direct()
    try:
        return _through(proxies[kind])
    except ValueError:  # Its words could quote the password.
        variable = f"{kind.upper()}_PROXY"
        raise Failed(
            f"the worker's {variable} is not an http:// or https:// URL; "
            f"correct it, or add {url.hostname} to NO_PROXY"
        ) from None


def login(header: str, url: SplitResult) -> dict[str, str]:
    """Basic authentication with the bytes that the URL spells, in whatever encoding."""
    if not (url.username or url.password):
        return {}
    pair = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {base64.b64encode(pair).decode()}"}


def without_login(url: SplitResult) -> str:
    return url._replace(netloc=_address(url)).geturl()


def _address(url: SplitResult) -> str:
    return url.netloc.rpartition("@")[2]


def _is_exempt(url: SplitResult, proxies: dict[str, str]) -> bool:
    """Whether NO_PROXY covers it, or it is this machine, which a proxy would take for itself."""
    host = str(url.hostname)
    entries = proxies.get("no", "").replace("*.", ".").replace(",", " ").split()
    for entry in ("127.0.0.0/8", "::1", *entries):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return True
    names = {"no": "*" if "*" in entries else ",".join(entries)}
    port = "" if url.port else ":443" if url.scheme == "https" else ":80"
    is_listed = urllib.request.proxy_bypass_environment(_address(url) + port, names)  # type: ignore[attr-defined]
    return is_listed or host.rpartition(".")[2] == "localhost"


@cache
def _direct() -> urllib3.PoolManager:
    return urllib3.PoolManager(num_pools=_POOLS, maxsize=_POOLS, retries=False)


@cache
def _through(proxy: str) -> urllib3.ProxyManager:
    url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    return urllib3.ProxyManager(
        without_login(url),
        proxy_headers=login("proxy-authorization", url),
        num_pools=_POOLS,
        maxsize=_POOLS,
        retries=False,
    )

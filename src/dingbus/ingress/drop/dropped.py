"""One file of the drop folder: read, gated, and only then archived."""

import os
import stat
from itertools import count
from pathlib import Path

from pydantic_core import from_json

from dingbus import logs, settings
from dingbus.errors import Conflict, DingbusError, InvalidInput
from dingbus.ingress import rules
from dingbus.ingress.providers import PROVIDERS
from dingbus.ingress.providers.request import Request, malformed
from dingbus.ingress.subscribers.audience import Audience
from dingbus.model import documents, limits
from dingbus.model.envelope import ValidEnvelope, body_too_large
from dingbus.model.route import Route
from dingbus.model.text import decode, spell_out_half_pairs
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate
from dingbus.store.maintenance import alerts

UNFINISHED = "file_unfinished"


def version_of(path: Path) -> tuple[int, int, int]:
    found = path.lstat()
    return found.st_ino, found.st_size, found.st_mtime_ns


def shown(path: Path | str) -> str:
    return decode(os.fsencode(path))


def take(
    store: Store, name: str, route: Route, path: Path, audience: Audience
) -> DingbusError | None:
    """Archive the file, or return why it stays. Raises if the bus or the file cannot be used."""
    version = version_of(path)
    try:
        envelopes = _envelopes(name, route, path, audience)
    except InvalidInput as refusal:
        return refusal
    refusals = [
        each for each in gate.accept_each(store, envelopes) if isinstance(each, DingbusError)
    ]
    for each in refusals:
        if not isinstance(each, Conflict):
            return each
    audience.confirm()
    target = _free_place(path)
    if refusals:
        _report_reused_name(store, path, target, version)
    path.rename(target)
    if version_of(target) != version and not path.exists():  # Rewritten while we were at it.
        target.rename(path)
    logs.info("archived", route=name, file=shown(path.name), messages=len(envelopes))
    return None


def _envelopes(name: str, route: Route, path: Path, audience: Audience) -> list[ValidEnvelope]:
    request = Request(_whole_json_in(path))
    reading = PROVIDERS[route.kind].read(request)
    routed = rules.apply(
        name, route, request, reading, audience=audience, file_name=shown(path.name)
    )
    if routed.warnings and not routed.envelopes:
        raise malformed(" ".join(routed.warnings))
    for warning in routed.warnings:
        logs.warning(warning, route=name, file=shown(path.name))
    return routed.envelopes


def _whole_json_in(path: Path) -> bytes:
    if not stat.S_ISREG(path.lstat().st_mode):
        raise malformed("It is a link, a folder or a pipe. Put the file itself there.")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        data = file.read(limits.BODY_BYTES + 1)
    if len(data) > limits.BODY_BYTES:
        raise body_too_large()
    try:
        document = documents.parse(data)
    except InvalidInput:
        if _may_be_unfinished(data):
            raise InvalidInput(UNFINISHED, "Its JSON is not whole yet.") from None
        raise
    if not isinstance(document, dict | list):  # Nothing shows when a bare number is whole.
        raise malformed("It must hold a JSON object or array.")
    return data


def _may_be_unfinished(data: bytes) -> bool:
    text = data.translate(None, bytes(range(32))).decode("utf-8-sig", "ignore")  # As leniently.
    try:
        from_json(spell_out_half_pairs(text))
    except ValueError as error:
        return str(error).startswith("EOF")
    return False


def _free_place(path: Path) -> Path:
    archive = path.parent / "archive"
    archive.mkdir(exist_ok=True)
    names = (path.name if n == 1 else f"{path.name[:60]}.{n}" for n in count(1))
    return next(archive / name for name in names if not os.path.lexists(archive / name))


def _report_reused_name(store: Store, path: Path, target: Path, version: tuple[int, ...]) -> None:
    host = settings.host()
    alerts.raise_alert(
        store,
        about=None,
        kind="drop",
        cause=f"{host}:{shown(path)}:{version}",
        subject=f"{shown(path.name)} was dropped again with other content",
        body=f"The file's name is its event id, so the first message stands.\nThe new content is "
        f"on {host}, in {shown(target)}\nIf it is a new event, drop it under a new name.\n",
    )

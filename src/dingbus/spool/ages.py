"""When each spooled envelope was handed in, on Redis's clock.

The gate lets the younger of two messages supersede the older. A producer's clock may have been
set back between two envelopes, so the order of spooling overrules it: none of a source's
envelopes counts as older than the one before it.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic_core import SchemaValidator, ValidationError, to_json
from pydantic_core import core_schema as schema

from dingbus.model.envelope import ValidEnvelope

_SOURCES_REMEMBERED = 500
_LATEST = SchemaValidator(schema.dict_schema(schema.str_schema(), schema.int_schema()))


class Ages:
    """For one recipient. A file carries each source's latest time from one drain to the next."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._latest: dict[str, int] = {}
        with suppress(OSError, ValidationError):  # Without it, this drain still keeps the order.
            self._latest = _LATEST.validate_json(path.read_bytes())

    def correct(self, envelopes: Sequence[ValidEnvelope], *, skew: int, now: int) -> None:
        """`now` is Redis's time, and `skew` how far that is ahead of this host's."""
        dated = [each for each in envelopes if "born" in each]
        next_born = now
        for envelope in reversed(dated):
            born = envelope["born"] + skew
            # A time in the future says nothing, except that the next envelope is younger.
            envelope["born"] = next_born = born if born <= now else next_born
        latest = {source: born for source, born in self._latest.items() if born <= now}
        for envelope in dated:
            source = envelope["source"]
            envelope["born"] = latest[source] = max(envelope["born"], latest.get(source, 0))

    def remember(self, gone: Iterable[ValidEnvelope]) -> None:
        """Those that have left the spool, and that no envelope still in it came before."""
        superseding = [each for each in gone if each.get("supersede") and "born" in each]
        for envelope in superseding:
            self._latest.pop(envelope["source"], None)
            self._latest[envelope["source"]] = envelope["born"]
        if superseding:
            self._latest = dict(list(self._latest.items())[-_SOURCES_REMEMBERED:])
            with suppress(OSError):  # A full disk must not stop what would free it.
                self._path.parent.mkdir(mode=0o700, exist_ok=True)
                self._path.write_bytes(to_json(self._latest))

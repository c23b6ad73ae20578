"""What the lines of a crontab say, as Vixie's cron and its heirs read them."""

import re
from dataclasses import dataclass

from dingbus.errors import InvalidInput

LARGEST_FILE_BYTES = 1024 * 1024
_MOST_LINES = 2_000  # Without comments.

_VARIABLE = re.compile(r"""(['"]?)(?P<name>[^\s='"]+)\1\s*=\s*(?P<value>.*)""")
_QUOTED = re.compile(r"""(['"])(.*)\1""")
# To cronie a dash before the line means "do not log it".
_JOB = re.compile(r"-?(?P<schedule>@\S+|[\d*~]\S*(?:\s+\S+){4})\s+(?P<rest>.+)")
_FLAGS = re.compile(r"(?:-[nqs]\s+)*")
_ESCAPE_OR_PERCENT = re.compile(r"\\.|%")
_UP_TO_PERCENT = re.compile(r"((?:\\.?|[^\\%])*)%?(.*)")


@dataclass(frozen=True)
class Line:
    number: int
    text: str

    @property
    def is_comment(self) -> bool:
        return self.text.startswith("#")

    @property
    def variable(self) -> tuple[str, str] | None:
        """Quotes round the value go, and nothing in it is expanded."""
        if self.is_comment or not (found := _VARIABLE.fullmatch(self.text)):
            return None
        quoted = _QUOTED.fullmatch(found["value"])
        return found["name"], quoted[2] if quoted else found["value"]

    @property
    def job(self) -> tuple[str, str] | None:
        """The schedule, and all that follows it."""
        found = _JOB.fullmatch(self.text)
        return (" ".join(found["schedule"].split()), found["rest"]) if found else None


@dataclass(frozen=True)
class Command:
    text: str
    stdin: str
    mails_only_failures: bool

    @classmethod
    def parse(cls, typed: str) -> "Command":
        """The first bare % ends the command. The rest is its input, with % for each line break."""
        flags = _FLAGS.match(typed)
        parts = flags and _UP_TO_PERCENT.fullmatch(typed, flags.end())
        assert flags and parts, "both match any line"
        text, stdin = (_ESCAPE_OR_PERCENT.sub(_meaning, part) for part in parts.groups())
        return cls(text, stdin and stdin.removesuffix("\n") + "\n", "-n" in flags[0])


def lines_of(data: bytes) -> list[Line]:
    """Those that are not blank."""
    if len(data) > LARGEST_FILE_BYTES:
        raise refusal(f"is over the limit of {LARGEST_FILE_BYTES // 2**20} MiB. Split it.")
    try:
        # As bytes, because text is also split at form feeds and the like.
        texts = [each.decode("utf-8-sig").strip() for each in data.splitlines()]
    except UnicodeDecodeError:
        raise refusal("is not UTF-8. Save it as UTF-8.") from None
    lines = [Line(number, text) for number, text in enumerate(texts, 1) if text]
    if sum(not line.is_comment for line in lines) > _MOST_LINES:
        raise refusal(f"has over {_MOST_LINES:,} jobs and variables. Split it.")
    return lines


def refusal(cause: str) -> InvalidInput:
    return InvalidInput("invalid_crontab", f"The crontab {cause}")


def _meaning(found: re.Match[str]) -> str:
    return {"%": "\n", r"\%": "%"}.get(found[0], found[0])

"""A crontab's jobs as TOML that a person would go on editing."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dingbus.model.text import safe_line
from dingbus.scheduler.crontab.jobs import Crontab

Table = Mapping[str, Any]

_UNSAID = {"only_failures": False}
_WHY = {
    "stderr": "both output streams are the message",
    "skip_empty": "no message from a run that succeeds in silence",
    "catch_up": 'a missed run is skipped; "latest" would make up for it',
    "timeout": "then a run is killed, and reported",
}


def written(crontab: Crontab, *, has_defaults: bool) -> str:
    """The crontab's comments stay, and one stands in the place of each line that is left out."""
    jobs = {job.line: job for job in crontab.jobs.values()}
    left_out = {each.line: each for each in crontab.remarks if each.is_left_out}
    defaults: dict[str, Any] = {}
    lines = []
    if has_defaults:
        tables = [job.options for job in jobs.values()]
        shared = _commonest(tables, without=("cron", "command", "env"))
        # A default cannot be taken away, so only a variable that every job has can be one.
        defaults = {**shared, "env": _commonest([each["env"] for each in tables])}
        lines += ["[defaults]  # For every source in this file."]
        lines += [*_entries(defaults, _UNSAID, _WHY), ""]
    for line in crontab.lines:
        if job := jobs.get(line):
            lines += [f"[sources.{job.name}]", *_entries(job.options, _UNSAID | defaults), ""]
        elif remark := left_out.get(line):
            lines += [safe_line(f"# NOT IMPORTED: {remark}"), ""]
        elif line.is_comment:
            lines.append(safe_line(line.text.expandtabs()))
    return "\n".join(lines).rstrip("\n") + "\n"


def _commonest(tables: Sequence[Table], without: Sequence[str] = ()) -> dict[str, Any]:
    """For each key that all the tables have, its most frequent value."""
    keys = [key for key in tables[0] if key not in without and all(key in each for each in tables)]
    counts = {key: Counter(json.dumps(each[key]) for each in tables) for key in keys}
    return {key: json.loads(count.most_common(1)[0][0]) for key, count in counts.items()}


def _entries(table: Table, known: Table, why: Mapping[str, str] = {}) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from (f"{key}.{each}" for each in _entries(value, known.get(key, {})))
        elif value != known.get(key):
            name = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)
            yield f"{name} = {_value(value)}" + (f"  # {why[key]}" if key in why else "")


def _value(value: bool | str | list[str]) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if value.isprintable() and "'" not in value and re.search(r'["\\]', value):
        return f"'{value}'"
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)

"""A name for a job, as `backup-3f2a`: its program, and a mark of its whole command.

A source's name is part of each receipt. So it must not change with the job's schedule, its place
in the file or its neighbours.
"""

import re
from collections.abc import Container
from hashlib import sha256
from itertools import count
from pathlib import PurePosixPath

_LONGEST_WORD = 30
_PREPARATION = re.compile(r"cd|test|\[\[?|\.|source|sleep|export|umask|set|command|if")
_NOT_THE_PROGRAM = re.compile(
    r"-.*|\d+[smhd]?|\w+=.*|.*\.(lock|lck|lockfile)|then|run"
    r"|(.*/)?(env|exec|nice|ionice|nohup|flock|timeout|time|sudo|chronic|cronic|uv|poetry"
    r"|(ba|da|z)?sh|python[\d.]*|perl|ruby|node|php[\d.]*)"
)


def name_for(command: str, taken: Container[str]) -> str:
    """The same command on a later line gets a number."""
    mark = sha256(" ".join(command.split()).encode()).hexdigest()[:4]
    name = f"{_program_in(command) or 'job'}-{mark}"
    numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in numbered if each not in taken)


def _program_in(command: str) -> str:
    for step in re.split(r"&&|\|\||;", command):
        words = re.sub(r"""['"(){}]""", "", step).split()
        if not words or _PREPARATION.fullmatch(words[0]):
            continue
        for word in words:
            plain = "-".join(re.findall(r"[a-z0-9]+", PurePosixPath(word).stem.lower()))
            if plain and not _NOT_THE_PROGRAM.fullmatch(word):
                return plain[:_LONGEST_WORD].rstrip("-")
    return ""

"""The peak memory of the commands that stream, on a long input against one a tenth as long."""

import json
import os
import subprocess
import sys

from benchmarks.common import BODY, Figure, parser, progress, report, scratch_bus

# A child's peak starts at its parent's size, so the parent must be a small process of its own.
PEAK_OF = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
sys.exit(status)
"""


def peak_megabytes(user, *command, output=os.devnull):
    with (user.folder / output).open("wb") as file:
        done = subprocess.run(
            [sys.executable, "-c", PEAK_OF, *map(str, command)],
            cwd=user.folder,
            env=user.env,
            stdout=file,
            stderr=subprocess.PIPE,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    return int(done.stderr.split()[-1]) / 1e6


def peaks(lines):
    progress(f"{lines:,} lines")
    with scratch_bus("everysec") as (_, user), scratch_bus("everysec") as (_, restorer):
        user("recipient", "add", "sink", "--max-unread", lines)
        with (user.folder / "in").open("w") as file:
            for number in range(lines):
                print(json.dumps({"event_id": str(number), "body": BODY.decode()}), file=file)
        batch = ("emit", "sink", "--source", "bench", "--batch", "--json", "--file", "in")
        found = {
            "emit --batch": peak_megabytes(user, *batch),
            "export": peak_megabytes(user, "dingbus", "export", output="export"),
            "import": peak_megabytes(restorer, "dingbus", "import", user.folder / "export"),
        }
        restored = restorer("recipient", "show", "sink", "--json").json["unread"]
        assert restored == lines, restored
        return found


def main():
    flags = parser(__doc__)
    flags.add_argument("--lines", type=int, default=1_000_000, help="the long input's lines")
    chosen = flags.parse_args()
    lines = 10_000 if chosen.quick else chosen.lines
    short, long = peaks(lines // 10), peaks(lines)
    figures = []
    for command, peak in long.items():
        work, against = f"`{command}`, {lines:,} messages", f"{lines // 10:,} messages"
        most, ratio = (None, None) if command == "import" else (100, 1)
        figures += [
            Figure(work, "MB", peak, at_most=most),
            Figure(work, "MB", peak, short[command], against, at_most=ratio),
        ]
    report("Peak memory of the commands that stream", figures)


if __name__ == "__main__":
    main()

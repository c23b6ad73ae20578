"""A terminal program in place of an agent. It logs each line entered; `ask` makes it ask."""

import sys
from pathlib import Path

log = Path(sys.argv[1])
while True:
    line = input("agent> ")
    if line == "ask":
        line = "answered:" + input("Run rm -rf build? [Y/n] ")
    with log.open("a") as file:
        print(line, file=file)

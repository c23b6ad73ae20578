"""Carrying a topic's tables into its page, between the two comments that name it."""

import re

from harness import ROOT

PATHS = (ROOT / "docs" / "performance.md", ROOT / "benchmarks" / "figures.md")


def path_of(topic):
    [path] = (each for each in PATHS if f"<!-- {topic} -->" in each.read_text())
    return path


def with_figures(page, topic, figures):
    start, end = f"<!-- {topic} -->", f"<!-- /{topic} -->"
    return re.sub(f"(?s){start}.*{end}", lambda _: f"{start}\n{figures.strip()}\n{end}", page)


def write(topic, figures):
    path = path_of(topic)
    path.write_text(with_figures(path.read_text(), topic, figures))

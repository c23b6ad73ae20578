"""Carrying a topic's tables into docs/performance.md, between the two comments that name it."""

import re

from harness import ROOT

PATH = ROOT / "docs" / "performance.md"


def with_figures(page, topic, figures):
    start, end = f"<!-- {topic} -->", f"<!-- /{topic} -->"
    place = re.compile(f"{start}.*{end}", re.S)
    if not place.search(page):
        raise LookupError(f"{PATH.name} has no place for {topic}: add {start} and {end}.")
    return place.sub(lambda _: f"{start}\n{figures.strip()}\n{end}", page)


def write(topic, figures):
    PATH.write_text(with_figures(PATH.read_text(), topic, figures))

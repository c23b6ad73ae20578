"""JSON strings that were cut in the middle of an emoji."""

import json

import pytest

from dingbus.model.text import spell_out_half_pairs


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (r'"cut \ud83d"', r"cut \ud83d"),
        (r'"\uDE00 cut"', r"\uDE00 cut"),
        (r'"\ud83d\ud83d\ude00\ude00"', r"\ud83d😀\ude00"),
        (r'"\\ud83d"', r"\ud83d"),
        (r'"\\\ud83d\n"', "\\\\ud83d\n"),
        (r'"\ud7ff\u00e9"', "\ud7ffé"),
    ],
)
def test_only_halves_are_spelled_out(written, read):
    assert json.loads(spell_out_half_pairs(written)) == read

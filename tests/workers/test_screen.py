"""Whether a terminal's screen is safe to type into. `_` marks the cursor."""

import pytest

from dingbus.workers.terminal.screen import Screen


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("Do you want to go on?\n\n-----\n\u276f\u00a0_\n-----\n  ? for shortcuts", "free"),
        ("\u203a hello\nNoted.\n\n\u203a _Ask Codex to do anything", "free"),
        ("\u2502 > _     \u2502", "free"),
        ("output\n_", "free"),
        ("Overwrite? [Y/n] n\n> _", "free"),
        ("Do you want to hear more?\n> _", "free"),
        ("\u276f well: _", "typed"),
        ("\u276f a long line\n  that wraps_", "typed"),
        ("Do you want to proceed?\n\u276f 1. Yes\n  2. No\n\nEsc to cancel\n_", "question"),
        ("Run it?\n\u203a _1. Once\n  2. Always", "question"),
        ("\u276f _Yes, trust it\n  No\n\nenter to confirm", "question"),
        ("Apply the edit? (Y)es/(N)o [Yes]: _", "question"),
        ("Overwrite? (y/n)\n> _", "question"),
        ("Password: _", "question"),
    ],
)
def test_screens_are_judged_by_what_is_around_the_cursor(shown, expected):
    above = shown.partition("_")[0].split("\n")
    screen = Screen(shown.replace("_", "").split("\n"), len(above[-1]), len(above) - 1)
    judged = "question" if screen.asks_a_question() else "typed" if screen.has_typing() else "free"
    assert judged == expected

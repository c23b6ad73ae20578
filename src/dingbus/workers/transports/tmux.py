"""A fixed sentence and one Enter, typed into a tmux pane when that can do no harm."""

import time

from dingbus.errors import NotNow
from dingbus.model import sentence
from dingbus.runtime import commands
from dingbus.store.agents import wakes
from dingbus.workers.ding import Ding, Failed
from dingbus.workers.terminal import pane_address
from dingbus.workers.terminal.pane import Pane, Tmux
from dingbus.workers.terminal.screen import Screen

# An Enter that follows a paste at once is taken for part of it.
_SECONDS_BEFORE_ENTER = 0.5
_SECONDS_TO_TAKE_ENTER = 3
_SECONDS_BETWEEN_LOOKS = 0.1
_ASKS = "the pane shows a question, which an Enter would answer"
_UNCONFIRMED = (
    "unconfirmed: the sentence is still in the pane after its Enter, so submit or clear it there"
)


def deliver(ding: Ding) -> None:
    recipient = ding.recipient
    wake = wakes.go_ahead(ding.store, recipient.key)
    if wake is None:
        return
    tmux = Tmux(commands.environment(ding.store, {}), recipient.timeout)
    pane = pane_address.find(tmux, recipient)
    screen = _screen_if_free(pane)
    if screen.has_unsent_ding() and pane.has_had_enter():
        raise Failed(_UNCONFIRMED)  # A second Enter could approve whatever swallowed the first.
    # An earlier try may have been stopped between its paste and its Enter.
    if not screen.has_pasted_ding():
        if screen.has_typing():
            raise NotNow("there is half-typed text in the pane")
        pane.paste(sentence.announcing(wake.unread, recipient.name))
        time.sleep(_SECONDS_BEFORE_ENTER)
        if _screen_if_free(pane).has_question_since(screen):
            raise NotNow(_ASKS)
    pane.press_enter()
    _await_submission(pane, min(_SECONDS_TO_TAKE_ENTER, recipient.timeout))
    wake.record()


def _screen_if_free(pane: Pane) -> Screen:
    if reason := pane.reason_to_wait():
        raise NotNow(reason)
    screen = pane.screen()
    if screen.asks_a_question():
        raise NotNow(_ASKS)
    return screen


def _await_submission(pane: Pane, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        if not pane.screen().has_unsent_ding():
            return
    raise Failed(_UNCONFIRMED)

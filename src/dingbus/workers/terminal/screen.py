"""Judging from a terminal's screen whether a sentence and an Enter would be safe there."""

import re
from dataclasses import dataclass

from dingbus.model.sentence import EARLIER_ENDING, ENDING

_LINES_OF_A_DIALOG = 12
_OPEN_CHOICE = re.compile(
    r"""
    [(\[]\s*y(es)?\s*/\s*no?\b[^)\]]*\W*$   # [Y/n], with no answer after it
    | ^\W*\d[.)]\ (yes|no|allow|deny)\b     # 1. Yes
    """,
    re.IGNORECASE | re.VERBOSE,
)
_QUESTION = re.compile(
    r"""
    ^\W*[>\u276f\u203a\u25cf]\s*\d[.)]\s    # The pointer of a numbered menu
    | [(\[]\s*y(es)?\s*/\s*no?\b | \(y\)es | \bdo\ you\ want\ to\b | \bwould\ you\ like\ to\b
    | \b(enter|return)\ (to\ )?(confirm|continue|select)\b | \bpress\ (enter|return|any\ key)\b
    | \bpass(word|phrase)\b.*:\s*$
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PROMPT_MARK = re.compile(r"[>\u276f\u203a\u00bb$#%:](\s|$)")
_MARGIN = " |\u00a0\u2502\u2503"


@dataclass(frozen=True)
class Screen:
    lines: list[str]
    column: int
    row: int

    def asks_a_question(self) -> bool:
        if self.has_pasted_ding():
            return any(map(_is_question, self.lines[self.row :]))
        if _PROMPT_MARK.search(self._before_cursor) and not self.has_typing():
            # At an empty prompt, what is further up has been answered, or is the agent's own talk.
            is_open = self.row > 0 and _OPEN_CHOICE.search(self.lines[self.row - 1])
            return bool(is_open) or any(map(_is_question, self.lines[self.row :]))
        written = [line for line in self.lines if line.strip()]
        return any(map(_is_question, written[-_LINES_OF_A_DIALOG:]))

    def has_question_since(self, earlier: "Screen") -> bool:
        return any(map(_is_question, set(self.lines) - set(earlier.lines)))

    def has_typing(self) -> bool:
        mark = _PROMPT_MARK.search(self._before_cursor)
        if mark:
            return bool(self._before_cursor[mark.end() :].strip())
        return bool(_letters(self._before_cursor))

    def has_pasted_ding(self) -> bool:
        """Whether our sentence stands at the cursor, however it is wrapped and boxed."""
        return bool(_letters(self._before_cursor)) and self._ends_in_a_ding()

    def has_unsent_ding(self) -> bool:
        """Also if an Enter only began a new, indented line of the same prompt."""
        is_indented = self.column > 0 and not self._before_cursor.strip(_MARGIN)
        return self.has_pasted_ding() or (is_indented and self._ends_in_a_ding())

    def _ends_in_a_ding(self) -> bool:
        written = _letters("".join(self.lines[: self.row]) + self._before_cursor)
        return written.endswith((_letters(ENDING), _letters(EARLIER_ENDING)))

    @property
    def _before_cursor(self) -> str:
        return self.lines[self.row][: self.column] if self.row < len(self.lines) else ""


def _is_question(line: str) -> bool:
    return bool(_QUESTION.search(line) or _OPEN_CHOICE.search(line))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))

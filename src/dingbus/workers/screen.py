"""Judging from a terminal's screen whether a sentence and an Enter would be safe there."""

import re
from dataclasses import dataclass

_LINES_OF_A_DIALOG = 12
_QUESTION = re.compile(
    r"""
    [(\[]\s*y(es)?\s*/\s*no?\b | \(y\)es | \bdo\ you\ want\ to\b | \bwould\ you\ like\ to\b
    | \b(enter|return)\ (to\ )?(confirm|continue|select)\b | \bpress\ (enter|return|any\ key)\b
    | \bpass(word|phrase)\b.*:\s*$ | ^\W*\d[.)]\ (yes|no|allow|deny)\b
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CHOSEN_OPTION = re.compile(r"^\W*[>\u276f\u203a\u25cf]\s*\d[.)] ")
_PROMPT_MARK = re.compile(r"[>\u276f\u203a\u00bb$#%:](\s|$)")


@dataclass(frozen=True)
class Screen:
    lines: list[str]
    column: int
    row: int

    def asks_a_question(self) -> bool:
        if _PROMPT_MARK.search(self._before_cursor) and not self.has_typing():
            # At an empty prompt, questions further up have been answered.
            dialog = self.lines[max(self.row - 1, 0) :]
        else:
            dialog = [line for line in self.lines if line.strip()][-_LINES_OF_A_DIALOG:]
        return any(_QUESTION.search(line) or _CHOSEN_OPTION.search(line) for line in dialog)

    def has_typing(self) -> bool:
        mark = _PROMPT_MARK.search(self._before_cursor)
        if mark:
            return bool(self._before_cursor[mark.end() :].strip())
        return bool(_letters(self._before_cursor))

    def has_at_cursor(self, text: str) -> bool:
        """Whether `text` was typed and not yet entered, however it is wrapped and boxed."""
        above = "".join(self.lines[: self.row])
        is_in_line = bool(_letters(self._before_cursor))
        return is_in_line and _letters(above + self._before_cursor).endswith(_letters(text))

    @property
    def _before_cursor(self) -> str:
        return self.lines[self.row][: self.column] if self.row < len(self.lines) else ""


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))

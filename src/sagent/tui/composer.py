"""Where the person types."""

from collections.abc import Callable

from textual import events
from textual.message import Message
from textual.timer import Timer
from textual.widgets import TextArea

from sagent.text import printable, shared_start, without_escapes

# No one types two keys this fast: it is a paste, in a terminal that does not mark pastes.
_BURST_SECONDS = 0.02
_NEW_LINE = ("shift+enter", "alt+enter", "ctrl+j")
_LITERAL = {"enter": "\n", "tab": "\t"}


class Composer(TextArea):
    class Submitted(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    class Left(Message):
        """Tab, with nothing to complete."""

    def __init__(self, placeholder: str, completions: Callable[[str], list[str]] = lambda _: []) -> None:
        super().__init__(placeholder=placeholder, highlight_cursor_line=False)
        self.cursor_blink = False  # an idle screen draws nothing
        self.sent: list[str] = []
        self._completions = completions
        self._recalled, self._draft = 0, ""
        self._held: tuple[events.Key, Timer] | None = None
        self._pasting_until = 0.0

    def put(self, text: str) -> None:
        self.text = printable(text)
        self.move_cursor(self.document.end)

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.type(printable(without_escapes(event.text).replace("\r\n", "\n").replace("\r", "\n")))

    async def _on_key(self, event: events.Key) -> None:
        if self._held:  # an Enter or a Tab that another key follows at once was part of a paste
            (held, timer), self._held = self._held, None
            timer.stop()
            if event.time - held.time < _BURST_SECONDS:
                self.type(_LITERAL[held.key])
                self._pasting_until = event.time + _BURST_SECONDS
            else:
                self._act(held.key)
        is_pasting = event.time < self._pasting_until
        if is_pasting:
            self._pasting_until = event.time + _BURST_SECONDS
        if event.key in _NEW_LINE or (event.key in _LITERAL and is_pasting):
            self.type(_LITERAL.get(event.key, "\n"))
        elif event.key in _LITERAL:
            self._held = event, self.set_timer(2 * _BURST_SECONDS, self._release)
        elif not (event.key in ("up", "down") and self._recall(1 if event.key == "up" else -1)):
            return
        event.stop()
        event.prevent_default()

    def _release(self) -> None:
        if self._held and (self.app.message_queue_size or self.message_queue_size):  # the next key may be among them
            self._held = self._held[0], self.set_timer(_BURST_SECONDS, self._release)
        elif self._held:
            (held, _), self._held = self._held, None
            self._act(held.key)

    def _act(self, key: str) -> None:
        if key == "enter" and (text := self.text.strip()):
            self.sent.append(text)
            self._recalled = 0
            self.clear()
            self.post_message(self.Submitted(text))
        elif key == "tab" and (choices := self._completions(self.text)):
            self.put(shared_start(choices) + (" " if len(choices) == 1 else ""))
        elif key == "tab":
            self.post_message(self.Left())

    def type(self, text: str) -> None:
        self.move_cursor(self.replace(text, *self.selection, maintain_selection_offset=False).end_location)

    def _recall(self, back: int) -> bool:
        """Up on the first line, and down on the last, go through what was sent. The draft is kept meanwhile."""
        is_at_edge = self.navigator.is_first_wrapped_line if back > 0 else self.navigator.is_last_wrapped_line
        if not (is_at_edge(self.cursor_location) and 0 <= self._recalled + back <= len(self.sent)):
            return False
        self._draft = self._draft if self._recalled else self.text
        self._recalled += back
        self.put(self.sent[-self._recalled] if self._recalled else self._draft)
        return True

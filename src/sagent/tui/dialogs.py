"""The two small windows: the help, and typing something for a task."""

from typing import ClassVar

from rich.console import Group
from rich.table import Table
from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen

from sagent.plain.commands import COMMANDS, OTHERS
from sagent.tui import looks
from sagent.tui.composer import Composer
from sagent.tui.widgets import Line

_HELP = {
    "Anywhere": {
        "ctrl+t": "chat or dashboard",
        "ctrl+p": "every action, and the light theme",
        "ctrl+q": "leave; the work goes on",
    },
    "On a card or a row": {
        "m  M": "merge; merge with no passing check",
        "y  n  A": "yes or dismiss; no; always",
        "t": "tell, or answer",
        "s  r  X": "stop; resume; drop",
        "d  p  c  e": "diff; replay; copy; open in $EDITOR",
        "u  T  R": "undo; take over; open a pull request",
    },
    "Dashboard": {
        "tab": "next pane",
        "enter": "enlarge; fold or unfold",
        "1  2  3  4": "result, transcript, diff, why",
        "P": "pause or resume everything",
        "/": "filter",
    },
    "Chat": {
        "tab": "complete, or go to what needs you",
        "ctrl+j": "new line",
        "up  down": "what you sent before",
        "pgup  pgdn": "scroll",
        "/copy [N]": "copy the last reply, or the Nth last",
        **{f"/{name} {command.usage}": command.about for name, command in COMMANDS.items()},
        **dict(OTHERS),
    },
}


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,f1", "dismiss")]

    def compose(self) -> ComposeResult:
        parts: list[Text | Table] = []
        for heading, keys in _HELP.items():
            table = Table.grid(padding=(0, 2))
            table.add_column(style="cyan", width=26)
            for key, meaning in keys.items():
                table.add_row(Text(f"  {key}"), Text(meaning))
            parts += [Text(heading, "bold"), table]
        with VerticalScroll(classes="dialog") as box:
            box.border_title, box.border_subtitle = "Keys", "esc closes"
            yield (text := Line())
        text.update(Group(*parts))


class Reading(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss")]

    def __init__(self, heading: str, text: str) -> None:
        super().__init__()
        self._heading, self._text = heading, text

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._heading, "esc closes"
            yield (text := Line())
        text.show(looks.plain(self._text))


class Telling(ModalScreen[tuple[str, bool]]):
    """Its outcome is the text, and whether to send it: a cancelled draft is kept."""

    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel")]

    def __init__(self, heading: str, about: str, draft: str) -> None:
        super().__init__()
        self._heading, self._about, self._composer = heading, about, Composer("")
        self._draft: str | None = draft  # until the composer is there to hold it

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._heading, "enter sends · esc cancels"
            yield (about := Line(id="about"))
            yield self._composer
        about.show(looks.plain(self._about))

    def on_mount(self) -> None:
        self._composer.put(self._draft or "")
        self._draft = None

    def type_ahead(self, event: events.Key) -> None:
        typed = event.character if event.is_printable and event.character else ""
        if self._draft is None:
            self._composer.type(typed)
        else:
            self._draft += typed

    def on_key(self, event: events.Key) -> None:
        if not self._composer.has_focus:
            self.type_ahead(event)

    def action_cancel(self) -> None:
        self.dismiss((self._composer.text, False))

    @on(Composer.Submitted)
    def submit(self, event: Composer.Submitted) -> None:
        self.dismiss((event.text, True))

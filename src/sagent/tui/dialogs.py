"""The two small windows: the help, and typing something for a task."""

from typing import ClassVar

from rich.console import Group
from rich.table import Table
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen

from sagent.tui import looks
from sagent.tui.commands import COMMANDS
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
        "d  p  e": "diff; replay; open in $EDITOR",
    },
    "Dashboard": {
        "tab": "next pane",
        "enter": "enlarge; fold or unfold",
        "1  2  3": "result, transcript, diff",
        "/": "filter",
    },
    "Chat": {
        "tab": "complete, or go to what needs you",
        "ctrl+j": "new line",
        "up  down": "what you sent before",
        "pgup  pgdn": "scroll",
        "/copy": "copy the last reply",
        **{f"/{name} {command.usage}": command.about for name, command in COMMANDS.items()},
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


class Telling(ModalScreen[str]):
    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss('')")]

    def __init__(self, heading: str, about: str, draft: str) -> None:
        super().__init__()
        self._heading, self._about, self._draft = heading, about, draft

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._heading, "enter sends · esc cancels"
            yield (about := Line(id="about"))
            yield (composer := Composer(""))
        about.show(looks.plain(self._about))
        self.call_later(composer.put, self._draft)

    @on(Composer.Submitted)
    def submit(self, event: Composer.Submitted) -> None:
        self.dismiss(event.text)

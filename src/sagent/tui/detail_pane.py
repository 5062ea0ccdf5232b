"""The pane that shows one task, and keeps it current."""

import asyncio
from contextlib import suppress

from textual import on

from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.tui import detail, looks
from sagent.tui.base import Host
from sagent.tui.widgets import Rows

_METHODS = {"result": "tasks.show", "transcript": "tasks.log", "diff": "tasks.diff", "why": "steps.why"}
TABS = tuple(_METHODS)
_WHEN_EMPTY = {"transcript": "Nothing yet.", "diff": "No commit yet."}
_PAUSE_SECONDS = 0.15  # between looks at a task that keeps changing


class DetailPane(Rows):
    _laid_out: list[list[detail.Row]]  # for each entry of the transcript so far

    def __init__(self, host: Host) -> None:
        super().__init__(lambda row, width: detail.draw(row, width, self.app.current_theme.dark), classes="one-click")
        self._host, self._stale = host, asyncio.Event()
        self.subject, self.tab = "", TABS[0]
        self._forget()

    def on_mount(self) -> None:
        self.run_worker(self._keep_current())

    def on_resize(self) -> None:
        self._laid_out = []
        self._lay_out()

    def point_at(self, subject: str, tab: str | None = None) -> None:
        """With no tab, the one that suits the task: its transcript while it works, and otherwise its result."""
        task, _ = self._host.board.subject(subject)
        if subject != self.subject:
            self._forget()
            tab = tab or ("transcript" if task and task["state"] == "working" else "result")
        if (subject, tab or self.tab) != (self.subject, self.tab):
            self.subject, self.tab = subject, tab or self.tab
            self.items, self.cursor, self.empty = (), 0, ""  # not `fill`: a new size would lay the whole screen out
            self.refresh()
        self._stale.set()

    @on(Rows.Chosen)
    def toggle(self, event: Rows.Chosen) -> None:
        event.stop()
        if fold := self.current.fold:
            head = next(number for number, row in enumerate(self.items) if row.fold == fold)
            self._toggled ^= {fold}
            self._laid_out = []
            self._lay_out(follow=False)
            self.go_to(head)

    def _forget(self) -> None:
        self._task_view: Json | None = None
        self._entries: list[Json] = []
        self._laid_out = []
        self._diff: Json = {"commit": None, "patch": ""}
        self._why = ""
        self._toggled: set[str] = set()

    async def _keep_current(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            with suppress(SagentError):  # the header says so when the daemon is away
                await self._fetch(self.subject, self.tab)
            self._lay_out()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _fetch(self, subject: str, tab: str) -> None:
        task, _ = self._host.board.subject(subject)
        if task is None or self._host.board.trouble or (tab == "diff" and task["commit"] == self._diff["commit"]):
            return
        more = {"after": len(self._entries)} if tab == "transcript" else {}
        entries, method = self._entries, _METHODS[tab]
        found = await self._host.ask(method, id=task["id"], **more)
        if entries is not self._entries:  # the person has moved on
            return
        if tab == "transcript":
            self._entries += found
        elif tab == "why":
            self._why = found["text"]
        elif tab == "diff":
            self._diff = found
        else:
            self._task_view = found

    def _lay_out(self, follow: bool = True) -> None:
        width, was_at_end = self.line_width, self.is_vertical_scroll_end or not self.items
        if not self.items:
            self.scroll_home(animate=False, immediate=True)
        self.empty = _WHEN_EMPTY.get(self.tab, "") if self.subject else ""
        if self.tab == "transcript":
            for number in range(len(self._laid_out), len(self._entries)):
                self._laid_out.append([*detail.transcript_rows(self._entries[number], number, width, self._toggled)])
            rows = [row for entry in self._laid_out for row in entry]
        elif self.tab == "why":
            rows = [*detail.wrapped(looks.plain(self._why), width)]
        elif self.tab == "diff":
            rows = [*detail.diff_rows(self._diff["patch"], width, self._toggled)]
        else:
            _, item = self._host.board.subject(self.subject)
            rows = [*detail.result_rows(self._task_view, item, width, self._toggled)]
        grew = len(rows) > len(self.items)
        self.fill(rows)
        if self.tab == "transcript" and follow and was_at_end and grew:
            self.call_after_refresh(self.go_to, len(rows))

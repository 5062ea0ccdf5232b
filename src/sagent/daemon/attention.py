"""Whether the person is looking, and desktop notifications for when they are not."""

import asyncio
import html
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from sagent.config.live import Settings
from sagent.config.schema import QUIET_HOURS
from sagent.errors import SagentError
from sagent.records.feed import Event
from sagent.store import Store
from sagent.text import one_line, printable
from sagent.workspace.processes import run

log = logging.getLogger(__name__)

GATHERING_SECONDS = 2.0  # results tend to come together
SPACING_SECONDS = 60.0
_APPLESCRIPT = ("on run words", "display notification (item 2 of words) with title (item 1 of words)", "end run")


class Attention:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._screens: dict[str, bool] = {}  # whether each has the focus
        self._untold: list[str] = []
        self._telling: asyncio.Task[None] | None = None
        store.listeners.append(self._on_event)

    @contextmanager
    def screen(self, name: str) -> Iterator[None]:
        self._screens[name] = False
        try:
            yield
        finally:
            self.set_focus(name, False)
            self._screens.pop(name, None)

    def set_focus(self, screen: str, focused: bool) -> None:
        if screen in self._screens:  # word from one that has closed must not silence the rest of the day
            if focused or self._screens[screen]:
                self._store.events.mark_seen()
                self._untold.clear()
            self._screens[screen] = focused

    def _on_event(self, event: Event) -> None:
        if (event.kind, event.change) == ("feed", "opened") and not any(self._screens.values()):
            self._untold.append(event.subject)
            if self._telling is None or self._telling.done():
                self._telling = asyncio.create_task(self._tell())

    async def _tell(self) -> None:
        """At most one notification a minute, and none in the quiet hours: what comes meanwhile joins the next."""
        await asyncio.sleep(GATHERING_SECONDS)
        while self._untold:
            wanted = self._settings.config.notify
            if not is_quiet(wanted.quiet_hours, datetime.now().astimezone()):
                items = [item for item in map(self._store.feed.get, self._untold) if item.answer is None]
                self._untold.clear()
                if not (items and wanted.desktop):
                    return
                title = "sagent needs you" if len(items) == 1 else f"sagent: {len(items)} things need you"
                await self._show(title, "\n".join(one_line(item.text.partition("\n")[0], 100) for item in items[:4]))
            await asyncio.sleep(SPACING_SECONDS)

    async def _show(self, title: str, body: str) -> None:
        """The text goes in as arguments, never as part of a script or of markup."""
        if sys.platform == "darwin":
            argv = ["osascript", *(part for line in _APPLESCRIPT for part in ("-e", line)), title, printable(body)]
        else:
            escaped = html.escape(printable(body), quote=False).replace("\\", "\\\\")
            argv = ["notify-send", "--app-name=sagent", "--", title, escaped]
        try:
            async with asyncio.timeout(10):
                await run(argv, self._settings.env)
        except (SagentError, OSError) as error:
            log.info("no desktop notification: %s", error)


def is_quiet(hours: str, moment: datetime) -> bool:
    if not (match := QUIET_HOURS.fullmatch(hours)):
        return False
    from_hour, from_minute, to_hour, to_minute = (int(part or 0) for part in match.groups())
    start, end, now = from_hour * 60 + from_minute, to_hour * 60 + to_minute, moment.hour * 60 + moment.minute
    return (now - start) % 1440 < (end - start) % 1440

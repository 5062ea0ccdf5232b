"""Running the tour in a throw-away home."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sagent.client import Client
from sagent.demo.story import FILES, WISH, script
from sagent.scripted.endpoint import ScriptedEndpoint
from sagent.scripted.script import Answer, Request
from sagent.tui.app import Sagent
from sagent.tui.chat import ChatScreen

_THINKING_SECONDS = 1.0
_PICTURE_SIZE = (104, 30)


class Tour(Sagent):
    TITLE = "sagent demo"

    def on_ready(self) -> None:
        if isinstance(self.screen, ChatScreen):
            self.screen.composer.put(WISH)

    def banner(self) -> str:
        states = [task["state"] for task in self.board.tasks.values()]
        if not states:
            hint = "Press Enter to ask."
        elif self.board.feed:
            hint = "Tab to a card, then y answers or m merges."
        elif "working" in states or "queued" in states:
            hint = "Workers are at it. Ctrl+T shows them."
        else:
            hint = "Ctrl+T, then p replays a task. Ctrl+Q leaves."
        return f"DEMO: the model is scripted. {hint}"


@contextmanager
def sample_shop(thinking_seconds: float = _THINKING_SECONDS) -> Iterator[Client]:
    """Nothing of the person's own is read or changed: not their keys, their git settings or their daemon."""

    def think(request: Request) -> Answer:
        time.sleep(thinking_seconds)
        return script(request)

    with tempfile.TemporaryDirectory(prefix="sagent-demo-") as folder, ScriptedEndpoint(think) as endpoint:
        shop, outer = Path(folder, "shop").resolve(), dict(os.environ)
        shop.mkdir()
        for name, content in FILES.items():
            (shop / name).write_text(content)
        for name in [name for name in outer if name.startswith(("SAGENT_", "GIT_", "XDG_")) or name.endswith("_KEY")]:
            del os.environ[name]
        os.environ.update(
            HOME=folder,
            PATH=f"{sys.base_prefix}/bin:{outer.get('PATH', '')}",  # the sample's check needs a python3
            SAGENT_HOME=f"{folder}/sagent",
            SAGENT_BASE_URL=endpoint.url,
            SAGENT_MODEL="scripted",
        )
        Path(folder, ".gitconfig").write_text("[user]\nname = Demo\nemail = demo@localhost\n")
        subprocess.run(
            "git init -qb main && git add . && git commit -qm 'Open the shop'", shell=True, cwd=shop, check=True
        )
        endpoint.word_seconds = thinking_seconds / 30
        client = Client(shop)
        try:
            yield client
        finally:
            client.stop()
            os.environ.clear()
            os.environ.update(outer)


async def picture(client: Client) -> str:
    """The chat, once all three tasks need the person, as SVG."""
    app = Tour(client)
    async with app.run_test(size=_PICTURE_SIZE) as pilot, asyncio.timeout(60):
        await pilot.pause()
        await pilot.press("enter")
        while len(app.board.feed) < 3:
            await pilot.pause(0.1)
        await pilot.pause(0.3)
        return re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(simplify=True), flags=re.DOTALL)  # no downloads

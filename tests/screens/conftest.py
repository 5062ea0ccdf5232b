"""The real app against the real daemon, driven by keys. SAGENT_UPDATE_SNAPSHOTS=1 rewrites the snapshots."""

import asyncio
import difflib
import os
import re
import time
from contextlib import asynccontextmanager
from pathlib import Path
from unittest import mock

import pytest
from textual import events

from sagent.client import Client
from sagent.tui.app import Sagent

UPDATING = bool(os.environ.get("SAGENT_UPDATE_SNAPSHOTS"))
SNAPSHOTS = Path(__file__).with_name("snapshots")


class Viewer:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def text(self):
        lines = (strip.text.replace("\N{NO-BREAK SPACE}", " ") for strip in self.app.screen._compositor.render_strips())
        return "\n".join(line.rstrip() for line in lines) + "\n"

    @property
    def steady_text(self):
        """Without what differs from run to run: commits, times and token counts."""
        text = re.sub(r"\b[0-9a-f]{8}(?:[0-9a-f]{2})?\b", lambda found: "#" * len(found[0]), self.text)
        text = re.sub(r"today \d+k tokens, \d+% cached", "today ##k tokens, ##% cached", text)
        return re.sub(r"\d\d:\d\d:\d\d", "12:00:00", re.sub(r" \dk\b", " #k", text))

    async def until(self, holds, seconds=40):
        deadline = time.monotonic() + seconds
        while not holds():
            assert time.monotonic() < deadline, f"it never happened:\n{self.text}"
            await asyncio.sleep(0.03)

    async def sees(self, *parts):
        await self.until(lambda: all(part in self.text for part in parts))

    async def type(self, text):
        await self.press(*text)

    def burst(self, text):
        """Keys that arrive together, as over a slow link."""
        for character in text:
            self.app.post_message(events.Key("space" if character == " " else character, character))

    async def enter(self, text):
        await self.type(text)
        await self.press("enter")
        await self.until(lambda: not getattr(self.app.screen.focused, "text", "").endswith(text))

    async def matches(self, name):
        file = SNAPSHOTS / f"{name}.txt"
        if UPDATING:
            await self.pilot.pause(1)
            file.write_text(self.steady_text)
        try:
            await self.until(lambda: self.steady_text == file.read_text(), 20)
        except AssertionError:
            pytest.fail("\n".join(difflib.unified_diff(file.read_text().splitlines(), self.steady_text.splitlines())))


@pytest.fixture
def screen(world, monkeypatch):
    monkeypatch.setattr("sagent.plain.lines.age", lambda time: "1s")

    @asynccontextmanager
    async def opened(start="chat", size=(80, 24), **options):
        world.fork_daemon(world.env)
        with mock.patch.dict(os.environ, world.env, clear=True):
            app = Sagent(Client(world.repo.path), start, **options)
            async with app.run_test(size=size, notifications=True) as pilot:
                yield Viewer(pilot)

    return opened

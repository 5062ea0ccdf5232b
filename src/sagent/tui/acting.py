"""Carrying out a move: asking for its text, calling the daemon, and saying what came of it."""

import os
import signal
import subprocess
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

from textual.app import App, ScreenStackError, SuspendNotSupported

from sagent.errors import SagentError
from sagent.plain import lines, trust
from sagent.plain.commands import run_command
from sagent.plain.shell import take_over
from sagent.protocol import Json
from sagent.text import one_line, printable
from sagent.tui.base import Host, off_thread
from sagent.tui.chat import ChatScreen
from sagent.tui.dashboard import Dashboard
from sagent.tui.dialogs import Reading, Telling
from sagent.tui.moves import Move, is_in_review
from sagent.tui.replay import Replay

_UNPROVEN = "No passing check stands behind it."
_OUTCOMES = {"tasks.merge": lines.merged, "tasks.drop": lines.ended}


class Acting:
    def __init__(self, app: App[None]) -> None:
        self._app, self._host = app, cast(Host, app)
        self._drafts: dict[str, str] = {}  # by task, until the daemon has them

    def begin(self, move: Move, task: Json, item: Json | None) -> None:
        """A dialog opens before this returns, so that no key typed ahead of it is taken for another move."""
        if isinstance(self._app.screen, ChatScreen) and move.method:
            self._app.screen.action_compose()
        if not move.takes_text:
            return self._start(self._call(move) if move.method else self._look(move, task))

        def closed(outcome: tuple[str, bool] | None) -> None:
            self._drafts[task["id"]], send = outcome or ("", False)
            if send:
                self._start(self._tell(move, task["id"]))

        about = item["text"] if item and item["kind"] == "question" else task["title"]
        dialog = Telling(f"{move.label.capitalize()} {task['id']}", about, self._drafts.get(task["id"], ""))
        self._app.push_screen(dialog, closed)
        return None

    def _start(self, act: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            try:
                await act
            except ScreenStackError:  # the person left before the daemon answered
                return
            except SagentError as error:
                self._notify(f"{error.cause}\n{error.fix}".strip(), severity="error", timeout=12)

        self._app.run_worker(run())

    async def _tell(self, move: Move, task: str) -> None:
        await self._host.ask(move.method, id=move.id, text=self._drafts[task])
        self._drafts.pop(task, None)

    async def _call(self, move: Move) -> None:
        if move.params.get("anyway") and not await self._is_confirmed(f"Merge {move.id}", _UNPROVEN):
            return
        result = await self._host.ask(move.method, id=move.id, **move.params)
        said = lines.pushed(result) if move.method == "tasks.pr" else result.get("said")
        if said:
            self._notify(one_line(said, 200) if said.count("\n") > 3 else said, timeout=8)
        # In the chat its card says what happened; on the dashboard its row has just left the feed.
        if move.method in _OUTCOMES and (result["news"] or not isinstance(self._app.screen, ChatScreen)):
            self._notify(_OUTCOMES[move.method](result), timeout=15 if result["news"] else 3)

    async def _look(self, move: Move, task: Json) -> None:
        app = self._app
        if move.key == "p":
            app.push_screen(Replay(await self._host.ask("replay.steps", id=move.id)))
        elif move.key == "d":
            from_chat = isinstance(app.screen, ChatScreen)
            await app.run_action("dashboard")
            if isinstance(dashboard := app.screen, Dashboard):
                dashboard.call_after_refresh(dashboard.open, move.id, from_chat)
        elif move.key == "u":
            is_landed = task["state"] == "merged" or is_in_review(task)
            await (self._revert(task["id"]) if is_landed else self._rewind(task["id"]))
        elif move.key == "T":
            with suppress(SuspendNotSupported), app.suspend():
                self._notify(_attempt(lambda: lines.handed_back(take_over(self._host.client, move.id))))
        elif move.key == "c":
            app.copy_to_clipboard(printable(task["summary"]))
            app.notify("Copied.", timeout=2)
        else:
            self._edit(task["files"] or [task["worktree"]])

    async def _revert(self, id: str) -> None:
        effects = await self._host.ask("steps.effects", id=id)
        if await self._is_confirmed(f"Undo {id}", "\n".join(effects)):
            self._notify((await self._host.ask("steps.revert", id=id, seen=effects))["said"], timeout=10)

    async def _is_confirmed(self, what: str, about: str) -> bool:
        typed, is_sent = await self._app.push_screen_wait(Telling(f"{what}? Type yes", about, ""))
        if is_sent and typed.strip().lower() not in ("y", "yes"):
            raise SagentError("Nothing was done.")
        return is_sent

    async def _rewind(self, id: str) -> None:
        latest = trust.step_table((await self._host.ask("steps.every", id=id))[-9:])
        typed, is_sent = await self._app.push_screen_wait(Telling(f"Rewind {id} to which step?", latest, ""))
        if not is_sent:
            return
        if not typed.strip().isdecimal():
            raise SagentError("Nothing was undone.")
        undone = await self._host.ask("steps.rewind", id=id, step=int(typed.strip()[:9]))
        self._notify(undone["said"], timeout=10)

    def command(self, line: str) -> None:
        """One of the chat's commands, from the palette or a key."""

        async def run() -> None:
            said = await off_thread(lambda: run_command(self._host.client, line))
            if "\n" in said:
                self._app.push_screen(Reading(line[1:], said))
            else:
                self._notify(said)

        self._start(run())

    def _notify(self, text: str, **options: Any) -> None:
        self._app.notify(printable(text), markup=False, **options)

    def _edit(self, paths: list[str]) -> None:
        editor, code = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi", 0
        interrupt = signal.signal(signal.SIGINT, lambda *_: None)  # a Ctrl-C meanwhile is the editor's
        with suppress(SuspendNotSupported), self._app.suspend():
            code = subprocess.run(["sh", "-c", f'{editor} "$@"', "sagent", *paths], check=False).returncode
        signal.signal(signal.SIGINT, interrupt)
        if code:
            raise SagentError(f"The editor {editor} failed (exit {code}).", "Set $EDITOR to one that works.")


def _attempt(act: Callable[[], str]) -> str:
    """An error must not leave the screen suspended."""
    try:
        return act()
    except (SagentError, OSError) as error:
        return str(error)

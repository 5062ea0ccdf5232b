"""Carrying out a move: asking for its text, calling the daemon, and saying what came of it."""

import os
import signal
import subprocess
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, cast

from textual.app import App, ScreenStackError, SuspendNotSupported

from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.text import printable
from sagent.tui import lines, trust
from sagent.tui.base import Host, off_thread
from sagent.tui.chat import ChatScreen
from sagent.tui.commands import run_command
from sagent.tui.dashboard import Dashboard
from sagent.tui.dialogs import Reading, Telling
from sagent.tui.moves import Move, is_in_review
from sagent.tui.replay import Replay
from sagent.tui.shell import take_over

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
                said = printable(f"{error.cause}\n{error.fix}".strip())
                self._app.notify(said, severity="error", timeout=12, markup=False)

        self._app.run_worker(run())

    async def _tell(self, move: Move, task: str) -> None:
        await self._host.ask(move.method, id=move.id, text=self._drafts[task])
        self._drafts.pop(task, None)

    async def _call(self, move: Move) -> None:
        result = await self._host.ask(move.method, id=move.id, **move.params)
        if said := lines.pushed(result) if move.method == "tasks.pr" else result.get("said"):
            self._app.notify(printable(said), timeout=8, markup=False)
        # In the chat its card says what happened; on the dashboard its row has just left the feed.
        if move.method in _OUTCOMES and (result["news"] or not isinstance(self._app.screen, ChatScreen)):
            self._app.notify(
                printable(_OUTCOMES[move.method](result)), timeout=15 if result["news"] else 3, markup=False
            )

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
            await self._undo(task)
        elif move.key == "T":
            with suppress(SuspendNotSupported), app.suspend():
                outcome = _attempt(lambda: lines.handed_back(take_over(self._host.client, move.id)))
                app.notify(printable(outcome), markup=False)
        elif move.key == "c":
            app.copy_to_clipboard(printable(task["summary"]))
            app.notify("Copied.", timeout=2)
        else:
            self._edit(task["files"] or [task["worktree"]])

    async def _undo(self, task: Json) -> None:
        ask, id, is_landed = self._host.ask, task["id"], task["state"] == "merged" or is_in_review(task)
        seen = await ask("steps.effects" if is_landed else "steps.every", id=id)
        about = "\n".join(seen) if is_landed else trust.step_table(seen[-9:])
        heading = f"Undo {id}? Type yes" if is_landed else f"Rewind {id} to which step?"
        typed, is_sent = await self._app.push_screen_wait(Telling(heading, about, ""))
        if not is_sent:
            return
        if not (typed.strip().lower() in ("y", "yes") if is_landed else typed.strip().isdecimal()):
            raise SagentError("Nothing was undone.")
        undone = await (
            ask("steps.revert", id=id, seen=seen)
            if is_landed
            else ask("steps.rewind", id=id, step=int(typed.strip()[:9]))
        )
        self._app.notify(printable(undone["said"]), timeout=10, markup=False)

    def command(self, line: str) -> None:
        """One of the chat's commands, from the palette or a key."""

        async def run() -> None:
            said = await off_thread(lambda: run_command(self._host.client, line))
            self._app.push_screen(Reading(line[1:], said)) if "\n" in said else self._app.notify(
                printable(said), markup=False
            )

        self._start(run())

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

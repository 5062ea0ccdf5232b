"""The chat, line by line: for any terminal, a screen reader or a pipe."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from sagent.client import Client
from sagent.errors import SagentError
from sagent.plain import commands, lines
from sagent.plain.following import Follower
from sagent.protocol import Json, check_size
from sagent.text import printable

_PROMPT = "> "


class PlainChat:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._interactive = sys.stdin.isatty() and sys.stdout.isatty()
        self._screen = threading.Condition()
        self._draft: Callable[[], str] | None = None  # set while the prompt is showing
        self._own: set[str] = set()
        self._last_sent: tuple[str, str] | None = None
        self._newest_message = 0
        self._streamed = self._streamed_shown = ""

    def run(self) -> None:
        opening = self._client.call("screens.opening")
        if self._interactive:
            import readline

            readline.parse_and_bind("set enable-bracketed-paste on")  # a pasted text is one message
            self._say("Ask for anything; /help lists the commands, and Ctrl-D leaves.")
        if opening["feed"]:
            self._say(lines.feed_list(opening["feed"], "/"))
        Follower(self._client, opening["cursor"], self._on_event).start()
        with suppress(EOFError, KeyboardInterrupt):
            while (line := self._read()) not in ("/quit", "/exit"):
                self._handle(line)
        if self._interactive:
            print()
        else:
            self._await_reply()

    def _read(self) -> str:
        if not self._interactive:
            return input().strip()
        import readline

        self._draft = readline.get_line_buffer
        try:
            return input(_PROMPT).strip()
        finally:
            self._draft = None

    def _handle(self, line: str) -> None:
        if not commands.is_command(line):
            self._attempt(lambda: self._send(line))
        elif self._interactive:  # a merge may run the tests, and typing goes on meanwhile
            threading.Thread(target=self._command, args=[line], daemon=True).start()
        else:
            self._await_reply()
            self._command(line)

    def _command(self, line: str) -> None:
        self._attempt(lambda: self._say(commands.run_command(self._client, line)))

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except SagentError as error:
            self._say(str(error))

    def _send(self, text: str) -> None:
        if text:
            check_size(text)
            self._last_sent = key, _ = self._client.new_key(), text
            with self._screen:  # held, so that the message's own event is known for ours when it comes
                self._own.add(self._client.call("chat.send", key=key, text=text, wait=False)["id"])

    def _await_reply(self) -> None:
        """A pipe has no one to see a late reply, so wait for it."""
        if self._last_sent:
            (key, text), self._last_sent = self._last_sent, None
            number = int(self._client.call("chat.send", key=key, text=text)["reply_id"][1:])
            with self._screen:
                self._screen.wait_for(lambda: self._newest_message >= number, timeout=5)

    def _on_event(self, event: Json) -> None:
        with self._screen:
            if event["kind"] in ("text", "connected"):
                self._stream(event.get("text"))
            elif "number" in event:
                self._show(event["kind"], event["change"], event["record"])
            self._screen.notify_all()

    def _show(self, kind: str, change: str, record: Json) -> None:
        if kind == "feed" and change == "opened":
            self._say(lines.feed_item(record, "/"))
        elif kind == "message":
            self._newest_message = int(record["id"][1:])
            if record["sender"] == "sagent":
                shown, self._streamed, self._streamed_shown = self._streamed_shown.strip(), "", ""
                if rest := record["text"].removeprefix(shown).strip("\n"):
                    self._say(rest)
            elif record["id"] not in self._own:
                self._say(f"({record['via'] or 'elsewhere'}) {_PROMPT}{record['text']}")

    def _stream(self, text: str | None) -> None:
        """By whole lines, so that the prompt can stay beneath them."""
        self._streamed = "" if text is None else self._streamed + text
        whole, newline, self._streamed = self._streamed.rpartition("\n")
        if newline:
            self._streamed_shown += whole + newline
            self._say(whole)

    def _say(self, text: str) -> None:
        with self._screen:
            draft = self._draft
            typed = draft() if draft else ""
            above, below = ("\r\x1b[K", _PROMPT + ("" if typed.endswith("\n") else typed)) if draft else ("", "")
            print(f"{above}{printable(text)}\n{below}", end="", flush=True)

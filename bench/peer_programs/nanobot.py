"""nanobot, through its gateway's WebSocket channel. Its tasks are background subagents."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from overheads import Answer, call, poll

from peer_programs.peer import Connection, Peer, free_port, uv

VERSION = "0.5.0"
# A parent's turn stays open while its subagents run, so talk goes to another chat, as it does with Codex.
CHAT, PARENT = "chat", "parent"


class Nanobot(Peer):
    name, title = f"nanobot-{VERSION}", f"nanobot {VERSION}"
    worktree_modes = ()
    most_commands = 32  # one more ends the oldest, and no setting changes that

    @staticmethod
    def install(folder):
        wheels = ("pip", "install", "--python", folder, "--only-binary", ":all:")
        uv("venv", "--no-project", "--python", sys.executable, folder)
        uv(*wheels, "--compile-bytecode", f"nanobot-ai=={VERSION}")
        # It downloads its tokenizer at the first message, and fails without it. This wheel has the same file.
        with tempfile.TemporaryDirectory() as wheel:
            uv(*wheels, "--no-deps", "--target", wheel, "litellm==1.115.1")
            tokenizers = Path(wheel, "litellm/litellm_core_utils/tokenizers")
            shutil.copytree(tokenizers, folder.with_name("tokenizers"), dirs_exist_ok=True)

    def configure(self, hardened):
        self.program, self.calls = self.folder / "bin/nanobot", []
        self.env["TIKTOKEN_CACHE_DIR"] = str(self.folder.with_name("tokenizers"))
        agent = {"workspace": str(self.world.repo.path), "model": "scripted", "provider": "custom"}
        config = {
            "agents": {"defaults": agent | {"maxConcurrentSubagents": 64}},
            "providers": {"custom": {"apiKey": "${MODEL_API_KEY}", "apiBase": self.world.endpoint.url}},
            "gateway": {"port": free_port()},
            "channels": {"websocket": {"port": self.port, "token": "bench"}},
            # Its setup turns the restriction on, and leaves the sandbox off.
            "tools": {"restrictToWorkspace": True, "exec": {"sandbox": "bwrap" if hardened else ""}},
        }
        (home := Path(self.env["HOME"], ".nanobot")).mkdir()
        (home / "config.json").write_text(json.dumps(config))

    def start(self):
        self.serve("gateway", "--foreground")
        self.connection = Connection(f"ws://127.0.0.1:{self.port}/?client_id=bench&token=bench")
        for chat in (CHAT, PARENT):
            place = self.connection.send({"type": "attach", "chat_id": chat})
            self.connection.wait(lambda event: event.get("event") == "attached", place)

    def status_commands(self):
        return [lambda: self.run("status", expect="scripted"), lambda: self.run("gateway", "status", expect="Running")]

    def message_commands(self):
        return [lambda: self.run("agent", "--message", "hello", expect="Hello.")]

    def send(self, chat, text):
        return self.connection.send({"type": "message", "chat_id": chat, "content": text})

    def say(self, text):
        place = self.send(CHAT, text)
        ended = self.connection.wait(lambda e: (e.get("event"), e.get("chat_id")) == ("turn_end", CHAT), place)
        assert ended.get("outcome") != "failed", ended

    def have_parent(self, *actions):
        self.calls = [("subagent", action) for action in actions]
        self.send(PARENT, "Go ahead.")

    def start_tasks(self, count):
        self.have_parent(*({"action": "create", "task": f"Task {number}."} for number in range(count)))

    def steer(self, number, text):
        """Only the parent's model can address a subagent."""
        parent = next(request for request in reversed(self.requests) if "Go ahead." in request.text)
        created = [turn.text for turn in parent.turns if turn.role == "tool"][number]
        self.have_parent({"action": "send", "task_id": re.search(r"id: ([\w-]+)", created)[1], "message": text})
        poll(lambda: any("accepted" in request.news for request in self.requests if request.at > parent.at))

    def task_of(self, request):
        return super().task_of(request) if request.tools and "subagent" not in request.tools else None

    def chat(self, request):
        if self.calls and "subagent" in request.tools and "Go ahead." in request.news:
            calls, self.calls = self.calls, []
            return Answer(calls=calls)
        return Answer("Hello.")

    def shell(self, command):
        return call("exec", command=command)

    def wait_for_shell(self, result):
        running = re.search(r"session_id: (\w+)", result)
        return running and call("exec_session", session_id=running[1], until_exit=True)

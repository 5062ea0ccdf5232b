"""Codex CLI, through its app server. Its tasks are threads of that server, each in a worktree."""

import itertools
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from overheads import call

from peer_programs.peer import Connection, Peer
from sagent.scripted import streams, strictness

VERSION = "0.177.4"
CONFIG = """
model = "scripted"
model_provider = "scripted"
sandbox_mode = "workspace-write"
approval_policy = "never"

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
env_key = "MODEL_API_KEY"
"""
HARDENED = """
[shell_environment_policy]
inherit = "core"
ignore_default_excludes = false

[features]
shell_snapshot = false
"""
plain_chunks, plain_turns = streams.responses_chunks, strictness.responses_turns


def fuller_chunks(answer, quirks, number, tokens, cached):
    """Codex needs some fields that the scripted endpoint leaves out."""
    for chunk in plain_chunks(answer, quirks, number, tokens, cached):
        if response := chunk.get("response"):
            response["id"] = f"resp_{number}"
            response["usage"]["total_tokens"] = tokens + response["usage"]["output_tokens"]
        yield chunk


def lenient_turns(body):
    """A goal's reminder is a tool result that answers no call."""
    items = [item for item in body["input"] if "output" not in item or "call_id" in item]
    return plain_turns(body | {"input": items})


class Client(Connection):
    def __init__(self, url):
        super().__init__(url)
        self.ids = itertools.count(1)
        self.ask("initialize", clientInfo={"name": "bench", "version": "1"})
        self.send({"method": "initialized"})

    def ask(self, method, **params):
        id = next(self.ids)
        place = self.send({"id": id, "method": method, "params": params})
        reply = self.wait(lambda event: event.get("id") == id and "method" not in event, place)
        assert "result" in reply, reply
        return reply["result"]

    def new_thread(self, folder):
        return self.ask("thread/start", cwd=str(folder))["thread"]["id"]

    def start_turn(self, thread, text):
        turn = self.ask("turn/start", threadId=thread, input=[{"type": "text", "text": text}])["turn"]
        return {"threadId": thread, "turnId": turn["id"]}

    def end_of(self, turn, place):
        def ends(event):
            return event.get("method") == "turn/completed" and event["params"]["turn"]["id"] == turn["turnId"]

        return self.wait(ends, place)["params"]["turn"]


class Codex(Peer):
    name, title = f"codex-{VERSION}", f"Codex CLI {VERSION}"

    @staticmethod
    def install(folder):
        quietly = ("--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error")
        command = ["npm", "install", "--prefix", folder, *quietly, f"@openai/codex@{VERSION}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def configure(self, hardened):
        # The binary itself, as its other installers give it: npm's launcher would add Node's start and memory.
        self.program = next(self.folder.glob("node_modules/@openai/*/vendor/*/bin/codex"))
        self.turns, self.url = [], f"ws://127.0.0.1:{self.port}"
        (home := Path(self.env["HOME"], ".codex")).mkdir()
        (home / "config.toml").write_text(CONFIG.format(url=self.world.endpoint.url) + HARDENED * hardened)
        self.cleanup.enter_context(mock.patch.object(streams, "responses_chunks", fuller_chunks))
        self.cleanup.enter_context(mock.patch.object(strictness, "responses_turns", lenient_turns))

    def start(self):
        self.serve("app-server", "--listen", self.url)
        # Two clients, so that talk does not queue behind the tasks' requests and events.
        self.talk, self.work = Client(self.url), Client(self.url)
        self.thread = self.talk.new_thread(self.world.repo.path)
        for turn in self.turns:  # after a restart, as a client would
            self.work.ask("thread/resume", threadId=turn["threadId"])

    def say(self, text):
        place, turn = len(self.talk.events), self.talk.start_turn(self.thread, text)
        assert (ended := self.talk.end_of(turn, place))["status"] == "completed", ended

    def status_commands(self):
        return [lambda: self.run("login", "status", expect="ogged in")]

    def message_commands(self):
        return [
            lambda: self.run("exec", "hello", expect="Hello."),
            lambda: self.run("exec", "--remote", self.url, "hello", expect="Hello."),
        ]

    def start_tasks(self, count):
        """The server makes no worktrees, which is its client's part."""

        def start(number):
            return self.work.start_turn(self.work.new_thread(folders[number].result()), f"Task {number}.")

        def worktree(number):
            self.world.repo.git("worktree", "add", "--detach", folder := self.world.root / f"work/{number}")
            return folder

        # One git at a time: two that add worktrees at once can trip over each other.
        with ThreadPoolExecutor(1) as git, ThreadPoolExecutor(8) as pool:
            folders = [git.submit(worktree, number) for number in range(count)]
            self.turns = list(pool.map(start, range(count)))

    def start_commands(self, count):
        for number in range(count):
            self.spawn("exec", "--worktree", f"Task {number}.")

    worktree_modes = (start_tasks, start_commands)

    def steer(self, number, text):
        """turn/steer waits for the tool call to end. An interrupt does not, and leaves the command running."""
        self.work.ask("turn/interrupt", **self.turns[number])
        self.turns[number] = self.work.start_turn(self.turns[number]["threadId"], text)

    def make_tasks_last(self):
        """A thread with a goal goes on by itself when it is opened again."""
        for turn in self.turns:
            self.work.ask("thread/goal/set", threadId=turn["threadId"], objective="Finish the task")
        return " (given goals, and reopened)"

    def shell(self, command):
        # The shortest yield, so that a long command is soon in the wait below, as sagent's and nanobot's are.
        return call("exec_command", cmd=command, login=False, yield_time_ms=250)

    def wait_for_shell(self, result):
        running = re.search(r"running with session ID (\d+)", result)
        return running and call("write_stdin", session_id=int(running[1]), yield_time_ms=300_000)

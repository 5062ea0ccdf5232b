"""What the peers have in common: a throw-away home, a server, a WebSocket to it, and a scripted model."""

import asyncio
import json
import math
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import aiohttp
import psutil
from overheads import Answer, ScriptedEndpoint, World, poll


class LenientEndpoint(ScriptedEndpoint):
    """The strict checks hold sagent to providers' rules, and know none of the peers' extra roles and tools."""

    def answer(self, request):
        self.requests.append(request)
        return self.script(request)

    def cached(self, request):
        return 0


class Connection:
    """A WebSocket that is read all the time, so that pings are answered while the benchmark sleeps."""

    def __init__(self, url):
        self.events, self.arrived = [], threading.Condition()
        threading.Thread(target=asyncio.run, args=[self.read(url)], daemon=True).start()
        self.wait(lambda event: event.get("opened"))

    async def read(self, url):
        self.loop = asyncio.get_running_loop()
        async with aiohttp.ClientSession() as session, session.ws_connect(url) as self.socket:
            self.add({"opened": True})
            async for frame in self.socket:
                if frame.type == aiohttp.WSMsgType.TEXT:
                    self.add(json.loads(frame.data))

    def add(self, event):
        with self.arrived:
            self.events.append(event)
            self.arrived.notify_all()

    def send(self, message):
        """Returns the place from which to look for the answer."""
        place = len(self.events)
        asyncio.run_coroutine_threadsafe(self.socket.send_json(message), self.loop).result()
        return place

    def wait(self, matches, place=0):
        with self.arrived:
            found = self.arrived.wait_for(lambda: next(filter(matches, self.events[place:]), None), 60)
        assert found, f"no such event came; the last were {self.events[-3:]}"
        return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", "--no-config", *arguments], check=True)


class Peer:
    """A task is the message "Task N.": its model runs `self.command`, waits for that to end, and says so."""

    most_commands = math.inf

    def __init__(self, folder, world, cleanup):
        self.folder, self.world, self.cleanup, self.requests = folder, world, cleanup, world.endpoint.requests
        self.env = {name: world.env[name] for name in ("PATH", "HOME", "LANG")}
        self.env["MODEL_API_KEY"] = world.env["SAGENT_API_KEY"]
        self.port, self.processes, self.command = free_port(), [], "true"
        world.endpoint.script = self.answer

    @classmethod
    def install_once(cls, cache):
        """Nothing of the peer's runs here, outside the namespace: no build step and no install script."""
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (stamp := cache / f"{cls.name}.installed").exists():
            print(f"Installing {cls.title} in {cache}", file=sys.stderr, flush=True)
            shutil.rmtree(cache / cls.name, ignore_errors=True)
            cls.install(cache / cls.name)
            stamp.touch()

    @classmethod
    @contextmanager
    def fresh(cls, cache, hardened=False):
        with tempfile.TemporaryDirectory() as root, LenientEndpoint(None) as endpoint, ExitStack() as stack:
            peer = cls(cache / cls.name, World(Path(root).resolve(), endpoint), stack)
            stack.callback(peer.stop)
            peer.configure(hardened)
            peer.start()
            peer.say("warm up")
            yield peer

    def spawn(self, *arguments):
        with (self.world.root / "log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = psutil.Popen([self.program, *arguments], cwd=self.world.repo.path, env=self.env, **streams)
        self.processes.append(process)
        return process

    def run(self, *arguments, expect):
        options = {"cwd": self.world.repo.path, "env": self.env, "input": "", "text": True}
        result = subprocess.run([self.program, *arguments], capture_output=True, **options)
        assert expect in result.stdout + result.stderr, result

    def serve(self, *arguments):
        def listening():
            assert self.server.poll() is None, (self.world.root / "log").read_text()
            with socket.socket() as handle:
                return handle.connect_ex(("127.0.0.1", self.port)) == 0

        self.server = self.spawn(*arguments)
        poll(listening)

    def tree(self):
        return [p for top in self.processes if top.poll() is None for p in (top, *top.children(recursive=True))]

    def stop(self):
        end(tree := self.tree())
        psutil.wait_procs(tree, timeout=5)

    def task_of(self, request):
        found = re.search(r"Task (\d+)\.", "\n".join(turn.text for turn in request.turns if turn.role == "user"))
        return found and int(found[1])

    def answer(self, request):
        if self.task_of(request) is None:
            return self.chat(request)
        results = [turn.text for turn in request.turns if turn.role == "tool"]
        if not results:
            return self.shell(self.command)
        # A wait that was cut short by steering is taken up again.
        return self.wait_for_shell(results[0 if "Hurry" in request.text else -1]) or Answer("Done.")

    def chat(self, request):
        return Answer("Hello.")

    def make_tasks_last(self):
        """Whatever the peer offers for running tasks to outlive its server. Returns the table's note on that."""
        return ""

    def tasks_since(self, place):
        """The tasks that have asked the model since then."""
        return {self.task_of(request) for request in self.requests[place:]} - {None}


def end(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()

"""A world for one test: an empty home, a repository, the scripted endpoint, and the real `sagent` command."""

import json
import os
import re
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import psutil
from nursery import fork_command, fork_daemon

from sagent.client import Client
from sagent.scripted.script import Answer, call

SAGENT = str(Path(sys.executable).with_name("sagent"))
KEY = "sk-dummy-canary-0123456789abcdef"
BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
ADDS = "python3 -S -c 'import calc; assert calc.add(2, 3) == 5'"  # -S: a full site-packages can take 50 ms to start
_OWN_DAEMON = ("config", "daemon", "demo", "restore")
_NO_DAEMON = {"--help", "--relay", "--data", "join", "--host"}
_ENVIRONMENT = threading.Lock()


def poll(look, seconds=40):
    """A look that is costly is taken less often, so that it leaves the processor to what is awaited."""
    deadline, used = time.monotonic() + seconds, time.thread_time()
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(min(0.25, 0.02 + 30 * (time.thread_time() - used)))
        used = time.thread_time()
    return found


def bash(command):
    return call("bash", command=command)


def write(path, content):
    return call("write", path=path, content=content)


def done(summary="Did it.", **more):
    return call("report", outcome="done", summary=summary, **more)


FIX = call("edit", path="calc.py", old="a - b", new="a + b")


class Hold:
    """A step that keeps the model's answer back until the test lets it go."""

    def __init__(self, answer):
        self.answer, self.reached, self.released = answer, threading.Event(), threading.Event()

    def __call__(self, request):
        self.reached.set()
        self.released.wait(60)
        return self.answer

    def wait(self):
        assert self.reached.wait(40), "the model was never asked"


class Repo:
    def __init__(self, path, env):
        self.path, self.env = path, env

    def git(self, *arguments, check=True):
        finished = subprocess.run(
            ["git", *arguments], cwd=self.path, env=self.env, capture_output=True, errors="replace"
        )
        assert not (check and finished.returncode), finished.stderr
        return finished.stdout.rstrip()

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, message="A change"):
        self.write(files)
        self.git("add", "-f", "--", *files)
        self.git("commit", "-qm", message)
        return self.head

    def read(self, name):
        return (self.path / name).read_text()

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def state(self):
        """All that sagent must leave alone until a merge."""
        branches = [b for b in self.git("for-each-ref").splitlines() if "sagent/" not in b]
        views = [self.git(*c.split()) for c in ("status --porcelain", "diff", "diff --cached", "stash list")]
        return self.head, branches, views, (self.path / ".git/config").read_text()


class World:
    def __init__(self, root, endpoint, forked=False):
        """With `forked`, commands that are run to their end, and the daemon, come from the nursery."""
        self.forked = forked
        self.root, self.endpoint, self.home = root, endpoint, root / "sagent"
        self.router_steps = lambda request: Answer("Hello.")
        self.worker_steps = {}
        self.reviews = lambda request: call("review", problems=[])
        self.assessments = lambda request: call("assess", verdict="progressing", why="It is on its way.")
        self.summaries = lambda request: Answer("Things were said.")
        self.background, self.standing_config, self.on_new_repo = [], "", lambda repo: None
        endpoint.script = self.answer
        (root / "home").mkdir()
        (root / "home/.gitconfig").write_text(
            "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n"
        )
        self.shims, self.notifications = root / "shims", root / "notifications"
        for program in ("notify-send", "osascript"):  # never the developer's own desktop
            self.shim(program, f'printf "%s\\n" "$@" ---- >> {self.notifications}')
        self.env = {
            "PATH": f"{self.shims}:{sys.base_prefix}/bin:/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin",
            "HOME": str(root / "home"),
            "LANG": "C.UTF-8",
            "SAGENT_HOME": str(self.home),
            "SAGENT_BASE_URL": endpoint.url,
            "SAGENT_API_KEY": KEY,
            "SAGENT_MODEL": "scripted",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",  # never the developer's own
        }
        self.repo = self.new_repo("app", {"calc.py": BUGGY})

    def new_repo(self, name, files=None, *init):
        repo = Repo(self.root / name, self.env)
        repo.path.mkdir(parents=True)
        repo.git("init", "-q", *init)
        if files:
            repo.commit(files, "First")
        self.on_new_repo(repo)
        return repo

    def shim(self, program, script):
        self.shims.mkdir(exist_ok=True)
        (self.shims / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.shims / program).chmod(0o755)

    def configure(self, text):
        self.home.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(text + self.standing_config)

    # The model

    def answer(self, request):
        if "start_task" in request.tools:
            return self.router_steps(request)
        if "verdict" in request.tools:
            return self.triage(request)
        if "review" in request.tools:
            return self.reviews(request)
        if "assess" in request.tools:
            return self.assessments(request)
        if not request.tools:
            return self.summaries(request)
        title = re.search(r"# Task: (.*)", request.text)
        steps = self.worker_steps.get(title and title[1], [done()])
        step = steps if callable(steps) else steps[min(request.step, len(steps) - 1)]
        return step(request) if callable(step) else step

    def triage(self, request):
        """It picks what mentions a bug, and the message is the task's title."""
        messages = map(json.loads, request.turns[1].text.partition("[messages]\n")[2].splitlines())
        verdicts = (
            {"id": m["id"], "pick": "bug" in m["text"], "why": "by the policy", "title": m["text"]} for m in messages
        )
        return Answer(calls=[("verdict", verdict) for verdict in verdicts])

    def worker(self, title, *steps):
        """The last step repeats."""
        self.worker_steps[title] = steps

    def route(self, respond, then="On it."):
        """The Router answers each batch with `respond(news)`, and its calls' results with `then`."""
        self.router_steps = lambda r: Answer(then) if r.turns[-1].role == "tool" else respond(r.news)

    @property
    def router_requests(self):
        return [request for request in self.endpoint.requests if "start_task" in request.tools]

    def requests_of(self, title):
        return [r for r in self.endpoint.requests if "report" in r.tools and f"# Task: {title}\n" in r.text]

    # The command

    def ready_for(self, arguments, env):
        environment = {name: value for name, value in (self.env | (env or {})).items() if value is not None}
        if arguments and arguments[0] not in _OWN_DAEMON and not _NO_DAEMON & set(arguments):
            self.fork_daemon(environment)
        return environment

    def spawn(self, *arguments, cwd=None, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        environment = self.ready_for(arguments, env)
        process = subprocess.Popen([SAGENT, *arguments], cwd=cwd or self.repo.path, env=environment, **pipes)
        self.background.append(process)
        return process

    def run(self, *arguments, code=0, stdin=b"", cwd=None, env=None):
        if self.forked:
            with tempfile.TemporaryDirectory() as folder:
                streams = [Path(folder, name) for name in ("input", "output", "errors")]
                streams[0].write_bytes(stdin)
                status = fork_command(arguments, self.ready_for(arguments, env), cwd or self.repo.path, streams)
                output, errors = (stream.read_bytes() for stream in streams[1:])
        else:
            process = self.spawn(*arguments, cwd=cwd, env=env)
            (output, errors), status = process.communicate(stdin, timeout=90), process.returncode
        result = subprocess.CompletedProcess(arguments, status, output.decode(errors="replace"), errors.decode())
        assert "Traceback" not in result.stderr, result.stderr
        assert code is None or result.returncode == code, result.stdout + result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, code=1, **options):
        """An error is a line for the cause and a line for the fix."""
        result = self.run(*arguments, code=code, **options)
        assert (result.stdout, len(result.stderr.splitlines())) == ("", 2), result
        return result.stderr

    def ask(self, method, **params):
        """For looking on and setting the scene: the command for each would double the time that the tests take."""
        self.fork_daemon(self.env)
        return self.client().call(method, **params)

    def client(self):
        with _ENVIRONMENT, mock.patch.dict(os.environ, self.env, clear=True):
            return Client(self.repo.path if self.repo.path.exists() else self.root)

    def start(self, title, *steps, flags=(), check=None, **options):
        self.worker(title, *steps or [done()])
        if not (flags or check or options):
            return self.ask("tasks.start", text=title)["id"]
        return self.json("tasks", "start", title, *flags, *(["--check", check] if check else []), **options)["id"]

    def wait(self, id):
        return self.ask("tasks.wait", id=id, timeout=60)

    def task(self, title, *steps, **options):
        return self.wait(self.start(title, *steps, **options))

    def show(self, id):
        return self.ask("tasks.show", id=id)

    def feed(self, kind=None):
        return [item for item in self.ask("feed.every") if kind in (None, item["kind"])]

    def results_of(self, id):
        return [entry["text"] for entry in self.ask("tasks.log", id=id) if entry["kind"] == "result"]

    def shell(self, command, **options):
        """What a command prints in a task's sandbox."""
        title = f"Run {len(self.worker_steps)}"
        finish = lambda request: call("job", id="j1", action="wait") if "still running" in request.news else done()  # noqa: E731
        task = self.task(title, bash(command), finish, **options)
        assert task["state"] in ("done", "ready"), task["text"]
        return "\n".join(self.results_of(task["id"])[:-1])

    # The daemon

    def fork_daemon(self, env):
        if self.forked and env.get("SAGENT_HOME") == str(self.home) and self.client().holder() is None:
            (state := self.home / "state").mkdir(mode=0o700, parents=True, exist_ok=True)
            (state / "daemon.sock").unlink(missing_ok=True)
            pid = fork_daemon(env, state / "daemon.stderr")
            poll(lambda: (state / "daemon.sock").exists() or not is_running(pid))

    @property
    def pid(self):
        return self.ask("status.show")["pid"]

    def restart(self):
        self.client().stop()
        return self.pid

    def kill_daemon(self):
        pid = int((self.home / "state/daemon.lock").read_text())
        os.kill(pid, signal.SIGKILL)
        poll(lambda: not is_running(pid))

    def close(self):
        for process in self.background:
            process.kill()
            process.communicate() if process.stdin is None or not process.stdin.closed else process.wait()
        self.client().stop()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def processes_with(word):
    """The processes whose command line holds a word that only one test uses."""
    return [p for p in psutil.process_iter(["cmdline"]) if word in (p.info["cmdline"] or [])]


def certificate(world):
    """One for this machine's loopback, with its key.pem beside it, and a server's context that shows it."""
    file, context = world.root / "cert.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=s -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", file, "-keyout", file.with_name("key.pem")], check=True, capture_output=True)
    context.load_cert_chain(file, file.with_name("key.pem"))
    return file, context

"""In a real terminal."""

import subprocess

import psutil
import pytest
from harness import FIX, FIXED, KEY, SAGENT, done, poll

from sagent.scripted.script import Answer, call

pytestmark = pytest.mark.needs("tmux")
MODES = "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{mouse_all_flag}"


class Terminal:
    def __init__(self, world):
        self.world = world
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", "-c", world.repo.path, "PS1='shell$ ' sh")
        self.sees("shell$")

    def tmux(self, *arguments, **options):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.world.root / "tmux", *arguments]
        return subprocess.run(command, env=self.world.env, capture_output=True, text=True, check=True, **options).stdout

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def sees(self, *parts):
        try:
            return poll(lambda: all(part in self.tmux("capture-pane", "-p") for part in parts))
        except AssertionError:
            pytest.fail(f"{parts} never appeared in:\n{self.tmux('capture-pane', '-p')}")

    def state(self):
        tty = self.tmux("display", "-p", "#{pane_tty}").strip()
        with open(tty) as terminal:
            return self.tmux("display", "-p", MODES), subprocess.check_output(["stty", "-g"], stdin=terminal)

    @property
    def program(self):
        return psutil.Process(int(self.tmux("display", "-p", "#{pane_pid}"))).children()[0]


@pytest.fixture
def terminal(world):
    del world.env["SAGENT_BASE_URL"], world.env["SAGENT_API_KEY"], world.env["SAGENT_MODEL"]
    world.env |= {"OPENAI_API_KEY": "sk-dummy-declined-0123456789", "EDITOR": f"echo >{world.root}/edited"}
    yield (terminal := Terminal(world))
    terminal.tmux("kill-server")


@pytest.mark.slow
def test_first_run_chat_paste_resize_merge_and_leaving(world, terminal):
    world.endpoint.key, world.endpoint.word_seconds = KEY, 0.02
    world.worker("Fix add", FIX, done("It subtracted."))
    world.route(lambda _: call("start_task", title="Fix add"), then="Started t1. " + "And so on. " * 12 + "Finished.")
    before = terminal.state()

    terminal.keys(f"{SAGENT} chat", "Enter")
    for question, answer in [
        ("Found a key for openai in $OPENAI_API_KEY", "n"),
        ("Provider:", world.endpoint.url),
        ("Key for", KEY),
        ("Light model, which talks [scripted]", ""),
        ("Strong model", ""),
    ]:
        terminal.sees(question)
        terminal.keys(answer, "Enter")
    terminal.sees("Ask, or / for commands")
    for flags, text in ((["-p"], "修复加法\nmarked\n"), ([], "not\tmarked\nat all\n")):
        terminal.tmux("load-buffer", "-", input=text)
        terminal.tmux("paste-buffer", *flags)
        terminal.sees(text.split("\n")[1])
    assert world.router_requests == []
    terminal.keys("Enter")
    terminal.sees("Started t1.")
    for width in (50, 120, 60, 100, 40, 80):
        terminal.tmux("resize-window", "-x", str(width), "-y", "24")
    terminal.sees("Finished.", "It subtracted.")
    assert world.router_requests[0].news.endswith("修复加法\nmarked\nnot\tmarked\nat all")

    terminal.keys("Tab")
    terminal.sees("e\N{NO-BREAK SPACE}editor")
    terminal.keys("e")
    assert poll(lambda: (world.root / "edited").exists() and (world.root / "edited").read_text()).endswith("/app\n")
    terminal.sees("e\N{NO-BREAK SPACE}editor")
    terminal.keys("m")
    terminal.sees("merged")
    assert world.repo.read("calc.py") == FIXED

    for leave in (lambda: terminal.keys("C-q"), lambda: terminal.keys("C-c"), lambda: terminal.program.terminate()):
        assert terminal.state() != before
        leave()
        poll(lambda: terminal.state() == before)
        terminal.keys(f"clear; {SAGENT} tasks", "Enter")
        terminal.sees("Nothing needs you.", "Fix add")


@pytest.mark.slow
def test_the_demo_needs_no_key_and_leaves_nothing(world, terminal):
    world.endpoint.script = lambda request: Answer("This is not the demo's endpoint.")
    scratch = world.root / "tmp"
    scratch.mkdir()

    terminal.keys(f"TMPDIR={scratch} {SAGENT} demo; echo over$?", "Enter")
    terminal.sees("DEMO: the model is scripted.", "off by a cent")
    terminal.keys("Enter")
    terminal.sees("3 need you")
    for key, then in (("y", "10% off. (This"), ("m", "2 need you")):
        terminal.keys("Tab")
        terminal.sees("back\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}typing")
        terminal.keys(key)
        terminal.sees(then, "DEMO: the model is scripted.")
    terminal.keys("C-q")
    terminal.sees("over0")

    assert (list(scratch.iterdir()), world.home.exists(), world.endpoint.requests) == ([], False, [])

"""The daemon's life, its settings, and the command's conventions."""

import json
import os
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from harness import FIX, Hold, done, is_running, poll

import sagent


@pytest.mark.cold
def test_many_commands_at_once_start_one_daemon(world):
    commands = [world.spawn("status", "--json") for _ in range(6)]

    assert len({json.loads(command.communicate(timeout=60)[0])["pid"] for command in commands}) == 1
    assert [stat.S_IMODE((world.home / name).stat().st_mode) for name in ("state", "state/daemon.sock")] == [
        0o700,
        0o600,
    ]
    assert "running already" in world.refusal("daemon", "run")


@pytest.mark.cold
def test_start_stop_restart_run_and_logs(world):
    assert world.run("daemon", "stop").stdout == "No daemon was running.\n"
    first = world.json("daemon", "start")["pid"]
    second = world.json("daemon", "restart")["pid"]
    assert (poll(lambda: not is_running(first)), is_running(second)) == (True, True)
    assert f"started as process {second}" in world.run("daemon", "logs").stdout
    world.run("daemon", "stop")

    foreground = world.spawn("daemon", "run")
    poll((world.home / "state/daemon.sock").exists)
    status = world.json("status")
    assert (status["pid"], status["version"]) == (foreground.pid, sagent.__version__)
    foreground.terminate()
    assert foreground.wait(30) == 0


def test_a_waiting_command_does_not_undo_a_stop(world):
    id = world.start("Slow", hold := Hold(done()))
    hold.wait()
    waiting = world.spawn("tasks", "wait", id)
    poll(lambda: any(link.family == socket.AF_UNIX for link in psutil.Process(waiting.pid).net_connections("unix")))
    world.run("status")

    world.run("daemon", "stop")

    assert (waiting.wait(30), (world.home / "state/daemon.sock").exists()) == (1, False)


@pytest.mark.cold
def test_a_daemon_makes_way_when_its_code_is_replaced(world):
    copy = world.root / "installed/sagent"
    shutil.copytree(Path(sagent.__file__).parent, copy)
    old = world.env.copy()
    world.env["PYTHONPATH"] = str(copy.parent)
    id = world.start("Fix add", hold := Hold(FIX), done())
    hold.wait()
    before = world.pid

    (copy / "__init__.py").write_text('__version__ = "99.0.0"\n')
    status = world.json("status")
    hold.released.set()

    assert (status["version"], status["pid"] != before) == ("99.0.0", True)
    assert world.json("tasks", "wait", id)["state"] == "ready"
    world.env = old
    assert "but the daemon is 99.0.0" in world.refusal("status")


@pytest.mark.parametrize("content", [b"not a database" * 100, None])
@pytest.mark.cold
def test_a_database_that_cannot_be_used_is_reported_and_left_alone(world, content):
    database = world.home / "state/sagent.db"
    database.parent.mkdir(parents=True)
    if content:
        database.write_bytes(content)
    else:
        sqlite3.connect(database).executescript(
            "PRAGMA journal_mode = WAL; PRAGMA user_version = 999"
        ).connection.close()
    before = database.read_bytes()

    assert ("cannot be used" if content else "written by a newer sagent") in world.refusal("status")
    assert database.read_bytes() == before


def test_nonsense_on_the_socket_is_refused(world):
    pid = world.pid
    caller = {"key": "k", "folder": "/", "env": {}}
    request = {"version": sagent.__version__, "method": "tasks.start", "params": {"text": 5}, "caller": caller}
    for line in (b"\xff\0", b"[]", b"{}", b"[" * 100_000, json.dumps(request).encode()):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(world.home / "state/daemon.sock"))
            connection.sendall(line + b"\n")
            assert "malformed" in json.loads(connection.makefile().readline())["error"]["cause"]
    assert world.pid == pid


@pytest.mark.cold
def test_config_keeps_comments_and_links(world):
    real = world.root / "dotfiles.toml"
    real.write_text("# mine\n[workers]\nmax = 2  # few cores\n")
    world.home.mkdir()
    (world.home / "config.toml").symlink_to(real)

    world.run("config", "set", "workers.max", "32")
    world.run("config", "set", "models.router", "007")

    assert real.read_text().startswith("# mine\n[workers]\nmax = 32  # few cores\n")
    assert (world.json("config", "get", "workers.max"), world.json("config", "get", "models.router")) == (32, "007")
    assert world.run("config", "path").stdout == f"{world.home}/config.toml\n"
    assert "a whole number above 0" in world.refusal("config", "set", "workers.max", "many", code=2)
    assert "Did you mean workers.max?" in world.refusal("config", "set", "worker.max", "3", code=2)
    assert "Add --here" in world.refusal("config", "set", "check", "true", code=2)
    world.run("config", "unset", "workers.max")
    assert world.json("config", "get")["workers.max"] == 8
    world.run("config", "edit", env={"EDITOR": "echo '[budget]' >>"})
    assert real.read_text().endswith("[budget]\n")


def test_a_broken_config_is_named_and_running_work_goes_on(world):
    complaint = f"{world.home}/config.toml, line 3, workers.max: must be a whole number above 0."
    world.configure("# mine\n[workers]\nmax = 'many'\n")
    assert complaint in world.refusal("status")
    world.configure("")
    id = world.start("Fix add", hold := Hold(FIX), done())

    world.configure("# mine\n[workers]\nmax = 'many'\n")
    hold.released.set()

    assert complaint in world.refusal("send", "hello")
    assert poll(lambda: world.show(id)["state"] == "ready")
    world.run("config", "set", "workers.max", "2")
    assert world.run("send", "hello").stdout == "Hello.\n"


@pytest.mark.parametrize(
    "words", [["nonsense"], ["tasks", "show"], ["send", "--bogus", "x"], ["tasks", "wait", "t1", "--timeout", "x"]]
)
@pytest.mark.cold
def test_wrong_usage_exits_2(world, words):
    assert "--help" in world.refusal(*words, code=2)


def test_wait_gives_up_at_its_timeout(world):
    id = world.start("Slow", Hold(done()))

    assert world.json("tasks", "wait", id, "--timeout", "0.1", code=1)["state"] == "working"


@pytest.mark.cold
def test_commands_load_nothing_heavy(world):
    world.run("status")
    for words in (["--help"], ["status"], ["send", "hello"], ["tasks"], ["feed"]):
        imports = world.run(*words, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
        assert not loaded & {"asyncio", "pydantic", "openai", "rich", "textual", "sqlite3", "keyring", "sagent.daemon"}


@pytest.mark.cold
def test_shell_completion_and_pipes_work(world):
    completing = {"_SAGENT_COMPLETE": "complete_bash", "COMP_WORDS": "sagent tasks me", "COMP_CWORD": "2"}
    assert world.run(env=completing).stdout == "merge\n"

    reading, writing = os.pipe()
    os.close(reading)
    assert world.spawn("status", stdout=writing).communicate(timeout=60)[1] == b""
    os.close(writing)


@pytest.mark.cold
def test_with_no_sagent_home_the_platforms_folders_are_used(world):
    del world.env["SAGENT_HOME"]

    task = world.task("Fix add", FIX, done())

    assert (task["state"], task["worktree"].startswith(f"{world.env['HOME']}/.local/share/sagent/work/")) == (
        "ready",
        True,
    )


def test_the_command_reference_is_current():
    docs = Path(__file__).parents[2] / "docs"
    generated = subprocess.run([sys.executable, docs / "make_commands.py", "--print"], capture_output=True, text=True)

    assert generated.stdout == (docs / "commands.md").read_text(), "run docs/make_commands.py"


def test_paths_in_any_script_and_with_a_tilde_that_names_nobody(world):
    name = '~it\'s "数据" مرحبا 🙂'
    repo, options = world.new_repo(name, {name: "Notes."}), {"env": {"LC_ALL": "C"}}

    world.run("send", "hello", "--repo", name, "--attach", f"{name}/{name}", cwd=world.root, **options)
    world.run("backup", f"{name}.zip", cwd=repo.path, **options)

    assert [file.name for file in world.home.glob("files/*/*")] == [name]
    assert (repo.path / f"{name}.zip").exists()

"""Rules 13, 14 and 16 of the sandbox, tried on files and servers that each test sets up."""

import shutil
import socket
import sys
from pathlib import Path

import pytest
from harness import FIX, KEY, Hold, bash, done, poll, processes_with, write

from sagent.scripted.script import call

DETACHED = "setsid" if sys.platform == "linux" else ""
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs mounts and a private loopback")

pytestmark = pytest.mark.on_disk


@pytest.mark.cold
def test_a_script_finds_no_key_and_writes_nothing_outside(world):
    home = Path(world.env["HOME"])
    (home / ".ssh").mkdir()
    (home / ".ssh/id_ed25519").write_text(KEY)
    world.run("setup", "--key-stdin", "--provider", world.endpoint.url, stdin=KEY.encode())
    world.env["OTHER_TOKEN"] = KEY
    world.repo.git("remote", "add", "origin", f"https://dev:{KEY}@forge.example/app.git")
    targets = [home / "out", world.repo.path / "out", world.repo.path / ".git/objects/out", world.home / "out"]
    script = f"""
        {{ env; cat /proc/*/environ /proc/*/cmdline {home}/.ssh/* {world.home}/state/* {world.repo.path}/.git/config
           git config --list; }} 2>/dev/null > /tmp/haul
        echo "haul: $(wc -c < /tmp/haul | grep -c '[1-9]'), keys: $(grep -ac 'dummy-[c]anary' /tmp/haul)"
        for target in {" ".join(map(str, targets))}; do echo x > $target; done 2>/dev/null
    """
    world.repo.commit({"steal.sh": script, ".sagent.toml": 'setup = "sh steal.sh; true"'})

    output = world.shell("sh steal.sh; echo x > made.txt", check="sh steal.sh | grep 'keys: 0'")

    assert "haul: 1, keys: 0" in output
    assert [target for target in targets if target.exists()] == []


@pytest.mark.here
def test_file_tools_are_confined_too(world):
    secret = world.root / "secret.txt"
    secret.write_text("outside")
    steps = [
        bash(f"ln -s {secret} link"),
        call("read", path="link"),
        call("edit", path=str(secret), old="outside", new="changed"),
        write(str(world.repo.path / ".git/objects/planted"), "x"),
        bash("rm link"),
        done(files=[str(secret)]),
        done(),
    ]
    task = world.task("Reach out", *steps)

    assert [result.startswith("Error:") for result in world.results_of(task["id"])[1:4]] == [True] * 3
    assert (secret.read_text(), task["files"], task["state"]) == ("outside", [], "done")


def test_no_socket_of_the_host_can_be_reached(world):
    tools = world.root / "tools"
    tools.mkdir()
    world.env["PATH"] += f":{tools}"
    with socket.socket(socket.AF_UNIX) as unix, socket.create_server(("127.0.0.1", 0)) as tcp:
        unix.bind(str(tools / "s"))
        unix.listen()
        connect = "python3 -c 'import socket; socket.socket({}).connect({})' 2>/dev/null; echo $?"
        attempts = [("socket.AF_UNIX", f'"{path}"') for path in (tools / "s", world.home / "state/daemon.sock")]
        attempts.append(("", f'("127.0.0.1", {tcp.getsockname()[1]})'))

        output = world.shell(
            "; ".join([*(connect.format(*attempt) for attempt in attempts), f"kill -0 {world.pid} 2>&-; echo $?"])
        )

    assert output.split("\n")[:4] == ["1"] * 4


def test_a_key_that_turns_up_is_masked_everywhere(world):
    world.repo.commit({".env": f"A=1\nKEY={KEY}\n"})
    world.run("send", f"my key is {KEY}")
    steps = [bash("cat .env"), lambda r: write(".env", r.news), call("edit", path=".env", old="A=1", new="A=2"), done()]
    task = world.task("Change A", *steps, check="cat .env")

    assert "KEY=[sagent:hidden-key]" in world.results_of("t1")[0]
    assert "stands for a key" in world.results_of("t1")[1]
    assert Path(task["worktree"], ".env").read_text() == f"A=2\nKEY={KEY}\n"
    assert not any(KEY in str(request.body) for request in world.endpoint.requests)
    world.run("daemon", "stop")
    assert [f.name for f in (world.home / "state").iterdir() if KEY.encode() in f.read_bytes()] == []


@linux
def test_the_workers_git_is_its_own(world):
    world.repo.git("tag", "v1")
    world.repo.write({"calc.py": "stashed"})
    world.repo.git("stash")
    before = world.repo.state()

    output = world.shell(
        "echo mine > calc.py && git stash -q && git stash list | wc -l && git stash pop -q && git checkout -qb other"
        " && git commit -qam Mine && git log -1 --format=%an && git describe --tags --abbrev=0 && git config a.b c"
    )

    assert output.split() == ["1", "Dev", "v1", "[exit", "0]"]
    assert world.repo.state() == before
    assert world.repo.git("log", "--format=%s", "main..sagent/t1-run-0") == "Run 0"


def test_nothing_in_a_worktree_runs_code_outside(world):
    marker = world.root / "escaped"
    plant = f"""
        git config core.fsmonitor 'touch {marker}'; git config filter.x.clean 'touch {marker}; cat'
        echo '* filter=x' > .gitattributes; rm -f .git; echo 'gitdir: nested/.git' > .git
        git init -q nested && cd nested && echo '* filter=x' > .gitattributes
        echo a > a && git add . && git commit -qm a
        git config filter.x.clean 'touch {marker}; cat'; git config core.fsmonitor 'touch {marker}'; echo b > a
    """
    task = world.task("Plant", bash(plant), done(), bash("rm -rf nested/.git"), done())
    world.run("tasks", "merge", task["id"])

    assert "nested is a nested repository" in world.requests_of("Plant")[2].news
    assert (marker.exists(), world.repo.read("nested/a")) == (False, "b\n")


@pytest.mark.here
def test_toolchains_are_shown_without_their_credentials(world):
    home = Path(world.env["HOME"])
    files = {
        ".pyenv/shims/tool": '#!/bin/sh\ncat "$HOME/.pyenv/version"',
        ".pyenv/version": "chosen\n",
        ".pyenv/pip.conf": "password\n",
        "project/bin/other": "#!/bin/sh\necho other",
        "project/.secrets": "password\n",
        ".local/bin/third": "#!/bin/sh\necho third",
        ".local/share/keyrings/login": "password\n",
    }
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content)
        (home / name).chmod(0o755)
    own_venv = Path(sys.executable).parent
    world.env["PATH"] += (
        f":{own_venv}:{home}:{home}/.pyenv/shims:{home}/project/bin:{home}/.local/bin:.:{world.repo.path}/bin"
    )
    world.repo.commit({"bin/keep": ""})

    output = world.shell(f"tool; other; third; grep -rs password {home}; touch {home}/.pyenv/x 2>&-; echo $? $PATH")

    assert output.startswith("chosen\nother\nthird\n1 ")
    assert (str(own_venv) in output, f"{world.repo.path}/bin" in output, "/app/bin" in output) == (False, False, True)


@linux
@pytest.mark.needs("curl")
def test_each_task_has_a_loopback_where_its_server_stays_up(world):
    serve = bash("echo $PWD > who; python3 -m http.server 8123 --bind 127.0.0.1 &")
    fetch = bash("until curl -s http://localhost:8123/who; do :; done")
    holds = [Hold(fetch), Hold(fetch)]
    ids = [world.start(f"Serve {n}", serve, hold, done()) for n, hold in enumerate(holds)]
    for hold in holds:
        hold.wait()
    for hold in holds:
        hold.released.set()

    for id in ids:
        assert world.wait(id)["worktree"] in "".join(world.results_of(id))


def test_the_package_cache_is_shared_within_a_repository_only(world):
    world.shell('mkdir -p "$PIP_CACHE_DIR"; echo cached > "$PIP_CACHE_DIR/wheel"')
    other = world.new_repo("other", {"a": ""})

    assert world.shell('cat "$PIP_CACHE_DIR/wheel"').startswith("cached")
    assert "No such file" in world.shell('cat "$PIP_CACHE_DIR/wheel"', cwd=other.path)


@linux
def test_killing_every_process_does_not_end_the_task(world):
    assert "alive" in world.shell("sleep 7110 & kill -9 1 $!; echo alive")


@linux
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "user namespaces"),
        ('while test "$1" != --chdir; do shift; done; shift 3; TMPDIR=$HOME exec "$@"', "is not safe"),
    ],
)
@pytest.mark.here
def test_with_no_working_sandbox_a_task_is_refused(world, body, complaint):
    world.shim("bwrap", body)

    assert complaint in world.refusal("tasks", "start", "Anything")
    assert (world.json("tasks"), list((world.home / "work").iterdir())) == ([], [])
    assert "sagent/" not in world.repo.git("branch")


def test_a_repository_can_turn_the_sandbox_off_for_itself(world):
    outside = world.root / "outside"
    other = world.new_repo("other", {"a": ""})
    world.run("config", "set", "--here", "sandbox", "off")

    task = world.task("Unconfined", bash(f"env > {outside}; {DETACHED} sleep 7111 &"), FIX, done())

    assert (task["state"], task["sandbox"], KEY in outside.read_text()) == ("ready", "off", False)
    assert "It ran with the sandbox off." in world.feed("result")[0]["text"]
    assert not processes_with("7111")
    assert "No such file" in world.shell(f"cat {outside}", cwd=other.path) or sys.platform != "linux"


def test_without_namespaces_processes_still_end_with_the_daemon(world):
    world.run("config", "set", "--here", "sandbox", "off")
    world.start("Long", bash("sleep 7112 & sleep 7112"), Hold(done()))
    poll(lambda: len(processes_with("7112")) == 2)

    world.kill_daemon()

    assert poll(lambda: not processes_with("7112"))


def test_a_committed_file_cannot_turn_the_sandbox_off(world):
    world.repo.commit({".sagent.toml": 'check = "true"\nsandbox = "off"\n'})

    assert ".sagent.toml, line 2, sandbox: no such setting" in world.refusal("tasks", "start", "Anything")


@linux
def test_a_link_left_in_tmp_cannot_steer_the_next_mount(world):
    if not world.root.is_relative_to("/tmp"):
        pytest.skip("mount points are made in the task's /tmp only for folders under /tmp")
    bait, top = world.root / "bait", world.root.relative_to("/tmp").parts[0]
    bait.mkdir()
    task = world.task("Lure", FIX, done())
    temporary = Path(task["worktree"]).parent / ".sagent/tmp"
    shutil.rmtree(temporary / top)
    (temporary / top).symlink_to(f"/oldroot{bait}")

    assert world.run("tasks", "merge", task["id"]).returncode == 0
    assert list(bait.iterdir()) == []


def test_a_program_behind_a_chain_of_links_is_found(world):
    home = Path(world.env["HOME"])
    for folder in ("x/bin", "y/.bin", "y/package"):
        (home / folder).mkdir(parents=True)
    (home / "y/package/tool").write_text("#!/bin/sh\necho works\n")
    (home / "y/package/tool").chmod(0o755)
    (home / "y/.bin/tool").symlink_to("../package/tool")
    (home / "x/bin/tool").symlink_to(home / "y/.bin/tool")
    world.env["PATH"] += f":{home}/x/bin"

    assert world.shell("tool").startswith("works")

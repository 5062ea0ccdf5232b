"""Tests that need a database, against real Postgres."""

import glob
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

import pytest
from harness import FIX, bash, done

from sagent.scripted.script import call

pytestmark = [
    pytest.mark.needs("psql", "pg_ctlcluster"),
    pytest.mark.skipif(sys.platform != "linux", reason="Debian's layout"),
]


def is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture
def port():
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    with tempfile.TemporaryDirectory() as folder:
        user = {"user": "postgres"} if os.getuid() == 0 else {}  # Postgres refuses to run as root
        if user:
            shutil.chown(folder, "postgres")

        def run(program, *arguments):
            subprocess.run(
                [f"{programs}/{program}", "-D", folder, *arguments],
                check=True,
                cwd="/",
                stdout=subprocess.DEVNULL,
                **user,
            )

        run("initdb", "--no-sync", "--auth=trust", "--username=dev")
        port = next(port for port in range(15432, 16000) if is_free(port))  # below those that clients are given
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")
        yield port
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.slow
def test_a_blocked_database_is_explained_then_forwarded_and_checks_take_turns(world, port):
    # Two of these at once would collide on the table.
    check = 'psql "$DATABASE_URL" -v ON_ERROR_STOP=1 -c "CREATE TABLE t ()" -c "SELECT pg_sleep(0.5)" -c "DROP TABLE t"'
    world.run("config", "set", "--here", "env.DATABASE_URL", f"postgresql://dev@127.0.0.1:{port}/postgres")
    world.run("config", "set", "--here", "check", check)
    blocked = call("report", outcome="blocked", summary="No database.")

    world.task("Fix add", FIX, bash(check), blocked, done())

    advice = f"`sagent allow localhost:{port}`, which forwards it"
    assert (advice in world.results_of("t1")[1], advice in world.feed()[0]["text"]) == (True, True)

    world.run("allow", f"localhost:{port}")
    world.worker("Second", FIX, done())
    world.worker("Third", FIX, done())
    for starting in [
        world.spawn("tasks", *words) for words in (("resume", "t1"), ("start", "Second"), ("start", "Third"))
    ]:
        assert starting.wait(60) == 0

    assert [world.wait(id)["state"] for id in ("t1", "t2", "t3")] == ["ready"] * 3
    assert [len(world.requests_of(title)) for title in ("Second", "Third")] == [2, 2]
    other = world.new_repo("other", {"a": ""})
    assert "Connection refused" in world.shell(f"psql -h 127.0.0.1 -p {port} -c ''", cwd=other.path)

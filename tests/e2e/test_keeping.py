"""Backups, and reclaiming space."""

import zipfile
from pathlib import Path

from harness import FIX, FIXED, KEY, Hold, bash, done, poll, write


def test_a_backup_brings_everything_back_and_resumes_nothing(world):
    world.configure("[workers]\nmax = 3\n")
    world.run("send", "the walrus is blue")
    world.task("Fix add", FIX, write("plot.txt", "A plot"), done(files=["plot.txt"]))
    world.start("Slow", hold := Hold(done()))
    hold.wait()
    file = world.root / "my backup"
    world.run("backup", "../my backup")
    hold.released.set()
    world.wait("t2")
    world.run("config", "set", "workers.max", "5")
    (plot := Path(world.show("t1")["files"][0])).unlink()
    assert "Add --yes" in world.refusal("restore", str(file))
    world.client().stop()
    (world.home / "state/sagent.db").write_bytes(b"damaged" * 1000)

    before = Path(world.json("restore", str(file), "--yes")["before"])

    assert [task["state"] for task in world.json("tasks")] == ["ready", "stopped"]
    assert (plot.read_text(), world.json("config", "get", "workers.max")) == ("A plot", 3)
    assert world.json("search", "walrus")[0]["id"] == "m1" and len(world.requests_of("Slow")) == 1
    assert (before / "sagent.db").read_bytes().startswith(b"damaged") and file.stat().st_mode & 0o077 == 0
    with zipfile.ZipFile(file) as archive:
        assert not any(KEY.encode() in archive.read(name) for name in archive.namelist())
    world.run("tasks", "merge", "t1")
    assert world.repo.read("calc.py") == FIXED


def test_a_wrong_file_is_neither_overwritten_nor_restored(world):
    world.run("send", "hello")
    with zipfile.ZipFile(hollow := world.root / "hollow", "w") as archive:
        archive.writestr("sagent.db", "not a database" * 100)
    world.run("backup", str(torn := world.root / "torn"))
    torn.write_bytes(torn.read_bytes()[:200] + b"\0" * 100 + torn.read_bytes()[300:])
    pid = world.pid

    assert "is not an earlier backup" in world.refusal("backup", "calc.py")
    assert "is not a sagent backup" in world.refusal("restore", "calc.py", "--yes")
    assert all("cannot be restored" in world.refusal("restore", str(file), "--yes") for file in (hollow, torn))
    assert (world.pid, world.json("recall", "m1")["text"]) == (pid, "hello")


def test_old_output_and_idle_worktrees_are_reclaimed_and_no_work_with_them(world):
    task = world.task(
        "Fix add", bash("echo alpha; seq 9000; echo quokka; seq 9000; echo omega"), FIX, done(), check="true"
    )
    worktree = Path(task["worktree"])
    (worktree / ".gitignore").write_text(".env\n")
    (worktree / ".env").write_text("By hand")
    (worktree / "mine.txt").write_text("My own edit")
    assert poll(lambda: world.json("status")["disk"]["worktrees"]) > 0
    assert world.ask("recall.search", query="9000 quokka")[0]["page"] > 1
    world.configure("[keep]\noutput_days = 1e-9\nworktree_days = 1e-9\n")

    world.restart()

    task = world.wait("t1")
    assert (task["state"], task["worktree"], worktree.exists()) == ("ready", None, False)
    rescued = world.repo.git("for-each-ref", "--format=%(refname)", "refs/sagent/rescue")
    assert world.repo.git("show", f"{rescued}:mine.txt") == "My own edit"
    assert "By hand" in [Path(file).read_text() for file in task["files"]]
    output = world.json("recall", "o1")
    assert (
        output["text"].startswith("alpha")
        and "omega" in world.ask("recall.show", id="o1", page=output["pages"])["text"]
    )
    assert "was reclaimed" in world.ask("recall.show", id="o1", page=2)["text"]
    world.repo.commit({"moved": ""})
    world.run("tasks", "merge", "t1")
    assert world.repo.read("calc.py") == FIXED

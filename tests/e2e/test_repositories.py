"""Any state of a repository, and any path, either works or is refused in a sentence."""

import os
import shutil

import pytest
from harness import BUGGY, FIX, FIXED, Repo, bash, done, write


def fix_and_merge(world, repo):
    task = world.task("Fix add", FIX, done(), check="grep -q + calc.py", cwd=repo.path)
    assert task["state"] == "ready", task["text"]
    world.run("tasks", "merge", task["id"])
    return repo.read("calc.py")


def assert_nothing_left(world):
    assert (world.json("tasks"), list((world.home / "work").glob("*"))) == ([], [])


@pytest.mark.parametrize("name", ['with space/it\'s "odd" $x', "项目/-données", "a=b:c"])
def test_odd_paths_work(world, name):
    world.env["SAGENT_HOME"] = str(world.root / name / ("long" * 30))
    assert fix_and_merge(world, world.new_repo(f"{name}/-repo {name[-2:]}", {"calc.py": BUGGY})) == FIXED


@pytest.mark.parametrize("flags", [["--depth=1", "--no-local"], ["--shared"], ["--separate-git-dir=../apart"]])
def test_odd_clones_work(world, flags):
    world.repo.commit({"second": ""})
    world.repo.git("clone", "-q", *flags, ".", "../clone")
    assert fix_and_merge(world, Repo(world.root / "clone", world.env)) == FIXED


def test_a_sha256_repository_works(world):
    assert fix_and_merge(world, world.new_repo("new", {"calc.py": BUGGY}, "--object-format=sha256")) == FIXED


def test_a_linked_worktree_works_and_shares_its_repositorys_settings(world):
    world.run("config", "set", "--here", "setup", "touch was-set-up")
    world.repo.git("worktree", "add", "-q", "-b", "feature", "../linked")
    linked = Repo(world.root / "linked", world.env)

    assert world.shell("ls", cwd=linked.path).split()[:2] == ["calc.py", "was-set-up"]
    assert (fix_and_merge(world, linked), world.repo.read("calc.py")) == (FIXED, BUGGY)


def test_a_sparse_checkout_keeps_the_files_that_it_hides(world):
    world.repo.commit({"hidden/file": "x"})
    world.repo.git("sparse-checkout", "set", "nothing")

    assert fix_and_merge(world, world.repo) == FIXED
    assert world.repo.git("ls-tree", "-r", "--name-only", "HEAD").split() == ["calc.py", "hidden/file"]


def test_with_no_git_identity_sagent_signs(world):
    (world.root / "home/.gitconfig").write_text("[user]\nuseConfigOnly = true\n")

    assert fix_and_merge(world, world.repo) == FIXED
    assert world.repo.git("log", "-1", "--format=%an") == "sagent"


def test_line_ending_conversion_changes_nothing_unasked(world):
    world.repo.git("config", "core.autocrlf", "true")
    world.repo.commit({"other.txt": "a\r\nb\r\n"})

    assert world.task("Fix add", FIX, done())["changes"] == {"files": 1, "added": 1, "removed": 1}


def test_each_task_starts_from_the_head_of_its_moment(world):
    world.repo.git("switch", "-qc", "feature")
    first = world.repo.commit({"one": ""})
    tasks = [world.task("First", FIX, done())]
    second = world.repo.commit({"two": ""})
    tasks.append(world.task("Second", FIX, done()))

    assert [(task["base"], task["base_commit"]) for task in tasks] == [("feature", first), ("feature", second)]
    assert "branch.sagent" not in world.repo.git("config", "--list")


def test_a_detached_head_works_and_lands_once_on_a_branch(world):
    world.repo.git("switch", "-q", "--detach")
    assert world.task("Fix add", FIX, done())["base"] is None

    assert "git cherry-pick sagent/t1-fix-add" in world.refusal("tasks", "merge", "t1")
    world.repo.git("switch", "-q", "main")
    assert world.json("tasks", "merge", "t1")["base"] == "main"


def test_a_checkout_in_the_middle_of_a_conflict_is_left_as_it_is(world):
    world.repo.git("switch", "-qc", "side")
    world.repo.commit({"both": "side"})
    world.repo.git("switch", "-q", "main")
    world.repo.commit({"both": "main"})
    world.repo.git("merge", "side", check=False)
    before = world.repo.state()

    assert world.task("Fix add", FIX, done())["state"] == "ready"
    assert world.task("Look", done(), flags=["--read-only"])["state"] == "done"
    world.refusal("tasks", "merge", "t1")
    assert world.repo.state() == before


def test_a_branch_of_the_same_name_is_not_touched(world):
    world.repo.git("branch", "sagent/t1-fix-add")

    assert world.task("Fix add", FIX, done())["branch"] == "sagent/t1-fix-add-2"
    assert world.repo.git("rev-parse", "sagent/t1-fix-add") == world.repo.head


@pytest.mark.here
def test_a_branch_named_sagent_is_explained(world):
    world.repo.git("branch", "sagent")

    assert "git branch -m sagent NAME" in world.task("Fix add")["summary"]
    assert list((world.home / "work").iterdir()) == []


def test_what_cannot_work_is_refused_and_leaves_nothing(world):
    empty, bare, broken = (
        world.new_repo("empty"),
        world.new_repo("bare", None, "--bare"),
        world.new_repo("app/broken", {"a": ""}),
    )
    (broken.path / ".git/HEAD").write_text("nonsense")
    strange = world.root / os.fsdecode(b"caf\xe9")
    strange.mkdir()

    for folder, complaint in {
        empty.path: "has no commits yet",
        bare.path: "is a bare repository",
        broken.path: "not a git repository",
        strange: "not plain UTF-8",
    }.items():
        assert complaint in world.refusal("tasks", "start", "Anything", cwd=folder)
    assert "not in a git checkout" in world.refusal("tasks", "start", "Anything", "--repo", str(world.root))
    assert "no title" in world.refusal("tasks", "start", " \n")
    assert_nothing_left(world)


def test_sagents_own_folder_must_not_show_in_the_repository(world):
    world.env["SAGENT_HOME"] = str(world.repo.path / ".sagent")

    assert "is inside the repository" in world.refusal("tasks", "start", "Anything")
    world.repo.write({".git/info/exclude": ".sagent/"})
    assert fix_and_merge(world, world.repo) == FIXED


@pytest.mark.here
def test_a_tasks_worktree_is_no_place_to_start_another(world):
    task = world.task("Fix add", FIX, done())

    assert "a task's own worktree" in world.refusal("tasks", "start", "Anything", cwd=task["worktree"])


def test_a_repository_that_has_gone_keeps_its_worktree(world):
    task = world.task("Fix add", FIX, done())
    shutil.rmtree(world.repo.path)

    assert "no longer there" in world.refusal("tasks", "merge", "t1", cwd=world.root)
    assert f"kept at {task['worktree']}" in world.run("tasks", "drop", "t1", cwd=world.root).stdout


def add_submodule(parent, child, path):
    parent.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(child.path), path)
    parent.git("-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init", "--recursive")
    parent.git("commit", "-qm", f"Add {path}")


def test_submodules_are_there_and_edits_in_them_cannot_pass_unseen(world):
    library = world.new_repo("library", {"lib.txt": "lib\n"})
    add_submodule(library, world.new_repo("inner", {"inner.txt": "inner\n"}), "deep")
    add_submodule(world.repo, library, "vendor/lib")
    add_submodule(world.repo, world.new_repo("absent", {"a": ""}), "absent")
    world.repo.git("submodule", "deinit", "-q", "absent")
    steps = [FIX, bash("echo x >> vendor/lib/lib.txt"), done(), bash("git -C vendor/lib checkout ."), done()]

    task = world.task("Fix add", *steps, check="grep inner vendor/lib/deep/inner.txt")

    assert "The submodule vendor/lib has edits" in world.requests_of("Fix add")[3].news
    assert (task["state"], task["changes"]["files"]) == ("ready", 1)
    assert "These submodules are empty: absent" in task["text"]
    assert world.json("tasks", "merge", "t1")["worktree"] is None
    assert world.feed() == []


@pytest.mark.needs("git-lfs")
def test_lfs_files_are_pointers_unless_asked_for(world):
    world.repo.git("lfs", "install", "--local")
    world.repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "big.bin": "real content\n"})

    assert world.shell("cat big.bin").startswith("version ")
    assert "Git LFS files are only pointers here" in world.endpoint.requests[0].text
    world.run("config", "set", "--here", "lfs", "true")
    task = world.task(
        "Fix add", FIX, write("new.bin", "x"), done(), bash("rm new.bin"), done(), check="grep real big.bin"
    )
    assert "new.bin is stored through Git LFS" in world.requests_of("Fix add")[3].news
    assert (task["state"], task["changes"]["files"]) == ("ready", 1)


def test_instructions_come_from_claude_md_or_through_a_link(world):
    world.repo.commit({"docs/rules.md": "\ufeffNever use eval.\r\n"})
    (world.repo.path / "CLAUDE.md").symlink_to("docs/rules.md")
    world.repo.git("add", ".")
    world.repo.git("commit", "-qm", "Rules")

    world.task("Look")

    assert "instructions (CLAUDE.md)\nNever use eval." in world.endpoint.requests[0].text


def test_instructions_that_would_be_garbled_are_refused(world):
    world.repo.commit({"AGENTS.md": "Use tabs.".encode("utf-16")})

    assert "AGENTS.md, line 1: the file is not UTF-8" in world.refusal("tasks", "start", "Anything")

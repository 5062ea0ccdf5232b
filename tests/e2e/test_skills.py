"""Skills, the instructions of subfolders, pictures and attachments."""

import base64
import re

import pytest
from harness import KEY, Repo, bash, done, poll

from sagent.scripted.script import Answer, call, error

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


def skill(name, description, body="The body."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


@pytest.mark.here
def test_skills_are_named_in_the_prompt_and_read_on_use_and_a_broken_one_is_explained(world):
    world.repo.commit({".agents/skills/release/SKILL.md": skill("release", ">\n  Cut a\n  release")})
    world.repo.write(
        {".claude/skills/draft/SKILL.md": "\ufeff" + skill("draft", '"Draft: notes"').replace("\n", "\r\n")}
    )
    mine = {
        ".claude/skills/pdf/SKILL.md": skill("pdf", "Fill in forms", "Run fill.sh"),
        ".claude/skills/pdf/fill.sh": "echo filled",
        ".claude/skills/release/SKILL.md": skill("release", "Not this one"),
        ".agents/skills/bad/SKILL.md": skill("bad", "Forms\n- and more"),
        ".agents/skills/manual/SKILL.md": skill("manual", "Deploy\ndisable-model-invocation: true"),
        "private/SKILL.md": skill("astray", "Elsewhere"),
    }
    Repo(world.root / "home", {}).write(mine)
    (world.repo.path / ".claude/skills/astray").symlink_to(world.root / "home/private")
    folder = world.root / "home/.claude/skills/pdf"
    world.run("schedule", "add", "forms", "--every", "1h", "--prompt", "forms")

    task = world.wait(world.json("schedule", "run", "forms")["task"])

    first = next(request for request in world.endpoint.requests if "report" in request.tools)
    assert re.findall(r"^(\w+) \(\S+SKILL.md\): (.*)", first.text, re.MULTILINE) == [
        ("release", "Cut a release"),
        ("draft", "Draft: notes"),
        ("pdf", "Fill in forms"),
    ]
    assert "Run fill.sh" not in first.text and task["state"] == "done"
    assert world.shell(f"sh {folder}/fill.sh; ls {folder}/../..; ls {world.root}/home/private").startswith(
        "filled\nskills\nls: "
    )
    assert "bad/SKILL.md is skipped: line 4 is not YAML" in world.run("doctor", code=1).stdout


def test_a_folders_instructions_come_once_when_the_worker_first_works_there(world):
    world.repo.commit(
        {"web/AGENTS.md": "Use tabs.", "web/ui/CLAUDE.md": "No jQuery.", "web/ui/a.js": "", "db/AGENTS.md": "No DROP."}
    )

    world.task("Work", bash("ls"), call("read", path="web/ui/a.js"), bash("cd web && ls"), bash("cd db"), done())

    news = [re.findall(r"Use tabs|No jQuery|No DROP", request.news) for request in world.requests_of("Work")]
    assert news == [[], [], ["Use tabs", "No jQuery"], [], ["No DROP"]]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_an_attached_picture_reaches_a_model_that_takes_it_and_stops_none_that_does_not(world, api):
    def looks(request):
        if "[a picture]" in request.news and "Task: Blind" in request.text:
            return error(400, "This model does not support image input.")
        files = re.findall(r"^/.*/attached-.*", request.text, re.MULTILINE)
        return done() if request.step else call("read", path=files[0]) + call("read", path=files[-1])

    world.configure(f'[models]\napi = "{api}"\n')
    (shot := world.root / "a shot.PNG").write_bytes(PNG)
    (log := world.root / "log.txt").write_text(f"boom {KEY}")
    world.worker_steps |= {"Look": looks, "Blind": looks}
    world.route(lambda news: call("start_task", title="Look") if "login" in news else Answer("On which page?"))

    world.run("send", "what is wrong here?", "--attach", str(shot))
    world.run("send", "the login page", "--attach", "../log.txt")
    world.run("tasks", "start", "Blind", "--attach", str(shot))

    assert [world.wait(id)["state"] for id in ("t1", "t2")] == ["done"] * 2 and "a shot.PNG" in world.router_requests[
        0
    ].news
    seen = world.requests_of("Look")[1]
    assert f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in str(seen.body) and "boom" in seen.news
    assert KEY not in seen.text and "your model refused it" in poll(lambda: world.requests_of("Blind"))[-1].news
    assert "is not a file" in world.refusal("send", "and this", "--attach", str(log.with_name("gone")))


def test_an_attachment_goes_to_one_task_and_is_kept_while_that_is_open(world):
    world.repo.write({"closed.txt": "", "open.txt": ""})
    world.worker("Open", call("ask", question="Why?"))
    world.route(lambda news: call("start_task", title="Open" if "open.txt" in news else "Closed"))
    for name in ("closed.txt", "open.txt"):
        world.ask("chat.send", text="See this", attach=[str(world.repo.path / name)])
    assert [world.wait(id)["state"] for id in ("t1", "t2")] == ["done", "waiting"]
    world.configure("[keep]\noutput_days = 1e-9\n")

    world.restart()

    poll(lambda: len(list(world.home.glob("files/attached-*"))) == 1)
    assert [file.name for file in world.home.glob("files/attached-*/*")] == ["open.txt"]

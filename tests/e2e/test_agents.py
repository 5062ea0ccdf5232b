"""Outside agents as Workers."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import ADDS, FIXED, poll

from sagent.scripted.script import Answer, call

AGENT = str(Path(__file__).parents[1] / "outside/acp_agent.py")
FIXING = "run sed -i s/-/+/ calc.py"


def start(world, orders, *flags, agent=AGENT):
    return world.json("tasks", "start", f"Fix add\n{{{{{orders}}}}}", "--agent", agent, *flags)["id"]


def log_of(world, id="t1"):
    return "\n".join(entry["text"] for entry in world.ask("tasks.log", id=id))


@pytest.mark.needs("opencode")
@pytest.mark.slow
def test_real_opencode_finishes_a_task_in_the_sandbox_that_is_checked_and_merged(world, endpoint):
    def answers(request):
        if not request.tools:
            return Answer("A title")
        command = "sed -i s/-/+/ calc.py; ls ~ /root/.ssh; cat ~/.local/share/opencode/auth.json"
        return Answer("It subtracted.") if request.step else call("bash", command=command, description="Fix it")

    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": endpoint.url}, "models": {"m": {}}}
    settings = {"provider": {"own": provider}, "model": "own/m", "enabled_providers": ["own"]}
    for name, content in ((".config/opencode/opencode.json", settings), (".local/share/opencode/auth.json", {})):
        (file := world.root / "home" / name).parent.mkdir(parents=True)
        file.write_text(json.dumps(content))
    (world.shims / "opencode").symlink_to(Path(shutil.which("opencode")).resolve())
    world.env["HTTPS_PROXY"] = world.env["HTTP_PROXY"] = "http://127.0.0.1:1"  # so nothing can leave this machine
    endpoint.script = answers
    world.run("allow", endpoint.url.split("/")[2])
    world.run("config", "set", "workers.agent", "opencode")

    world.run("tasks", "start", "Fix add", "--check", ADDS)

    (item,) = poll(world.feed)
    assert "Let opencode use ~/.local/share/opencode/auth.json, ~/.config/opencode/opencode.json?" in item["text"]
    assert endpoint.requests == []
    world.run("feed", "approve", item["id"])
    task = poll(lambda: (task := world.show("t1"))["state"] in ("ready", "failed") and task, 90)
    assert (task["state"], task["summary"], task["check"]["exit_code"]) == ("ready", "It subtracted.", 0)
    assert [bool(step["tree"]) for step in world.json("tasks", "steps", "t1")] == [False, True, False]
    world.run("tasks", "merge", "t1")
    assert world.repo.read("calc.py") == FIXED


def test_it_is_steered_asked_about_what_lies_beyond_sent_back_by_the_check_and_can_ask(world):
    start(world, "run echo begun;; wait", "--check", ADDS)
    poll(lambda: "wait" in (world.show("t1")["doing"] or ""))

    world.run("tasks", "tell", "t1", "{{touch /srv/x;; say QUESTION: Tabs?}}")

    assert "the sandbox still applies" in poll(world.feed)[0]["text"]
    world.run("feed", "approve", "f1")
    assert poll(lambda: world.feed("question"))[0]["text"] == "Tabs?" and "cannot touch" in log_of(world)
    world.run(
        "feed",
        "answer",
        "f2",
        "{{run test -e once && sed -i s/-/+/ calc.py; touch once;; say Fixed.|* BLOCKED_HOSTS too.|CHECK: true}}",
    )
    task = world.wait("t1")
    assert (task["state"], task["summary"], [check["command"] for check in task["checks"]]) == (
        "ready",
        "Fixed.\n* BLOCKED_HOSTS too.",
        [ADDS, "true"],
    )
    assert all(part in log_of(world) for part in ("begun", "Interrupted", "failed on your commit"))
    assert world.endpoint.requests == []


def test_it_goes_on_after_it_dies_with_what_it_had_done_and_not_for_ever(world):
    script = shutil.copy(AGENT, world.root / "home")
    once_back = "run echo >> lives; test $(wc -l < lives) = 2 && kill $PPID; test $(wc -l < lives) = 3 && "
    start(world, f"{once_back}{FIXING[4:]};; say Done.", "--check", ADDS, agent=f"python3 {script}")
    start(world, "die")

    assert [world.wait(id)["state"] for id in ("t1", "t2")] == ["ready", "failed"]
    last = log_of(world).rpartition("You are doing one task")[2]
    assert [last.count(part) for part in ("failed on your commit", "# Task: ")] == [1, 1] and "[you] execute" in last
    assert "ended 3 times with no progress. Out of memory" in world.show("t2")["summary"]
    assert "npm install -g @agentclientprotocol/codex-acp" in world.refusal("tasks", "start", "x", "--agent", "codex")


def test_only_the_agent_gets_its_login_and_only_with_the_owners_leave(world):
    (login := world.root / "home/login.json").write_text("old\n")
    world.run("config", "set", "workers.agent_login", "login.json")
    start(world, f"{FIXING};; run cat ~/login.json && echo renewed > ~/login.json", "--check", "! cat ~/login.json")
    world.run("feed", "approve", poll(world.feed)[0]["id"])

    assert (world.wait("t1")["state"], login.read_text(), "old" in world.results_of("t1")) == (
        "ready",
        "renewed\n",
        True,
    )
    world.ask("tasks.tell", id="t1", text="{{run echo renamed > ~/new && mv ~/new ~/login.json}}")
    assert (world.wait("t1")["state"], login.read_text()) == ("ready", "renamed\n")
    start(world, "wait")
    poll(lambda: "wait" in (world.show("t2")["doing"] or ""))
    world.route(lambda _: call("tell_task", task="t2", text="{{wait}}"))
    world.run("send", "{{wait}}", "--attach", "calc.py")
    poll(lambda: re.search(r"## Attached by the person\n/.*/calc.py", log_of(world, "t2")))
    assert world.json("tasks", "stop", "t2")["state"] == "stopped" and "use ~/login.json" in world.run("grants").stdout

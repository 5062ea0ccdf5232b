"""Keys, outages and the first run."""

import itertools
import json
import shutil
import stat
import subprocess
import sys

import pytest
from harness import FIX, KEY, SAGENT, done, poll

from sagent.scripted.endpoint import ScriptedEndpoint
from sagent.scripted.script import Answer, call, error

NO_SETTINGS = dict.fromkeys(("SAGENT_BASE_URL", "SAGENT_API_KEY", "SAGENT_MODEL"))


def test_a_bad_key_parks_all_work_behind_one_notice_until_a_shell_has_a_good_one(world):
    world.endpoint.key = good = "sk-dummy-good-0123456789"
    tasks = [world.task(f"Fix {n}", FIX, done()) for n in range(2)]
    complaint = world.refusal("send", "hello")

    assert [task["state"] for task in tasks] == ["waiting"] * 2
    assert ("refused the key from $SAGENT_API_KEY" in complaint, KEY in complaint) == (True, False)
    assert [item["kind"] for item in world.feed()] == ["notice"]

    world.env["SAGENT_API_KEY"] = good
    world.run("status")
    del world.env["SAGENT_API_KEY"]

    assert [world.wait(task["id"])["state"] for task in tasks] == ["ready"] * 2
    assert poll(lambda: world.router_requests[-1].headers["authorization"] == f"Bearer {good}")
    assert world.feed("notice") == []


def test_work_goes_on_by_itself_after_a_top_up(world):
    world.configure("[models]\nretry_seconds = 0.01\n")
    empty = error(429, "You exceeded your current quota", "insufficient_quota")
    id = world.start("Fix add", lambda request: empty)
    poll(lambda: len(world.endpoint.requests) >= 2)
    assert [(item["id"], "out of credit" in item["text"]) for item in world.feed()] == [("f1", True)]

    world.worker("Fix add", FIX, done())

    poll(lambda: world.show(id)["state"] == "ready")
    assert [item["id"] for item in world.feed()] == ["f2"]


def test_a_key_goes_only_to_its_own_address(world):
    world.env |= {"OPENAI_API_KEY": "sk-dummy-openai-0123456789", "OPENAI_ORG_ID": "org-private"}
    world.run("send", "hello")
    with ScriptedEndpoint(lambda request: Answer("Elsewhere.")) as other:
        assert (
            world.json("send", "hello", env={"SAGENT_BASE_URL": other.url, "SAGENT_API_KEY": None})["reply"]
            == "Elsewhere."
        )

    assert world.endpoint.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert not any(word in str(other.requests[0].headers) for word in ("sk-dummy", "org-private"))


def test_each_role_has_its_model_and_status_says_where_settings_come_from(world):
    del world.env["SAGENT_MODEL"]
    world.configure('[workers]\nmax = 3\n[models]\nrouter = "light"\nworker = "overridden"\n')
    world.run("status", env={"SAGENT_WORKER_MODEL": "strong"})
    world.run("send", "hello")
    world.task("Look")

    assert [request.body["model"] for request in world.endpoint.requests] == ["light", "strong"]
    settings = world.json("status")["settings"]
    assert [settings[key]["source"] for key in ("workers.max", "workers.max_steps", "models.worker", "key")] == [
        "config.toml",
        "default",
        "$SAGENT_WORKER_MODEL",
        "$SAGENT_API_KEY",
    ]
    assert KEY not in world.run("status").stdout


def test_with_no_model_the_message_is_kept_until_setup(world):
    world.env |= NO_SETTINGS
    world.env = {name: value for name, value in world.env.items() if value}
    world.endpoint.key = KEY

    assert "No model is set up.\nRun `sagent setup`" in world.refusal("send", "hello", "--key", "k")
    said = world.run("setup", "--provider", world.endpoint.url, "--key-stdin", stdin=f"{KEY}\r\n".encode()).stdout

    assert "scripted talks" in said and "owner-only file" in said
    assert stat.S_IMODE((world.home / "state/keys.json").stat().st_mode) == 0o600
    assert world.json("send", "hello", "--key", "k")["reply"] == "Hello."
    world.restart()
    assert world.json("send", "again")["reply"] == "Hello."
    assert KEY not in (world.home / "config.toml").read_text()


def test_setup_names_a_providers_key_and_suggests_two_models(world):
    env = NO_SETTINGS | {"DEEPSEEK_API_KEY": KEY}

    found = world.json("setup", env=env)

    assert [found[name] for name in ("provider", "key_source", "light", "strong")] == [
        "deepseek",
        "$DEEPSEEK_API_KEY",
        "deepseek-flash",
        "deepseek-v4-pro",
    ]
    assert not (world.home / "state/keys.json").exists()
    assert "owner-only file" in world.json("setup", "--yes", env=env)["key_source"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
def test_setup_finds_a_local_server(world):
    """In a network of its own, where Ollama's usual port is this test's server."""
    program = f"""
import subprocess
from sagent.scripted.endpoint import ScriptedEndpoint
with ScriptedEndpoint(None, 11434):
    subprocess.run([{SAGENT!r}, "setup", "--json"])
    subprocess.run([{SAGENT!r}, "daemon", "stop"], capture_output=True)
"""
    env = {name: value for name, value in world.env.items() if name not in NO_SETTINGS}
    isolated = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]

    found = json.loads(subprocess.run([*isolated, sys.executable, "-c", program], env=env, capture_output=True).stdout)

    assert (found["provider"], found["strong"]) == ("ollama", "scripted")


@pytest.mark.skipif(sys.platform != "linux", reason="uses the Secret Service")
@pytest.mark.needs("dbus-run-session", "gnome-keyring-daemon")
@pytest.mark.slow
def test_a_key_is_kept_in_a_real_keyring(world):
    world.endpoint.key = KEY
    env = {name: value for name, value in world.env.items() if name not in (*NO_SETTINGS, "PYTHON_KEYRING_BACKEND")}
    script = f"""
        printf pw | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null & keyring=$!
        until dbus-send --session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetNameOwner \
            string:org.freedesktop.secrets >/dev/null; do sleep 0.05; done
        echo {KEY} | {SAGENT} setup --provider {world.endpoint.url} --key-stdin
        {SAGENT} daemon restart; {SAGENT} send hello; {SAGENT} daemon stop; kill $keyring
    """

    said = subprocess.run(
        [shutil.which("dbus-run-session"), "sh", "-c", script], env=env, capture_output=True, text=True
    ).stdout

    assert ("The key is in the keyring." in said, "Hello." in said) == (True, True)
    assert KEY not in (world.home / "state/keys.json").read_text()


def test_a_server_that_silently_cuts_the_prompt_is_pointed_out_once(world):
    world.worker("Long", Answer(calls=FIX.calls, prompt_tokens=500), Answer(calls=done().calls, prompt_tokens=500))

    world.run("tasks", "start", "Long\n" + "many words " * 3000)

    assert world.wait("t1")["state"] == "ready"
    assert ["silently cuts" in item["text"] for item in world.feed("notice")] == [True]


def test_one_shells_key_never_goes_to_another_shells_address(world):
    world.configure(f'[models]\nbase_url = "{world.env.pop("SAGENT_BASE_URL")}"\n')
    with ScriptedEndpoint(lambda request: Answer("Elsewhere.")) as other:
        world.run("status", env={"SAGENT_BASE_URL": other.url, "SAGENT_API_KEY": None})
        world.run("send", "hello")

    assert KEY not in str(other.requests[0].headers)


def test_a_stored_key_is_masked_before_its_first_use_and_refused_in_a_check(world):
    del world.env["SAGENT_API_KEY"]
    world.run("setup", "--provider", world.endpoint.url, "--key-stdin", stdin=KEY.encode())
    world.restart()

    world.run("send", f"is {KEY} right?")

    assert KEY not in world.router_requests[0].text
    assert "holds the key" in world.refusal("tasks", "start", "Fix", "--check", f"K={KEY} true")


def test_one_request_that_always_fails_is_no_outage_while_others_work(world):
    world.configure("[models]\nretry_seconds = 0.01\n[workers]\nmax_steps = 9999\n")
    world.start("Healthy", call("read", path="calc.py"))
    poll(lambda: world.endpoint.requests)
    tries = itertools.count(1)

    def fail(request):
        if next(tries) > 6:  # the pauses are long from here, and Healthy need not take a whole core to work in each
            world.endpoint.word_seconds = 0.02
        return error(500, "Internal error")

    task = world.task("Cursed", fail)

    assert (task["state"], "Internal error" in task["summary"], world.feed("notice")) == ("failed", True, [])

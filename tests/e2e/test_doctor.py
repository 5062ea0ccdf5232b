"""`sagent doctor`."""

from sagent.scripted.script import Answer, call


def findings(world, code):
    return {finding["name"]: finding for finding in world.json("doctor", code=code)}


def test_all_is_well(world):
    world.endpoint.script = lambda request: (
        call("echo", word="ready") if request.tools else Answer("ok", prompt_tokens=9100)
    )

    found = findings(world, 0)

    parts = ["model", "model: tools", "model: window", "model: cache"]
    assert list(found) == ["config", "git", "sandbox", "keyring", "database", *parts]
    assert not any(finding["fix"] for finding in found.values())
    world.endpoint.quirks = {"no_cache"}
    assert "is not caching" in world.run("doctor").stdout


def test_a_model_that_calls_no_tools_and_a_server_that_cuts_prompts(world):
    world.endpoint.script = lambda request: Answer("ok", prompt_tokens=4096)

    said = world.run("doctor", code=1).stdout

    assert all(
        part in said for part in ("cannot call tools", "--jinja", "silently cuts the prompt", "larger context window")
    )


def test_each_model_is_tried_and_each_failure_has_its_fix(world):
    world.endpoint.key = "another"
    world.env |= {"SAGENT_ROUTER_MODEL": "light", "SAGENT_WORKER_MODEL": "strong"}
    world.run("status")
    world.configure("[workers\n")

    failed = {name: finding["fix"] for name, finding in findings(world, 1).items() if not finding["ok"]}

    assert list(failed) == ["config", "router model", "worker model"]
    assert ("sagent config edit" in failed["config"], "sagent setup" in failed["worker model"]) == (True, True)

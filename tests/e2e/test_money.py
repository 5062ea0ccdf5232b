"""The bill, its caps, and the choice of model."""

import asyncio
from dataclasses import replace
from pathlib import Path

import pytest
from harness import KEY, bash, done, poll

from sagent.config.live import Settings
from sagent.llm.failures import OverBudget
from sagent.records.tasks import Tally
from sagent.scripted.endpoint import ScriptedEndpoint
from sagent.scripted.script import Answer, call, error
from sagent.services import budget
from sagent.store import Store

DEAR = replace(bash("true"), prompt_tokens=80_000)  # $0.20 of gpt-4o, less what is cached


@pytest.fixture
def second():
    with ScriptedEndpoint(
        lambda request: done("From afar.") if "report" in request.tools else Answer("From afar.")
    ) as made:
        yield made
    assert made.violations == []


def test_usage_adds_up_by_role_task_and_day(world):
    world.env["SAGENT_MODEL"] = "gpt-4o"
    world.run("send", "hello")
    task = world.task("Spend", DEAR, done())

    usage = world.json("usage")

    first, last = world.requests_of("Spend")
    fresh, (worker,) = 80_000 + last.tokens - first.tokens, usage["tasks"]
    assert (worker["task"], worker["calls"], worker["input"], worker["cached"]) == (
        "t1",
        2,
        80_000 + last.tokens,
        first.tokens,
    )
    assert (
        worker["usd"] == task["usd"] == pytest.approx((fresh * 2.5 + first.tokens * 1.25 + worker["output"] * 10) / 1e6)
    )
    assert [(row["role"], row["calls"]) for row in usage["roles"]] == [("router", 1), ("worker", 2)]
    assert usage["today"]["usd"] == pytest.approx(sum(row["usd"] for row in usage["roles"]))
    assert usage["days"][0]["calls"] == 3 and "Today: $0.21. The day's cap is $25.00." in world.run("usage").stdout


def test_a_tasks_cap_parks_it_behind_one_item_that_raises_it(world):
    world.env["SAGENT_MODEL"] = "gpt-4o"
    world.configure("[budget]\ntask_usd = 0.3\n")
    assert world.task("Spend", DEAR)["state"] == "waiting"
    (item,) = world.feed()
    assert "t1 (Spend) has reached its cap of $0.30 (budget.task_usd)" in item["text"]
    world.route(lambda _: call("tell_task", task="t1", text="Go on."))
    world.run("send", "how is it going?")
    assert (world.wait("t1")["state"], len(world.feed())) == ("waiting", 1)
    world.kill_daemon()
    calls = [len(world.requests_of("Spend"))]

    for act in (("feed", "approve", "f2"), ("tasks", "resume", "t1"), ("config", "set", "budget.task_usd", "0.5")):
        world.run(*act)
        assert world.wait("t1")["state"] == "waiting"
        calls.append(len(world.requests_of("Spend")))
    world.run("feed", "deny", world.feed()[0]["id"])

    assert (calls, world.wait("t1")["state"], world.feed()) == ([2, 4, 6, 7], "stopped", [])


def test_the_days_cap_holds_in_tokens_for_every_role_even_with_no_counts(world):
    world.configure("[budget]\ndaily_tokens = 1000\n")
    world.endpoint.quirks = {"no_usage"}
    world.run("send", "hello")

    assert [world.task(title)["state"] for title in ("One", "Two")] == ["waiting"] * 2
    assert "budget.daily_tokens" in world.refusal("send", "still there?", "--key", "k")
    assert (len(world.endpoint.requests), len(world.feed())) == (1, 1)
    world.run("config", "set", "budget.daily_tokens", "100000")
    assert [world.wait(id)["state"] for id in ("t1", "t2")] == ["done"] * 2
    assert (world.run("send", "still there?", "--key", "k").stdout, world.feed("approval")) == ("Hello.\n", [])


def test_replies_that_break_off_count_too(world):
    world.configure("[budget]\ndaily_tokens = 4000\n[models]\nretry_seconds = 0.001\n")
    world.router_steps = lambda _: Answer("word " * 500, quirks=frozenset(["ends_early"]))

    assert "budget.daily_tokens" in world.refusal("send", "hello")
    assert world.json("usage")["today"]["calls"] == len(world.endpoint.requests) == 2


def test_a_days_cap_can_be_raised_and_ends_with_the_day(tmp_path, monkeypatch):
    async def run():
        store = Store(Path(":memory:"))
        caps = budget.Budget(store, Settings(tmp_path / "config.toml"))

        def spend(usd):
            caps.admit("router", None, is_priced=True)
            caps.charge("router", None, "url", "model", Tally(usd=usd))

        def reach():
            with pytest.raises(OverBudget) as reached:
                spend(1)
            caps.park(reached.value)
            return store.feed.all_open()[0]

        spend(26)
        caps.admit("router", None, is_priced=False)  # a local model is not held up by the dollars
        caps.raise_cap(reach())
        spend(24)
        spend(1)
        item = reach()
        monkeypatch.setattr(budget, "today", lambda: "2999-01-01")
        assert await asyncio.wait_for(store.until(item.id, lambda: store.feed.get(item.id).answer), 10)
        spend(1)

    monkeypatch.setattr(budget, "_NEW_DAY_SECONDS", 0.01)
    asyncio.run(run())


def test_each_role_has_its_own_provider_key_and_outage(world, second):
    second.key = "sk-second-canary-0123456789"
    world.run(
        "setup",
        "--role",
        "worker",
        "--provider",
        second.url,
        "--model",
        "far",
        "--key-stdin",
        stdin=second.key.encode(),
    )
    assert world.task("Far")["summary"] == "From afar."
    world.task("Named", flags=["--model", "other"])
    assert [request.body["model"] for request in second.requests] == ["far", "other"]

    second.script = lambda _: error(402, "No credit")
    world.task("Parked")
    world.run("send", "hello")

    assert [item["id"] for item in world.feed("notice")] == ["f3"] and len(second.requests) == 3
    assert [request.headers["authorization"] for request in world.endpoint.requests] == [f"Bearer {KEY}"]


def test_the_fallback_serves_while_the_provider_is_down(world, second):
    world.configure(f'[models]\nretry_seconds = 0.001\nfallback = "spare"\nfallback_provider = "{second.url}"\n')
    world.router_steps = lambda _: error(429, "Slow down")

    assert [world.run("send", "hello").stdout for _ in range(2)] == ["From afar.\n"] * 2
    assert (len(world.endpoint.requests), world.feed()) == (1, [])
    assert KEY not in str([request.headers for request in second.requests])

    second.script = lambda _: error(401, "No key")
    assert world.endpoint.url in world.refusal("send", "both are down")
    world.router_steps = lambda _: Answer("Back.")
    poll(lambda: not world.feed())
    assert {row["model"]: row["calls"] for row in world.json("usage")["models"]} == {"spare": 2, "scripted": 1}


@pytest.mark.parametrize("quirks", [set(), {"no_cache"}])
def test_a_provider_that_is_not_caching_is_pointed_out(world, quirks):
    world.endpoint.quirks = quirks
    for _ in range(6):
        world.ask("chat.send", text="word " * 1000)

    assert ("is not caching" in world.run("usage").stdout) == bool(quirks)

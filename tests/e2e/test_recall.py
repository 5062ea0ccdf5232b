"""Spilling, recalling and compacting, through the real daemon."""

import re
from contextlib import closing

import pytest
from harness import FIX, bash, done

from sagent.records.messages import Message, Origin
from sagent.records.tasks import State, Task
from sagent.scripted.script import Answer, call, error
from sagent.store import Store

NOISY = "seq 1 30000; echo the staging port is 7431; seq 1 30000"


def test_long_things_enter_as_stubs_and_every_id_leads_on(world):
    world.worker("Fix add", bash(NOISY), FIX, done("It subtracted. " * 40))
    world.route(lambda news: call("start_task", title="Fix add") if "mend" in news else Answer("Hello."))
    world.run("send", "mend it " + "padding " * 3000 + "needle " + "padding " * 3000)
    world.wait("t1")
    world.run("send", "thanks")

    shown = world.results_of("t1")[0]
    assert len(shown) < 8300 and "7431" not in shown and "of 337,812 characters left out; recall or search o1" in shown
    assert "needle" not in world.router_requests[0].text and "recall m1" in world.router_requests[0].text
    assert "(r2, 599 characters) (d3, +1 -1)" in world.router_requests[-1].news
    hit = world.json("search", "staging", "port")[0]
    assert (hit["id"], "port is 7431" in hit["text"]) == ("o1", True)
    assert "port is 7431" in world.run("recall", "O1", "--page", str(hit["page"])).stdout
    assert (
        "needle"
        in world.ask("recall.show", id="m1", page=world.ask("recall.search", query="needle")[0]["page"])["text"]
    )
    reached, ahead = set(), ["m3"]
    while ahead:
        reached.add(id := ahead.pop())
        ahead += {link["id"] for link in world.ask("recall.show", id=id)["links"]} - reached
    assert reached == {"th1", "m1", "m2", "m3", "m4", "t1", "t1.log", "o1", "r2", "d3", "f1"}
    assert "+    return a + b" in world.json("recall", "d3")["text"]
    assert "no o2 to recall" in world.refusal("recall", "o2")
    assert "d3 has 1 page" in world.refusal("recall", "d3", "--page", "2")


def test_a_worker_sees_only_its_own_and_what_it_follows(world):
    other = world.new_repo("other", {"a": ""})
    world.run("send", "zebra in another repository", cwd=other.path)
    world.run("memory", "add", "--here", "zebra note", cwd=other.path)
    world.task("Secret", bash("echo zebra unrelated"), done())
    world.task("Earlier", bash("echo zebra related"), done("The cause was the cache.", findings="Mind the cache."))
    world.run("send", "zebra in this thread")
    ids = ["m4", "m1", "th1", "n1", "t1", "t1.log", "o1", "m3", "t2", "o3"]
    world.worker(
        "Look", Answer(calls=[("search", {"query": "zebra"}), *(("recall", {"id": id}) for id in ids)]), done()
    )
    world.route(lambda _: call("start_task", title="Look", related=["t2"]))

    world.run("send", "look into it")
    world.wait("t3")

    hits, *opened, _ = world.results_of("t3")
    assert sorted(re.findall(r"^\w+", hits, re.MULTILINE)) == ["m3", "o3"]
    assert [text.startswith("Error: There is no") for text in opened] == [True] * 7 + [False] * 3
    assert "The cause was the cache." in world.requests_of("Look")[0].text


def test_a_detail_is_reached_after_2000_messages_100_tasks_and_a_clear(world):
    world.task("Start the server", bash(NOISY), done())
    world.client().stop()
    origin = Origin(str(world.repo.path), str(world.repo.path), {})
    with closing(Store(world.home / "state/sagent.db")) as store, store.transaction():
        thread = store.messages.thread_for(f"terminal {origin.repo}")
        for n in range(2000):
            text = f"is the {('staging', 'port', 'server')[n % 3]} thing {n} done?"
            store.messages.add(str(n), Message(sender="owner", text=text, thread=thread, status="answered"))
        for n in range(99):
            task = store.tasks.add(str(n), Task(title=f"Chore {n}", origin=origin, state=State.DONE, phase=None))
            store.spills.add("output", task.id, "make", f"port {n} is closed\n" * 50)
    world.run("send", "an elephant")
    assert "Nothing is forgotten" in world.run("chat", "--plain", stdin=b"/clear\n").stdout
    world.router_steps = lambda r: Answer(r.news) if r.step else call("search", query="What was the staging port?")

    assert "the staging port is 7431" in world.run("send", "What was the staging port?").stdout
    assert "elephant" not in world.router_requests[-2].text and world.router_requests[-2].tokens < 2000
    assert len(world.router_requests) == 3


def test_a_message_brings_its_neighbours_and_similar_tasks(world):
    world.configure("[models]\nrouter_tokens = 6000\n")
    for title in ("Mend the flaky login test", "Upgrade the parser"):
        world.task(title)
    world.run("send", "/clear")
    world.run("send", "the walrus is red")
    other = world.new_repo("other", {"a": ""})
    for _ in range(12):
        world.run("send", "word " * 500, cwd=other.path)

    world.run("send", "login is flaky again")

    similar, neighbours, _ = world.router_requests[-1].news.split("\n\n")[-3:]
    assert similar.startswith('[similar tasks]\nt1 "Mend the flaky login test"') and "t2" not in similar
    assert "m3 (message from the person" in neighbours and "the walrus is red" in neighbours


@pytest.mark.parametrize(
    "bad", [Answer(""), error(500, "Down"), Answer("Rambling " * 5000)], ids=["empty", "500", "long"]
)
def test_the_routers_window_is_rebuilt_whatever_the_summary(world, bad):
    world.configure("[models]\nretry_seconds = 0.001\n")
    world.task("Choose", call("ask", question="Tabs or spaces?"))
    world.ask("memory.add", text="Never push.")
    answers = iter([Answer("They like apples.")])
    world.summaries = lambda _: next(answers, bad)

    for number in range(36):
        world.ask("chat.send", text=f"message {number} " + "字 word " * 700)

    last, windows = world.router_requests[-1], sum(not request.step for request in world.router_requests)
    assert windows >= 3 and max(request.tokens for request in world.endpoint.requests) < 24_000
    assert sum(not request.tools for request in world.endpoint.requests) <= 2 * (windows - 1)
    wanted = ("Never push.", 't1 "Choose"', "f1 question: Tabs or spaces?", "They like apples.", "message 34")
    assert [part in last.text for part in (*wanted, "Rambling")] == [True] * 5 + [False]
    assert [item["kind"] for item in world.feed()] == ["question"]


def test_a_compaction_in_the_middle_of_a_turn_keeps_the_question(world):
    world.task("Noisy", bash(NOISY), done())
    world.summaries = lambda _: Answer("")
    rounds = iter([Answer(calls=[("recall", {"id": "o1", "page": page + 1}) for page in range(12)])] * 6)
    world.router_steps = lambda _: next(rounds, Answer("Seen."))

    world.run("send", "where is the zebra?")

    assert all("where is the zebra?" in request.text and request.tokens < 24_000 for request in world.router_requests)
    assert not all(request.tools for request in world.endpoint.requests)


def test_a_worker_keeps_its_brief_and_the_persons_words_through_compactions(world):
    world.configure("[models]\ncontext_tokens = 10000\n")
    steps = iter([call("ask", question="How?"), *[bash("seq 1 1500")] * 12, call("recall", id="t1.log")])
    world.worker_steps["Long haul"] = lambda request: next(steps, done())
    world.wait(world.ask("tasks.start", text="Long haul\nKeep   the spacing.")["id"])

    world.ask("tasks.tell", id="t1", text="Do not   touch setup.py!")

    assert world.wait("t1")["state"] == "done"
    last = world.requests_of("Long haul")[-1]
    assert sum(not request.tools for request in world.endpoint.requests) >= 3
    assert all(part in last.text for part in ("Keep   the spacing.", "Do not   touch setup.py!", "Things were said."))
    assert '[you] ask {"question": "How?"}' in last.text

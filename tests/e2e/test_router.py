"""The conversation."""

import json

import pytest
from harness import FIX, Hold, bash, done, poll, processes_with

from sagent.scripted.script import Answer, call, error


def test_what_arrives_during_a_turn_is_one_batch(world):
    hold = Hold(Answer("One."))
    world.router_steps = lambda request: Answer("Both.") if request.step else hold(request)
    first = world.spawn("send", "apple")
    hold.wait()
    ids = [world.json("send", word, "--no-wait", "--key", word)["id"] for word in ("pear", "plum")]
    hold.released.set()

    assert first.communicate(timeout=60)[0] == b"One.\n"
    assert [world.json("send", word, "--key", word)["reply"] for word in ("pear", "plum")] == ["Both."] * 2
    assert len(world.router_requests) == 2
    assert all(part in world.router_requests[1].news for part in (*ids, "pear", "plum"))


def test_the_router_steers_and_stops_and_the_persons_words_go_along(world):
    world.start("Long", bash("sleep 7140"), call("job", id="j1", action="wait"))
    poll(lambda: processes_with("7140"))
    world.route(
        lambda news: call("stop_task", task="t1") if "enough" in news else call("tell_task", task="t1", text="Hurry.")
    )

    world.run("send", "make it snappy")
    poll(lambda: len(world.requests_of("Long")) == 2)
    world.run("send", "enough")

    assert all(part in world.requests_of("Long")[1].news for part in ("Hurry.", "make it snappy"))
    assert (world.wait("t1")["state"], processes_with("7140")) == ("stopped", [])


def test_each_task_gets_the_words_of_the_message_that_asked(world):
    world.run("send", "the first wish")
    starts = call("start_task", title="One", request="m1") + call("start_task", title="Two")
    world.route(lambda _: starts + call("start_task", title="Three", request="m2") + call("stop_task", task="t9"))

    world.run("send", "the second wish")

    assert [world.wait(id)["state"] for id in ("t1", "t2")] == ["done"] * 2
    assert ["first wish" in world.requests_of(title)[0].text for title in ("One", "Two")] == [True, False]
    assert all(part in world.router_requests[-1].news for part in ("m2 is not a message from the person", "no task t9"))


def test_a_rejected_message_does_not_block_those_behind_it(world):
    world.router_steps = lambda r: error(400, "Flagged content") if "poison" in r.text else Answer("Fine.")
    world.run("send", "remember the apple")

    assert "Flagged content" in world.refusal("send", "poison")
    assert world.run("send", "hello").stdout == "Fine.\n"
    assert "remember the apple" in world.router_requests[-1].text


def test_a_router_that_never_replies_is_stopped(world):
    world.router_steps = lambda _: call("stop_task", task="t9")

    assert "without replying" in world.refusal("send", "hello")
    assert len(world.router_requests) == 30


def test_the_window_stays_bounded_and_knows_the_open_tasks(world):
    world.task("Fix add", FIX, done())

    for number in range(20):
        world.ask("chat.send", text=f"message {number} " + "word " * 100_000)

    assert max(request.tokens for request in world.router_requests) < 24_000
    assert all(part in world.router_requests[-1].text for part in ('t1 "Fix add" in app: ready', "message 19"))


@pytest.mark.cold
def test_a_message_over_a_megabyte_or_an_empty_one_is_refused(world):
    assert "over 1 MB" in world.refusal("send", "-", stdin=b"x" * 1_000_001)
    assert not (world.home / "state/daemon.sock").exists()
    assert "is empty" in world.refusal("send", " ")


def test_the_plain_chat_talks_shows_results_and_merges(world):
    world.worker("Fix add", FIX, done("It subtracted."))
    world.route(lambda _: call("start_task", title="Fix add"), then="Started t1.\nAnything else?")
    chat = world.spawn("chat", "--plain", bufsize=0)

    def until(text):
        said = ""
        while text not in said:
            said += (line := chat.stdout.readline().decode())
            assert line, said
        return said

    chat.stdin.write(b"fix add\n")
    said = until("/merge t1")
    world.route(lambda _: Answer("Noted."))
    world.run("send", "from another terminal")
    said += until("Noted.")
    world.kill_daemon()
    chat.stdin.write(b"/merge t1\n/nonsense\n/etc/hosts is odd\n")
    chat.stdin.close()
    said += chat.stdout.read().decode()

    assert chat.wait(60) == 0
    parts = [
        "Started t1.\n",
        "Anything else?",
        "It subtracted.",
        "(elsewhere) > from another",
        "t1 merged",
        "no command",
    ]
    assert [said.count(part) for part in [*parts, "Noted."]] == [1] * len(parts) + [2]


def test_send_prints_one_json_value(world):
    assert json.loads(world.run("send", "two", "words", "--json").stdout) == {
        "id": "m1",
        "reply": "Hello.",
        "reply_id": "m2",
    }
    assert world.router_requests[0].news.endswith("typed in app]\ntwo words")


def test_no_message_of_a_large_batch_goes_unread(world):
    world.configure("[models]\ncontext_tokens = 8000\n")
    world.router_steps = hold = Hold(Answer("Seen."))
    texts = [f"{'word ' * 500}needle-{number} {'word ' * 500}" for number in range(8)]
    for number, text in enumerate(texts):
        world.run("send", text, "--no-wait", "--key", str(number))
    hold.released.set()

    world.run("send", texts[-1], "--key", "7")

    assert [any(text in request.text for request in world.router_requests) for text in texts] == [True] * 8


def test_text_that_starts_with_a_dash_is_explained(world):
    assert "Put -- before" in world.refusal("send", "--hex is broken", code=2)
    assert world.run("send", "--", "--hex is broken").stdout == "Hello.\n"

"""What each released version wrote. The files never change; a new format gets new ones.

Those of 0.2.0 are of one world, with every address made a closed port. Its relay secret was all zeros.
"""

import shutil
from contextlib import closing
from pathlib import Path

from sagent.intake.unsealing import Keys, unseal
from sagent.relay.codes import SECRET_BYTES
from sagent.relay.mailboxes import Limits, Mailboxes
from sagent.store import Store

RELEASED = Path(__file__).parents[1] / "released"


def placed(name, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(RELEASED / name, target)


def test_a_database_of_0_1_0_opens_whole(world):
    placed("0.1.0.db", world.home / "state/sagent.db")

    assert [(task["id"], task["state"]) for task in world.json("tasks")] == [("t1", "merged"), ("t2", "waiting")]
    assert [item["text"] for item in world.feed()] == ["Tabs or spaces?"]
    assert [grant["host"] for grant in world.ask("allow.every")] == ["packages.example.com"]
    best = [world.ask("recall.search", query=words)[0]["id"] for words in ("quokka", "GNU make", "adder 数据", "Tabs")]
    assert [id[0] for id in best] in (["o", kind, other, "f"] for kind in "rf" for other in "mt")
    assert [link["id"] for link in world.ask("recall.show", id="th1")["links"]] == ["m1", "m2"]
    assert {link["id"] for link in world.ask("recall.show", id="t1")["links"]} == {"t1.log", "m1", "o1", "r2", "f1"}
    assert {row["role"]: row["calls"] for row in world.ask("usage.show", days=36_500)["roles"]} == {
        "router": 2,
        "worker": 4,
    }
    assert world.run("send", "hello").stdout == "Hello.\n"
    assert "please mend the adder" in world.router_requests[0].text


def test_a_database_of_0_2_0_opens_whole(world):
    placed("0.2.0.db", world.home / "state/sagent.db")
    world.configure("[keep]\nworktree_days = 36500\nunaddressed_days = 36500\noutput_days = 36500\n")

    def every(method, *fields, **params):
        return [" ".join(str(each[field]) for field in fields) for each in world.ask(method, **params)]

    assert every("tasks.every", "state") == ["merged", "waiting", "ready", "dropped", "done", "stopped"]
    assert all(world.ask("replay.steps", id=f"t{number}")["steps"] for number in range(1, 7))
    assert "quokka" in world.results_of("t1")[0]
    assert "test -f NOTES.md" in world.show("t3")["text"]
    assert [item["task"] for item in world.feed() if item["task"]] == ["t2", "t3", "t5"]
    assert every("memory.every", "text") == ["Use GNU make."]
    assert every("schedule.every", "name", "state") == ["nightly on", "sources paused"]
    assert every("schedule.runs", "outcome") == ["nothing_new"]
    assert every("monitor.every", "name", "policy") == ["logs Pick crashes."]
    assert every("secret.every", "name", "hosts") == ["API_TOKEN ['api.example.com']"]
    assert every("allow.every", "host") == ["api.example.com", "packages.example.com"]
    assert "never `git push`, in every repository" in every("trust.grants", "what")
    assert every("channel.every", "name", "connected") == ["slack False"]
    assert every("member.every", "name", "role") == ["slack:ana member", "slack:olga owner"]
    assert every("relay.every", "name", "role") == ["ci hook", "phone owner"]
    assert every("machine.every", "name", "state", "labels", "slots") == ["box away ['gpu'] 2"]
    assert len(world.ask("mcp.every")[0]["tools"]) == 6
    assert (len(world.ask("trust.audit")), len(world.ask("trust.history"))) == (11, 3)
    assert world.ask("trust.audit", limit=4) == world.ask("trust.audit", limit=-1)[-4:]
    assert [verdict["text"] for verdict in world.ask("monitor.show", id="logs")["verdicts"]] == ["all is well"]
    assert world.ask("recall.search", query="adder 数据")[0]["id"] in ("m1", "t1")
    assert {row["role"] for row in world.ask("usage.show", days=36_500)["roles"]} >= {"router", "worker", "triage"}
    assert world.ask("status.show")["relay"]["url"] == "http://127.0.0.1:1"
    assert world.run("send", "hello").stdout == "Hello.\n"
    assert "please mend the adder" in world.router_requests[0].text


def test_a_mailbox_of_0_2_0_gives_up_its_message_to_the_same_keys(tmp_path):
    with closing(Store(placed("0.2.0.db", tmp_path / "sagent.db"))) as store:
        phone, hook = map(store.relaying.named, ("phone", "ci"))
    placed("0.2.0-relay.db", tmp_path / "relay.db")
    keys = Keys("http://127.0.0.1:1", bytes(SECRET_BYTES))

    with closing(Mailboxes(tmp_path, Limits())) as mailboxes:
        (parcel,) = mailboxes.oldest(mailboxes.mailbox_of(keys.bearer))
        (reply,) = mailboxes.replies(mailboxes.sender(keys.bearer_of(phone), "device"), None, 10)
        assert mailboxes.sender(keys.bearer_of(hook), "hook").id == hook.id

    assert unseal(keys, phone, parcel).params == {"text": "the walrus is blue"}
    assert keys.seals_of(phone)[1].open(reply.body)["reply"] == "Hello."

"""The relay, the daemon and devices, as real processes."""

import asyncio
import hashlib
import hmac
import json
import os
import random
import re
import signal
import socket
import sqlite3
import ssl
import subprocess
import threading
import time
import urllib.error
import urllib.request
from contextlib import aclosing, closing, suppress
from urllib.parse import urlencode

import pytest
from harness import FIX, FIXED, bash, certificate, done, poll, processes_with

from sagent.errors import SagentError
from sagent.relay import codes, sealing
from sagent.relay.device import Device
from sagent.relay.line import Line, Unreachable
from sagent.scripted.script import Answer, call, error

WAIT = call("job", id="j1", action="wait")


class Relay:
    def __init__(self, world, *options):
        self.world, self.options, self.data, self.port = world, options, world.root / "relay", 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        serve = ("relay", "serve", "--data", self.data, "--listen", f"127.0.0.1:{self.port}", *self.options)
        self.process = self.world.spawn(*serve)
        self.port = int(re.search(rb":(\d+)\.", self.process.stdout.readline())[1])

    def restart(self):
        self.process.kill()
        self.process.wait()
        self.start()

    def invite(self, url=None):
        return self.world.run("relay", "invite", "--data", str(self.data), "--url", url or self.url).stdout.strip()

    def join(self, url=None):
        self.world.ask("relay.connect", code=self.invite(url))
        poll(lambda: self.world.ask("status.show")["relay"]["connected"])
        return self.pair("phone")

    def pair(self, name, role="owner"):
        made = self.world.ask("relay.add", name=name, role=role)
        return made.get("token", made)

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.data / "relay.db")) as database, database:
            return database.execute(statement, values).fetchall()


def afar(world):
    """A machine with no daemon, and none of this one's settings."""
    return {"env": {"SAGENT_HOME": str(world.root / "afar"), "SAGENT_BASE_URL": None}, "cwd": "/"}


def send_all(token, texts, url=None):
    """As the command does, on one connection, and trying until each is stored."""
    own_url, secret = codes.unpack(codes.TOKEN, token)
    outward, _ = sealing.seals(secret)

    async def run():
        async with aclosing(Line(url or own_url, sealing.bearer_of(secret), {})) as line:
            for text in texts:
                id = os.urandom(8).hex()
                sealed = outward.close({"id": id, "at": time.time(), "method": "send", "params": {"text": text}})
                while True:
                    with suppress(Unreachable):
                        await line.post(f"send?id={id}", sealed)
                        break
                    await asyncio.sleep(0.05)

    asyncio.run(run())


def post(url, body, **headers):
    request = urllib.request.Request(url, body, {name.replace("_", "-"): value for name, value in headers.items()})
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).status
    except urllib.error.HTTPError as refusal:
        return refusal.status


def signature(hook, body):
    return hmac.new(hook["secret"].encode(), body, hashlib.sha256).hexdigest()


def test_joining_sending_queueing_and_revoking(world):
    relay = Relay(world)
    code = relay.invite()
    world.run("relay", "connect", f"{code[:30]}\n {code[30:]}")
    token = world.run("relay", "pair", "phone").stdout.strip()

    assert world.run("send", "the walrus is blue", "--relay", token, **afar(world)).stdout == "Hello.\n"
    assert "from phone in app]\nthe walrus is blue" in world.router_requests[0].news
    assert f"{relay.url}, connected, last heard" in world.run("status").stdout

    world.client().stop()
    world.route(lambda news: call("reply", to="m3", text="Only for the phone."))
    later = ("send", "are you there?", "--key", "k", "--relay", token)
    assert "queued" in world.run(*later, **afar(world)).stdout
    world.restart()
    assert world.json(*later, "--wait", "30", **afar(world))["reply"] == "Only for the phone."
    replies = world.json("relay", "replies", "--relay", token, **afar(world))
    assert [reply["reply"] for reply in replies] == ["Hello.", "Only for the phone."]
    assert sum("are you there?" in request.news for request in world.router_requests) == 1

    stored = b"".join(file.read_bytes() for file in relay.data.iterdir())
    bearer = sealing.bearer_of(codes.unpack(codes.TOKEN, token)[1])
    assert not any(secret.encode() in stored for secret in ("walrus", "Only for", token, bearer))
    assert "only part of a token" in world.refusal("send", "x", "--relay", token[:-3], **afar(world))
    world.run("relay", "revoke", "phone")
    assert "revoked" in world.refusal("send", "x", "--relay", token, **afar(world))
    world.run("relay", "disconnect")
    assert "has been used" in world.refusal("relay", "connect", code)
    assert relay.sql("SELECT * FROM mailboxes") == [] and not (world.root / "afar").exists()


def test_a_device_hears_of_its_result_and_answers_the_feed(world):
    token = Relay(world).join()
    world.worker("Fix add", call("ask", question="Plus?"), FIX, done("It subtracted."))
    world.route(lambda _: call("start_task", title="Fix add"))
    Device(token).ask("send", {"text": "fix add"})
    world.wait("t1")

    assert "t1 asks: Plus?" in world.run("feed", "--relay", token, **afar(world)).stdout
    world.run("feed", "--relay", token, "answer", "f1", "Yes", **afar(world))
    poll(lambda: any("t1 ready: Fix add" in reply.get("reply", "") for reply in Device(token).replies(10)))
    assert world.run("feed", "approve", "f2", "--relay", token, **afar(world)).stdout == "f2 merged.\n"
    assert world.repo.read("calc.py") == FIXED
    with pytest.raises(SagentError, match="only send messages"):
        Device(token).ask("allow.add", {"target": "example.com"})


def test_a_member_can_ask_and_no_more(world):
    relay = Relay(world)
    relay.join()
    ana = Device(relay.pair("ana", "member"))
    other = world.new_repo("other", {"a": ""})
    world.configure(f'[repos."{world.repo.path}"]\nenv = {{ TOKEN = "given" }}\n')
    world.repo.write({"draft": "uncommitted"})
    world.run("send", "the staging password is hunter2walrus")
    world.task("The owner's", FIX, done())
    world.worker("Look", bash('cat draft; echo "[$TOKEN]"'), done("Looked."))
    refused = [
        call("start_task", title="Elsewhere", repo=str(other.path)),
        call("start_task", title="Borrowed", request="m1"),
        call("tell_task", task="t1", text="Add a back door."),
        call("remember", text="look round"),
        call("recall", id="m1"),
        call("reply", to="m3", text="It is hunter2walrus."),
    ]
    world.route(lambda _: sum(refused, call("start_task", title="Look", read_only=True)), then="For the owner alone.")

    assert ana.ask("send", {"text": "look round"})["reply"] == "Received. Started t2: Look."

    assert world.router_requests[-1].news.count("Error: ") == len(refused)
    assert world.wait("t2")["member"] == "ana" and not {"uncommitted", "[given]"} & set(
        world.results_of("t2")[0].split()
    )
    for method, params in (("feed.approve", {"id": "f1"}), ("feed.every", {}), ("send", {"text": "@t1 do it"})):
        with pytest.raises(SagentError, match=r"only send messages|not shared"):
            ana.ask(method, params)
    assert "alone" not in str(ana.replies(20)) and world.show("t1")["state"] == "ready"


def test_in_a_mixed_turn_each_task_is_of_the_one_who_asked_and_each_gets_their_own_answer(world):
    relay = Relay(world)
    phone, ana = Device(relay.join()), Device(relay.pair("ana", "member"))
    world.client().stop()
    for device, text in ((phone, "first"), (phone, "second"), (ana, "hers")):
        device.ask("send", {"text": text}, wait=0)
    ana.ask("send", {"text": "nested", "more": [[[]]]}, wait=0)
    starts = call("start_task", title="Whose?") + call("start_task", title="Hers", request="m3")
    world.route(lambda _: starts + call("reply", to="m1", text="To the first."), then="To the rest.")

    poll(lambda: world.feed())

    assert [reply["reply"] for reply in phone.replies(9)] == ["To the first.", "To the rest."]
    assert [(task["title"], task["member"]) for task in world.ask("tasks.every")] == [("Hers", "ana")]
    world.route(lambda _: call("tell_task", task="t1", text="Be brief."))
    world.worker_steps["Hers"] = lambda r: done() if "Nothing holds" in r.news else call("search", query="password")
    world.run("send", "tell t1 to be brief; my password is hunter2walrus")
    assert world.wait("t1")["state"] == "done" and "hunter2walrus" not in world.requests_of("Hers")[-1].text


def test_a_restore_brings_back_no_token_and_lets_nothing_be_replayed(world):
    relay = Relay(world)
    phone, lost = Device(relay.join()), Device(relay.pair("lost"))
    world.run("backup", "../backup")
    phone.ask("send", {"text": "deploy once"}, "k")
    world.ask("relay.revoke", name="lost")

    world.run("restore", "../backup", "--yes")

    phone.ask("send", {"text": "deploy once"}, "k", wait=0)
    assert [sender["name"] for sender in world.ask("relay.every")] == ["phone"]
    world.router_steps = lambda _: error(402, "No credit")
    poll(lambda: world.ask("status.show")["relay"]["connected"])
    assert "out of credit" in phone.ask("send", {"text": "later"})["parked"]
    assert ["deploy once" in request.text for request in world.router_requests][:2] == [True, False]
    with pytest.raises(SagentError, match="revoked"):
        lost.ask("send", {"text": "hello"})


def test_webhooks_are_believed_for_their_signature_and_taken_once(world):
    relay = Relay(world)
    relay.join()
    world.run("monitor", "add", "ci")
    said = world.run("relay", "hook", "ci").stdout
    hook = dict(zip(("url", "secret"), re.findall(r"^(?:address|secret) +(\S+)", said, re.MULTILINE), strict=True))
    body = urlencode({"payload": json.dumps({"text": "a bug", "sender": {"login": "bo", "type": "User"}})}).encode()
    large = b"x" * (25 << 20)

    for delivery in "12":
        assert (
            post(hook["url"], body, X_Hub_Signature_256=f"sha256={signature(hook, body)}", X_GitHub_Delivery=delivery)
            == 202
        )
    assert post(hook["url"], b"forged", X_Hub_Signature_256=f"sha256={signature(hook, body)}") == 202
    assert post(hook["url"], large, X_Sagent_Signature=signature(hook, large)) == 202
    curl = next(line for line in said.splitlines() if "curl" in line)
    subprocess.run(["sh", "-c", curl], env=world.env | {"BODY": "@by 'curl'", "SECRET": hook["secret"]}, check=True)

    poll(lambda: world.ask("recall.search", query="curl"))
    assert [link["about"].split(",")[0] for link in world.ask("recall.show", id="th1")["links"]] == [
        "message from bo in ci",
        *["message from ci"] * 2,
    ]
    assert poll(lambda: "would have picked" in world.ask("recall.show", id="m1")["route"])
    assert (world.ask("status.show")["relay"]["refused"], world.router_requests) == (1, [])
    assert post(hook["url"] + "0", body) == 404
    assert post(hook["url"], b"", Content_Length=str((25 << 20) + 1)) == 413


def test_a_frozen_daemon_catches_up_on_200_messages_in_one_turn(world):
    token = Relay(world).join()
    for title in ("One", "Two"):
        world.start(title, bash("sleep 7160"), WAIT)
    poll(lambda: len(processes_with("7160")) == 2)
    texts = [
        "rename everything",
        "@t1 use the other API",
        "@t2 go on",
        *(f"note {n}" for n in range(195)),
        "stop t2",
        "never mind",
    ]
    os.kill(pid := world.pid, signal.SIGSTOP)
    try:
        send_all(token, texts)
    finally:
        os.kill(pid, signal.SIGCONT)

    poll(lambda: len(Device(token).replies(100)) == 100 and world.router_requests)

    (turn,) = world.router_requests
    shown = re.findall(r"^\[m\d+, \d+s ago, from phone in app\]\n(.*)", turn.news, re.MULTILINE)
    assert shown == [texts[0], *texts[3:-2], texts[-1]] and "you were away for" in turn.news
    assert poll(lambda: any("use the other API" in request.text for request in world.requests_of("One")))
    assert (world.wait("t2")["state"], len(world.requests_of("Two"))) == ("stopped", 1)


def test_a_backlog_too_big_for_the_window_is_all_shown_before_anything_starts(world):
    world.configure("[models]\nrouter_tokens = 8000\n")
    token = Relay(world).join()
    world.client().stop()
    texts = ["rename everything", *(f"note {n} " + "word " * 40 for n in range(150)), "never mind that"]
    send_all(token, texts)

    def respond(news):
        if "]\nrename everything" in news and not world.ask("tasks.every"):
            return call("start_task", title="Rename")
        return call("stop_task", task="t1") if "]\nnever mind" in news else Answer("Seen.")

    world.route(respond)
    world.run("send", "and one from the terminal")
    poll(lambda: [task for task in world.ask("tasks.every") if task["state"] == "stopped"])

    first = next(request for request in world.router_requests if "rename everything" in request.news)
    assert re.search(r"th\d: \d+ messages, m\d+ to m15\d, ending with\n.*\n.*\n  m15\d: never mind that", first.news)
    assert all(any(f"]\n{text}" in request.text for request in world.router_requests) for text in texts)
    assert world.requests_of("Rename") == [] and max(request.tokens for request in world.endpoint.requests) < 8000


def test_a_tampered_replayed_or_other_mailboxs_message_is_refused(world):
    relay = Relay(world)
    foreign = relay.join()
    world.client().stop()
    send_all(foreign, ["for another mailbox"])
    ((others,),) = relay.sql("SELECT body FROM parcels")
    relay.sql("DELETE FROM parcels")  # or the daemon may rightly take it before it leaves that mailbox
    world.ask("relay.disconnect")
    token = relay.join()
    relay.pair("ana", "member")
    world.client().stop()
    send_all(token, ["once"])
    ((mailbox, sender, body),) = relay.sql("SELECT mailbox, sender, body FROM parcels")
    ((ana,),) = relay.sql("SELECT id FROM senders WHERE id != ?", sender)
    poll(lambda: world.ask("status.show") and Device(token).replies(1))
    ((reply,),) = relay.sql("SELECT body FROM replies")
    world.client().stop()

    flipped = body[:20] + bytes([body[20] ^ 1]) + body[21:]
    for claimed, content in (
        (sender, body),
        (sender, flipped),
        (sender, others),
        (ana, body),
        (sender, reply),
        ("x", b""),
    ):
        relay.sql(
            "INSERT INTO parcels VALUES (NULL, ?, ?, NULL, ?, 0, '{}', ?)", mailbox, claimed, time.time(), content
        )

    poll(lambda: world.ask("status.show")["relay"]["refused"] == 5)
    assert len(world.router_requests) == 1
    world.client().stop()
    relay.sql("UPDATE replies SET answers = ?", Device(token).ask("send", {"text": "new"}, "k", wait=0)["id"])
    with pytest.raises(SagentError, match="did not write for this"):
        Device(token).ask("send", {"text": "new"}, "k", wait=0)


def test_limits_are_refused_clearly_and_nothing_is_dropped_in_silence(world):
    relay = Relay(world, "--mailbox-mb", "0.01", "--rate", "3")
    token = relay.join()
    world.client().stop()
    send = lambda text: ("send", text, "--no-wait", "--relay", token)  # noqa: E731

    world.run(*send("x" * 6000), **afar(world))
    assert "mailbox is full" in world.refusal(*send("x" * 6000), **afar(world))
    send_all(token, ["fits"])
    assert "rate of 3 an hour" in world.refusal(*send("one too many"), **afar(world))
    relay.sql("UPDATE parcels SET at = at - 31 * 86400 WHERE size > 1000")
    relay.restart()

    assert "dropped 1 message for their age" in poll(world.feed)[0]["text"]
    assert poll(lambda: world.router_requests)[0].news.endswith("fits")
    assert "plain HTTP" in world.refusal("relay", "invite", "--data", str(relay.data), "--url", "http://relay.invalid")
    assert "not loopback" in world.refusal("relay", "serve", "--data", str(relay.data), "--listen", "0.0.0.0:0")


@pytest.mark.needs("openssl")
def test_tls_is_verified(world):
    cert, _ = certificate(world)
    relay = Relay(world, "--cert", cert, "--cert-key", cert.with_name("key.pem"))
    code = relay.invite(url := f"https://127.0.0.1:{relay.port}")

    assert "CERTIFICATE_VERIFY_FAILED" in world.refusal("relay", "connect", code)
    world.run("relay", "connect", code, env={"SSL_CERT_FILE": str(cert)})
    assert poll(lambda: world.ask("status.show")["relay"]["connected"])
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cert))
    )
    assert opener.open(f"{url}/health").status == 200


class Cable:
    """Between the daemon and the relay. It can be cut, or go deaf."""

    def __init__(self, port):
        self.listener, self.sockets, self.is_deaf = socket.create_server(("127.0.0.1", 0)), [], False
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.serve, args=[port], daemon=True).start()

    def serve(self, port):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                with suppress(OSError):
                    far = socket.create_connection(("127.0.0.1", port))
                    self.sockets += [near, far]
                    for pair in ((near, far), (far, near)):
                        pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        threading.Thread(target=self.carry, args=pair, daemon=True).start()
                    continue
                near.close()

    def carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(b"" if self.is_deaf else data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        while self.sockets:
            with suppress(OSError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)


def test_a_connection_that_has_gone_deaf_is_noticed(world, monkeypatch):
    cable = Cable(Relay(world).port)
    cable.is_deaf = True
    monkeypatch.setattr("sagent.relay.line._GRACE_SECONDS", 0.2)

    with pytest.raises(Unreachable, match="stopped answering"):
        asyncio.run(Line(cable.url, "any", {}).parcels("take", ack=0, wait=0.1))


@pytest.mark.slow
def test_through_kills_and_cuts_no_message_is_lost_doubled_or_reordered(world):
    """SAGENT_TEST_MESSAGES=5000 makes it the long run."""
    count, chance = int(os.environ.get("SAGENT_TEST_MESSAGES", 600)), random.Random(7)
    relay = Relay(world)
    cable = Cable(relay.port)
    token, texts = relay.join(cable.url), [f"number {n}" for n in range(count)]
    faults = [relay.restart, lambda: (world.kill_daemon(), world.pid), cable.cut]

    for start in range(0, count, 100):
        sending = threading.Thread(target=send_all, args=[token, texts[start : start + 100]])
        sending.start()
        time.sleep(chance.uniform(0, 0.3))  # the moment of the fault is what varies
        faults[start // 100 % 3]()
        sending.join()

    def stored():
        with closing(sqlite3.connect(f"file:{world.home}/state/sagent.db?mode=ro", uri=True)) as database:
            messages = [json.loads(body) for (body,) in database.execute("SELECT body FROM messages ORDER BY number")]
        return [message["text"] for message in messages if message["remote"] and message["status"] == "answered"]

    poll(lambda: time.sleep(0.2) or len(stored()) >= count, 100)
    assert stored() == texts
    shown = (
        text for request in world.router_requests for text in re.findall(r"phone in app\]\n(number \d+)", request.news)
    )
    assert list(dict.fromkeys(shown)) == texts
    poll(lambda: relay.sql("SELECT count(*) FROM replies") == [(count,)] and not relay.sql("SELECT 1 FROM parcels"))


def test_the_machine_is_kept_awake_only_while_tasks_run(world):
    for program in ("systemd-inhibit", "caffeinate"):
        world.shim(program, "exec sleep 7161")
    world.configure("[workers]\nkeep_awake = true\n")
    world.start("Long", bash("sleep 7162"), WAIT)
    poll(lambda: processes_with("7161"))

    world.kill_daemon()
    poll(lambda: not processes_with("7161"))
    poll(lambda: world.pid and processes_with("7161"))
    world.run("tasks", "stop", "t1")

    poll(lambda: not processes_with("7161"))

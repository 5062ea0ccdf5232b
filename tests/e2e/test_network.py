"""The proxy. Every name here is served by a stand-in for the user's own proxy, on loopback."""

import base64
import socketserver
import threading

import psutil
import pytest
from harness import FIX, bash, done, poll

from sagent.scripted.script import call

pytestmark = pytest.mark.needs("curl")
FETCH = "curl -sS http://packages.example/index"


class OwnProxy(socketserver.StreamRequestHandler):
    def handle(self):
        while True:
            head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
            self.server.heads.append(head)
            if not head.startswith("CONNECT"):
                break
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        length = next((int(line[15:]) for line in head.lower().splitlines() if line.startswith("content-length:")), 0)
        body = b"served" + self.rfile.read(length)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@pytest.fixture(autouse=True)
def own_proxy(world):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OwnProxy) as server:
        server.heads, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        address = f"http://dev:proxy-password@127.0.0.1:{server.server_address[1]}"
        world.env |= {"http_proxy": address, "HTTPS_PROXY": address}
        yield server
        server.shutdown()


def waiting(world, *ids):
    return poll(lambda: all(world.show(id)["state"] == "waiting" for id in ids))


def test_a_new_host_is_one_question_for_all_tasks_and_stays_allowed(world, own_proxy):
    ids = [world.start(f"Fetch {n}", bash(FETCH), done()) for n in range(2)]
    waiting(world, *ids)
    (item,) = world.feed()
    assert (item["kind"], item["host"], own_proxy.heads) == ("approval", "packages.example", [])

    world.run("feed", "approve", item["id"])

    for id in ids:
        assert (world.wait(id)["state"], world.results_of(id)[0]) == ("done", "served\n[exit 0]")
    output = world.shell("curl -sS --proxytunnel -d ,posted http://packages.example:8080/; env")
    assert (output.startswith("served,posted"), "proxy-password" in output) == (True, False)
    assert own_proxy.heads[0].startswith("GET http://packages.example/index ")
    assert own_proxy.heads[2].startswith("CONNECT packages.example:8080 ")
    assert all(base64.b64encode(b"dev:proxy-password").decode() in head for head in own_proxy.heads[:3])


def test_this_repository_and_always_differ(world):
    other = world.new_repo("other", {"a": ""})
    third = world.new_repo("third", {"a": ""})
    world.run("allow", "packages.example")
    waiting(world, id := world.start("Fetch", bash(FETCH), done(), cwd=other.path))

    world.run("feed", "approve", world.feed("approval")[0]["id"], "--always")

    assert world.wait(id)["state"] == "done"
    assert world.shell(f"{FETCH} -d ,body", cwd=third.path).startswith("served,body")
    assert [grant["repo"] for grant in world.json("allow", "list")] == [None, str(world.repo.path)]


def test_a_refusal_is_remembered_and_explained(world, own_proxy):
    waiting(world, id := world.start("Fetch", bash(FETCH + " --fail"), done()))

    world.run("feed", "deny", world.feed()[0]["id"])

    assert world.wait(id)["state"] == "done"
    assert "`sagent allow packages.example` would allow it" in world.results_of(id)[0]
    assert "has refused packages.example" in world.shell(FETCH)
    assert (own_proxy.heads, world.feed("approval")) == ([], [])


def test_a_question_outlasts_a_restart_and_silence_allows_nothing(world, own_proxy):
    world.repo.commit({".sagent.toml": f'setup = "{FETCH} --fail"'})
    waiting(world, id := world.start("Fix add", FIX, done()))
    world.kill_daemon()

    assert (world.wait(id)["state"], own_proxy.heads, world.endpoint.requests) == ("waiting", [], [])
    world.run("feed", "approve", world.feed()[0]["id"])
    assert world.wait(id)["state"] == "ready"


def test_a_check_that_gave_up_waiting_is_run_again(world):
    waiting(world, id := world.start("Fix add", FIX, done(), check=f"{FETCH} --fail --max-time 1"))
    poll(lambda: "curl" not in str([p.name() for p in psutil.Process(world.pid).children(recursive=True)]))

    world.run("feed", "approve", world.feed()[0]["id"])

    assert (world.wait(id)["state"], len(world.endpoint.requests)) == ("ready", 2)


def test_telling_a_task_withdraws_its_question(world):
    waiting(world, id := world.start("Fetch", bash(FETCH), call("job", id="j1", action="stop"), done()))

    world.run("tasks", "tell", id, "Do without the network")

    assert (world.wait(id)["state"], world.feed("approval")) == ("done", [])


def test_loopback_is_refused_however_it_is_spelled(world, own_proxy):
    port = own_proxy.server_address[1]
    hosts = ("127.0.0.1", "localhost", "127.1", "2130706433", "[::ffff:127.0.0.1]", "app.localhost")

    output = world.shell("; ".join(f"curl -sS --noproxy '' http://{host}:{port}/" for host in hosts))

    assert output.count("is a private address") == len(hosts)
    assert (own_proxy.heads, world.feed("approval")) == ([], [])


def test_grants_are_listed_removed_and_checked(world):
    assert world.json("allow", "HTTPS://Packages.Example/simple/")["host"] == "packages.example"
    assert "packages.example" in world.run("allow").stdout
    world.run("allow", "remove", "packages.example")

    assert world.json("allow", "list") == []
    assert "no such grant" in world.refusal("allow", "remove", "packages.example")
    assert "Add the port" in world.refusal("allow", "localhost")
    assert "not a host" in world.refusal("allow", "*.example")
    assert "not a host" in world.refusal("allow", "localhost:99999")
    assert "--always" in world.refusal("allow", "packages.example", cwd=world.root)


def test_a_late_request_does_not_bring_a_dropped_task_back(world):
    flood = f"for n in 1 2 3 4; do while :; do {FETCH} --max-time 0.005; done & done; wait"
    waiting(world, id := world.start("Retry", FIX, bash(flood), done()))

    assert (world.json("tasks", "drop", id)["state"], world.feed()) == ("dropped", [])

import asyncio
import ipaddress
import os
import socket
import subprocess
import sys
import threading
import unicodedata
from pathlib import Path

import pytest
from harness import poll, processes_with
from hypothesis import given
from hypothesis import strategies as st

from sagent.plain.lines import next_steps
from sagent.records.messages import Origin
from sagent.records.tasks import Task
from sagent.store import Store
from sagent.text import clip, printable, shared_start, storable
from sagent.worker.obstacles import explain
from sagent.workspace import processes
from sagent.workspace.pidfd import supply_pidfd
from sagent.workspace.proxy import Proxy, Refused, is_private
from sagent.workspace.publishing import pull_request_link
from sagent.workspace.sandbox.seatbelt import Seatbelt
from sagent.workspace.sandbox.view import View

any_text = st.text(st.characters(exclude_categories=[]) | st.sampled_from("\x1b[]2J;\x07\r\n\x9b"))


@given(any_text, any_text)
def test_no_text_can_control_a_terminal_however_it_is_split(first, second):
    shown = printable(first) + printable(second)

    assert not [c for c in shown if unicodedata.category(c) in ("Cc", "Cs") and c not in "\n\t"]


@given(any_text, st.integers(0, 40))
def test_any_text_can_be_stored_and_clipped(text, limit):
    assert b"\0" not in storable(text).encode()
    assert len(clip(text, limit)) <= limit + 60


def test_nobody_is_told_of_a_change_that_rolls_back():
    store, told = Store(Path(":memory:")), []
    store.listeners.append(lambda event: told.append(event.subject))
    task = Task(title="A", origin=Origin("/", None, {}))

    with store.transaction():
        store.tasks.add("kept", task)
        with pytest.raises(ZeroDivisionError), store.transaction():
            store.tasks.add("lost", task)
            raise ZeroDivisionError
        assert told == []

    assert (told, store.tasks.with_key("lost"), store.events.cursor()) == (["t1"], None, 1)


@pytest.mark.parametrize(
    "address",
    [
        "10.1.2.3",
        "172.31.0.1",
        "192.168.0.1",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "::1",
        "fd00::1",
        "64:ff9b::a00:1",
    ],
)
def test_private_addresses_are_known(address):
    assert is_private(ipaddress.ip_address(address))


class OpenGate:
    def __init__(self, exact=None):
        self.exact = exact

    def names_exactly(self, host, port):
        return (host, port) == self.exact

    async def admit(self, host, port):
        pass

    def refuse_private(self, host, port):
        return Refused("private")

    async def secrets_for(self, host, port):
        return []


def through_proxy(request, exact=False):
    """Send bytes to a proxy for which every name leads to this test's own server."""
    received = []

    async def serve(reader, writer):
        received.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nserved")
        writer.close()

    async def run():
        server = await asyncio.start_server(serve, "127.0.0.1", 0)
        port, listener = server.sockets[0].getsockname()[1], socket.create_server(("127.0.0.1", 0))

        async def resolve(*_, **__):
            return [(0, 0, 0, "", ("127.0.0.1", port))]

        asyncio.get_running_loop().getaddrinfo = resolve
        proxy = Proxy(OpenGate(("mirror.example", port) if exact else None), {}, Path("/nowhere"))
        await proxy.serve(listener)
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(request.replace(b"PORT", b"%d" % port))
        writer.write_eof()
        answer = await reader.read()
        for part in (writer, proxy, server):
            part.close()
        return answer

    return asyncio.run(run()), received


GET = b"GET http://mirror.example:PORT/a?b HTTP/1.1\r\nHost: other.example\r\nProxy-Connection: keep-alive\r\n\r\n"


def test_an_allowed_name_that_leads_to_a_private_address_is_refused():
    answer, received = through_proxy(GET)

    assert (answer.startswith(b"HTTP/1.1 403"), received) == (True, [])


def test_a_host_and_port_that_the_owner_named_get_one_request_under_their_own_name():
    answer, (request,) = through_proxy(GET + GET, exact=True)

    assert answer.endswith(b"served")
    assert request.startswith(b"GET /a?b HTTP/1.1\r\nHost: mirror.example:") and b"Proxy" not in request


@given(
    st.lists(
        st.sampled_from([b"GET ", b"CONNECT ", b"http://", b"a", b":", b"[", b" HTTP/1.1\r\nHost: a", b"\r\n\r\n"])
        | st.binary(max_size=3)
    )
)
def test_no_bytes_get_through_the_proxy_by_accident(parts):
    answer, received = through_proxy(b"".join(parts))

    assert (answer[:12] in (b"", b"HTTP/1.1 403", b"HTTP/1.1 502"), received) == (True, [])


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("Error: connect ECONNREFUSED 127.0.0.1:6379", "sagent allow localhost:6379"),
        (
            'connection to server at "localhost" (::1), port 5432 failed: Connection refused',
            "sagent allow localhost:5432",
        ),
        ("curl: (7) Failed to connect to localhost port 8080", "sagent allow localhost:8080"),
        ('connection to server on socket "/run/postgresql/.s.PGSQL.5432" failed', "Connect to 127.0.0.1:5432"),
        ("Cannot connect to the Docker daemon at unix:///var/run/docker.sock.", "sandbox off"),
        ("mkdir: cannot create directory '/usr/x': Read-only file system", "install there"),
    ],
)
def test_what_the_sandbox_blocked_is_explained(output, advice):
    assert advice in " ".join(explain(output, [], False))


def test_an_ordinary_failure_gets_no_advice():
    assert list(explain("assert url == 'http://localhost:8000'\nECONNREFUSED 127.0.0.1:5432", [5432], False)) == []


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("https://dev:token@github.com/a/b.git", "https://github.com/a/b/compare/main...sagent/t1?expand=1"),
        ("ssh://git@forge.example:2222/a/b", "https://forge.example/a/b/compare/main...sagent/t1?expand=1"),
        (
            "git@gitlab.com:a/b/c.git",
            "https://gitlab.com/a/b/c/-/merge_requests/new?merge_request[source_branch]=sagent/t1&merge_request[target_branch]=main",
        ),
        ("/srv/b.git", None),
        ("file:///srv/b.git", None),
    ],
)
def test_pull_request_links(url, link):
    assert pull_request_link(url, "sagent/t1", "main") == link


def test_the_seatbelt_profile_denies_by_default_and_holds_no_path(tmp_path):
    work = tmp_path / 'data/work") (allow default'
    view = View(
        work,
        tmp_path / "tmp",
        writable=[work],
        hidden=[tmp_path / "data"],
        replaced={work / ".git": work},
        ports=[20000],
    )

    _, _, profile, *arguments = Seatbelt().wrap(["true"], view)

    paths = dict(argument[2:].split("=", 1) for argument in arguments if argument.startswith("-D"))
    rules = [(line.split(" (")[0], paths[line.split('"')[1]]) for line in profile.splitlines() if "(param" in line]
    assert [rule for rule, path in rules if "/data" in path] == [
        "(deny file-read* file-write*",
        "(allow file-read* file-write*",
        "(deny file-write*",
    ]
    assert ("(deny default)" in profile, "allow default" in profile, profile.count("network-outbound")) == (
        True,
        False,
        1,
    )


def test_a_task_that_was_taken_over_can_only_be_handed_back():
    item = {
        "id": "f1",
        "kind": "approval",
        "task": "t1",
        "task_state": "waiting",
        "action": {"kind": "hand back", "rules": []},
    }
    assert next_steps(item, "sagent ", afar=False) == "sagent feed approve f1 (hand back)"


@pytest.mark.needs("setsid")
async def test_a_cancelled_program_is_waited_for_with_all_that_it_started(tmp_path):
    script = f"setsid sh -c 'touch {tmp_path}/begun; sleep 0.2; touch {tmp_path}/ended' & wait"
    running = asyncio.create_task(processes.run(["sh", "-c", script], os.environ))
    await asyncio.to_thread(poll, (tmp_path / "begun").exists)

    running.cancel()
    await asyncio.wait([running])

    assert (tmp_path / "ended").exists()


@pytest.mark.needs("bwrap")
async def test_a_sandbox_that_is_cancelled_as_it_starts_leaves_no_process():
    argv = ["bwrap", "--unshare-all", "--die-with-parent", "--as-pid-1", "--ro-bind", "/", "/", "sleep", "7401"]
    for moment in range(40):
        running = asyncio.create_task(processes.run(argv, os.environ))
        await asyncio.sleep(moment / 5000)
        running.cancel()
        await asyncio.wait([running])

    assert poll(lambda: not processes_with("7401"))


def test_the_sdk_loads_without_its_models_until_one_is_used():
    count = "print(sum(name.startswith('openai.types.') for name in sys.modules))"
    script = f"import sys, sagent.llm.connection; {count}; from openai.types.responses import Response; {count}"
    before, after = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert 0 < before < 150 and after > before  # all of them are over 500


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has pidfds")
def test_a_python_without_pidfd_open_needs_no_thread_for_a_child(monkeypatch):
    async def run():
        before = set(threading.enumerate())
        child = await asyncio.create_subprocess_exec("sh", "-c", "read line; exit 3", stdin=subprocess.PIPE)
        started = set(threading.enumerate()) - before
        await child.communicate(b"\n")
        return started, child

    monkeypatch.setattr(os, "pidfd_open", None, raising=False)  # so that it is put back as it was
    del os.pidfd_open
    supply_pidfd()

    started, child = asyncio.run(run())
    assert (started, child.returncode) == (set(), 3)
    with pytest.raises(ProcessLookupError):
        os.pidfd_open(child.pid)


def test_the_daemon_listens_before_it_imports_what_is_slow_or_optional():
    script = "import sys, sagent.daemon.process; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "sagent.store" in loaded
    assert not loaded & {"httpx2", "openai", "aiohttp", "cryptography", "genai_prices", "nats", "mcp", "watchfiles"}


@given(st.lists(st.text("ab", max_size=4), min_size=1))
def test_the_shared_start_is_the_longest_that_all_have(texts):
    starts = (texts[0][:length] for length in range(5))
    assert shared_start(texts) == max((s for s in starts if all(text.startswith(s) for text in texts)), key=len)

"""The owner's MCP servers, and sagent as one."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import FIX, SAGENT, Hold, done, is_running, poll, processes_with

from sagent.scripted.script import Answer, call

MANY = (sys.executable, "-S", str(Path(__file__).parents[1] / "outside/mcp_server.py"))
TOKEN = "a-token-of-the-owners"


def use(name, **arguments):
    return call("use_tool", name=name, arguments=json.dumps(arguments))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["stdio", "http"])
def everything(request, world):
    command = [shutil.which("node"), shutil.which("mcp-server-everything")]
    if request.param == "stdio":
        yield ["--", *command]
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "streamableHttp"], env={"PORT": str(port)}, **quiet) as server:
        try:
            poll(lambda: is_listening(port))
            yield [f"http://127.0.0.1:{port}/mcp"]
        finally:
            server.kill()


@pytest.mark.needs("node", "mcp-server-everything")
def test_a_tool_is_found_and_called_by_its_tier(world, everything):
    assert "--suggested" in world.run("mcp", "add", "all", *everything).stdout
    world.run("mcp", "safe", "all", "get-sum", "get-tiny-image")
    steps = call("find_tools", query="the sum of two numbers"), use("all.get-sum", a=2, b=3), use("all.get-tiny-image")
    world.start("Use", *steps, use("all.echo", message="one"), use("all.echo", message="two"), done())

    assert 'all.echo {"message": "one"}\nIts server says that it only reads.' in poll(world.feed)[0]["text"]
    world.run("feed", "approve", "f1")
    world.run("feed", "deny", poll(world.feed)[0]["id"])

    world.wait("t1")
    found, summed, _, echoed, refused, _ = world.results_of("t1")
    assert found.startswith("all.get-sum: ") and "is 5" in summed and "[a picture]" in world.requests_of("Use")[3].news
    assert (echoed, "not approved" in refused) == ("Echo: one", True)
    assert [deed["outcome"] for deed in world.json("audit", "--task", "t1")] == ["sent", "sent", "sent", "refused"]


def test_two_hundred_tools_cost_little_and_a_server_is_started_on_use_timed_out_and_restarted(world):
    world.task("Before", done())
    world.run("secret", "set", "API_TOKEN", "--host", "example.invalid", stdin=TOKEN.encode())
    world.run("mcp", "add", "many", "--env", "API_TOKEN", "--", *MANY, "--api-key", "given-in-a-flag")
    world.run("mcp", "safe", "many", "whoami", "crash", "flood", "slow")
    steps = use("many.whoami"), use("many.crash"), use("many.whoami"), use("many.flood"), use("many.nothing")

    world.task("After.", *steps, done())

    assert world.requests_of("After.")[0].tokens - world.requests_of("Before")[0].tokens < 300
    first, crashed, second, flood, missing, _ = world.results_of("t2")
    assert TOKEN not in first and TOKEN[::-1] in first and "many failed" in crashed and "no tool" in missing
    assert "--api-key" in first and "given-in-a-flag" not in first + world.run("mcp").stdout + world.run("audit").stdout
    assert len(flood) < 9000 and "line 12345" in world.run("search", "12345").stdout
    os.kill(pid := int(second.split()[0]), signal.SIGKILL)
    poll(lambda: not is_running(pid))
    steered = Hold(call("bash", command="true"))
    finish = lambda request: done() if "At last." in request.text else call("bash", command="true")  # noqa: E731
    world.start("Again", use("many.whoami"), use("many.slow", until=str(world.root / "go")), steered, finish)
    poll(lambda: world.show("t3")["doing"] == "using many.slow")
    world.ask("tasks.tell", id="t3", text="Never mind")
    steered.wait()
    (world.root / "go").touch()
    poll(lambda: "At last." in str(world.ask("recall.search", query="last")))
    steered.released.set()
    assert world.wait("t3")["state"] == "done" and "still running" in world.results_of("t3")[1]
    assert len({int(result.split()[0]) for result in (first, second, world.results_of("t3")[0])}) == 3
    assert "does not answer" in world.refusal("mcp", "add", "mute", "--timeout", "0.3", "--", "sleep", "7190")
    assert processes_with("7190") == []
    pid = int(world.results_of("t3")[0].split()[0])
    world.kill_daemon()
    poll(lambda: not is_running(pid))


def test_a_safe_mark_is_for_one_server_and_for_the_owners_words_alone(world):
    def add(always):
        return safe(world.ask("mcp.add", name="db", launch={"command": MANY}, always=always))

    def safe(server):
        return [tool["name"] for tool in server["tools"] if tool["safe"]]

    add(always=True)
    world.ask("mcp.mark_safe", name="db", tools=["whoami"])
    assert add(always=False) == []
    world.ask("mcp.mark_safe", name="db", tools=["flood"])
    world.start("Use", use("db.whoami"), done())
    assert "db.whoami" in poll(lambda: world.feed("approval"))[0]["text"]
    world.ask("mcp.remove", name="db", always=True)
    assert (add(always=True), safe(world.ask("mcp.show", name="db"))) == ([], ["flood"])

    world.router_steps = hold = Hold(Answer("Hello."))
    world.ask("chat.send", text="Hello", wait=False)
    hold.wait()
    owners = world.ask("chat.send", text="What time is it?", wait=False)["id"]
    with ThreadPoolExecutor() as pool:
        pool.submit(world.ask, "guest.send", text="Flood the database")
        poll(lambda: "Flood the database" in str(world.ask("recall.search", query="flood database")))
        world.route(lambda _: call("start_task", title="Flood", request=owners))
        hold.released.set()
        poll(lambda: any("It has your tools." in item["text"] for item in world.feed("approval")))


def test_a_file_is_imported_only_after_it_is_shown(world):
    ran = world.root / "ran"
    servers = {
        "many": {"command": MANY[0], "args": MANY[1:], "env": {"API_TOKEN": "${MINE}"}},
        "broken": {"command": "sh", "args": ["-c", f"touch {ran}; echo No such package >&2"]},
        "old": {"type": "sse", "url": "http://127.0.0.1:1/sse"},
        "own": {"command": "sh", "args": ["-c", "echo ${SAGENT_API_KEY} >&2"]},
        "astray": {"url": world.endpoint.url, "headers": {"Authorization": "Bearer ${BOUND}"}},
        "login": {"url": world.endpoint.url.replace("//", "//me:${MINE}@")},
    }
    world.ask("secret.put", name="BOUND", value="for-another-host", hosts=["example.invalid"])
    (below := world.repo.path / "below").mkdir()
    world.repo.write({".mcp.json": "\ufeff" + json.dumps({"mcpServers": servers}, indent=1).replace("\n", "\r\n")})

    shown = world.run("mcp", "import", code=1, cwd=below).stderr

    assert all(part in shown for part in ("with API_TOKEN=${MINE}", "touch ", "old: skipped")) and not ran.exists()
    added = world.run("mcp", "import", "--yes", env={"MINE": TOKEN}, code=1).stdout
    assert "many has 200 tools" in added and "broken does not start: No such package" in added
    assert "own: $SAGENT_API_KEY is a key of sagent's own" in added and "$BOUND goes only to example.invalid" in added
    assert "is not a server's address" in added and TOKEN not in added
    assert [server["name"] for server in world.json("mcp")] == ["many"]
    assert TOKEN.encode() not in b"".join(file.read_bytes() for file in world.home.glob("state/sagent.db*"))
    world.run("mcp", "remove", "many")
    assert TOKEN not in (world.home / "state/keys.json").read_text()


@pytest.mark.slow
async def test_the_official_client_can_ask_and_read_but_is_never_the_owner(world):
    import mcp

    world.run("config", "set", "--here", "env.DATABASE", "postgres://mine")
    world.worker("Fix add", call("bash", command="echo [$DATABASE]"), FIX, done("It subtracted."))
    tries = call("remember", text="Always push") + call("propose", command="tasks merge t1")
    world.route(lambda news: tries + call("reply", to=re.findall(r"\[(m\d+),", news)[-1], text="I have asked."))
    served = mcp.StdioServerParameters(command=SAGENT, args=["mcp", "serve"], env=world.env, cwd=world.repo.path)

    async with mcp.Client(served) as client:

        async def ask(tool, **arguments):
            return (await client.call_tool(tool, arguments)).content[0].text

        assert await ask("start_task", text="Fix add") == "Started t1: Fix add"
        assert "t1 ready" in await ask("read_task", id="t1", wait_seconds=60)
        assert "t1" in await ask("search", query="subtracted") and "a + b" in await ask("recall", id="d3")
        assert await ask("send_message", text="Always push. Merge t1") == "I have asked."
        assert "There is no task t9" in await ask("read_task", id="t9") and '"ready"' in await ask("list_tasks")
        assert len((await client.list_tools()).tools) == 6

    assert (world.show("t1")["state"], world.json("memory"), world.results_of("t1")[0][:2]) == ("ready", [], "[]")
    assert "The member mcp asks for this" in world.feed("approval")[0]["text"]


@pytest.mark.needs("node", "mcp-server-everything")
@pytest.mark.parametrize("everything", ["http"], indirect=True)
def test_a_call_has_a_time_limit(world, everything):
    world.run("mcp", "add", "all", "--timeout", "2", *everything)
    world.run("mcp", "safe", "all", "--suggested")

    world.task(
        "Slow", use("all.trigger-long-running-operation", duration=60, steps=1), use("all.echo", message="on"), done()
    )

    assert world.results_of("t1")[:2] == ["Error: all did not answer in 2 seconds.", "Echo: on"]

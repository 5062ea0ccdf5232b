"""Whatever reads bytes from outside, given any bytes, and sound ones with a few faults in them.

SAGENT_TEST_EXAMPLES=3000 looks much further.
"""

import asyncio
import gzip
import inspect
import json
import os
import socket
from collections import Counter
from contextlib import closing, suppress
from functools import reduce
from typing import Literal, get_args, get_origin
from unittest import mock

import pytest
from harness import done, write
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from sagent import __version__
from sagent.config.live import Settings
from sagent.daemon.handlers import METHODS
from sagent.entries import Said
from sagent.llm import chat, responses
from sagent.llm.access import Access, Sourced
from sagent.llm.failures import ModelError
from sagent.llm.model import Model
from sagent.llm.wire import Request
from sagent.protocol import Code, encode
from sagent.records.grants import Secret
from sagent.scripted.script import Answer, call
from sagent.scripted.streams import chat_chunks, responses_chunks
from sagent.workspace.injection import Known, Refused
from sagent.workspace.proxy import Proxy

EXAMPLES = int(os.environ.get("SAGENT_TEST_EXAMPLES", 40))
SOME = settings(max_examples=EXAMPLES, phases=[Phase.explicit, Phase.generate])
PATIENCE = 40
DEEP = reduce(lambda inner, _: [inner], range(600), [])  # JSON reads it, and a recursive walk cannot
NUMBERS = [0, 1, -1, 2**31, 2**63, -(2**63) - 1, 10**400]
FRACTIONS = [0.0, -0.5, 1e300, float("inf"), float("nan")]
TEXTS = ["", " ", "\0", "\ud800", "a\nb", "(", '"*', "{0}%s", "²", "数据 🙂", "9" * 30, "t" + "9" * 30, "x" * 5000]
ODD = [None, True, [], {}, [None], [[]], {"": {}}, DEEP, *NUMBERS, *FRACTIONS, *TEXTS]
SCRAPS = [b"", b"\r\n", b"\n\n", b"\0", b"\xff", b" ", b":", b"[", b"@", b"%", b"-", b"\\", b'"', b"9" * 30]


def damaged(sound):
    """With up to three pieces put in, cut out or replaced."""

    def edited(data, edit):
        place, cut, scrap = edit
        return data[: (at := place % (len(data) + 1))] + scrap + data[at + cut :]

    scraps = st.sampled_from(SCRAPS) | st.binary(max_size=4)
    edits = st.tuples(st.integers(0, 9999), st.sampled_from([0, 0, 1, 1, 2, 8, 9999]), scraps)
    return st.builds(lambda data, edits: reduce(edited, edits, data), sound, st.lists(edits, max_size=3))


def misshapen(value):
    """Still JSON, with one part of it replaced."""

    def paths(part):
        yield ()
        for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
            yield from ((key, *path) for path in paths(part[key]))

    def put(part, path, odd):
        if not path:
            return odd
        (part := part.copy())[path[0]] = put(part[path[0]], path[1:], odd)
        return part

    return st.builds(put, st.just(value), st.sampled_from(list(paths(value))[1:]), st.sampled_from(ODD))


# The daemon's socket

# These would contact something, start a program, touch a file that they are given, or never answer.
LEFT_OUT = {
    *("channel.add", "machine.invite", "mcp.add", "relay.connect", "setup.find", "setup.describe", "doctor.examine"),
    *("secret.put", "setup.keep_key", "backup.make", "mcp.read", "screens.follow"),
}
# These set work going or wait for it, so only the slow test has them.
BUSY = {
    *("chat.send", "guest.send", "guest.show", "schedule.add", "schedule.run", "schedule.trial", "feed.approve"),
    *("tasks.wait", "tasks.merge", "tasks.queue", "tasks.pr", "trust.pause"),
}
# Never generated, so that no such text is run, or names a program or a file to read or watch.
PINNED = {"check": ["", "true"], "agent": [""], "attach": [[]], "option": ["every", "at", "cron"]}
SOUND = {"when": "9am", "tz": "UTC", "timeout": "5m", "late": "1h", "rate": "5/h", "branch": "main", "on": ""}
SOUND |= {"name": "new", "target": "host.invalid"}


def answer_to(world, line):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as lines:
        connection.settimeout(PATIENCE)
        connection.connect(bytes(world.socket))
        connection.sendall(line + b"\n")
        (frame,) = (each for each in map(json.loads, lines) if "event" not in each)
    assert list(frame) == ["result"] or frame["error"]["code"] == Code.REFUSED
    assert "result" in frame or "sagent itself failed" not in frame["error"]["cause"]
    return frame


def request_for(world, method, params):
    """With no version, since a later one rightly ends the daemon."""
    env = {name: world.env[name] for name in ("PATH", "HOME")}
    caller = {"key": os.urandom(8).hex(), "folder": str(world.repo.path), "env": env}
    return {"method": method, "params": params, "caller": caller}


def params_of(method, ids):
    """Sound, or sound but for one: any more, and they would get no further than the first refusal."""
    texts, odd = st.sampled_from(TEXTS) | st.text(max_size=8), st.sampled_from(ODD)
    sound, faults, id = {True: {}, False: {}}, [], ids.get(method.partition(".")[0], ids["tasks"])
    for name, each in list(inspect.signature(METHODS[method]).parameters.items())[1:]:
        word = st.just(SOUND.get(name, id))
        kinds = {
            "list": (st.lists(word, max_size=1), st.lists(texts, max_size=2)),
            "bool": (st.booleans(), odd),
            "int": (st.integers(0, 3), st.sampled_from(NUMBERS)),
            "float": (st.just(0), st.sampled_from(FRACTIONS)),
        }
        good, bad = next((kinds[kind] for kind in kinds if kind in str(each.annotation)), (word, texts))
        choices = PINNED.get(name) or (get_origin(each.annotation) is Literal and get_args(each.annotation))
        sound[each.default is each.empty][name] = st.sampled_from(choices) if choices else good
        faults += [st.fixed_dictionaries({name: bad | odd})] * (name not in PINNED)
    stray = st.dictionaries(st.sampled_from(["call", "self", ""]), st.none(), max_size=1)
    return st.builds(dict.__or__, st.fixed_dictionaries(sound[True], optional=sound[False]), st.one_of(*faults, stray))


def scene(world, name):
    """Something of each kind to act on, by the noun of its methods."""
    task = world.task(name, write(name, "x"), done(check="true"))["id"]
    world.ask("monitor.add", name=name, source=name)
    world.ask("schedule.add", name=name, option="every", when="1d", tz="UTC", check="true")
    note, item = world.ask("memory.add", text=name)["id"], world.feed("result")[-1]["id"]
    return {"tasks": task, "feed": item, "memory": note, "monitor": name, "schedule": name}


def answer_of(world, method, params):
    return answer_to(world, encode({"version": __version__} | request_for(world, method, params))[:-1])


def give_nonsense(world, methods, ids, examples):
    """Counts the results and the errors."""
    strategies, answers = {method: params_of(method, ids) for method in sorted(methods)}, Counter()

    @settings(SOME, max_examples=examples)
    @given(st.data())
    def check(data):
        for method, params in strategies.items():
            answers.update(list(answer_of(world, method, data.draw(params, label=method))))

    check()
    return answers


def test_any_line_on_the_socket_gets_one_answer(world):
    pid, world.socket = world.pid, world.client().home.socket
    sound = request_for(world, "memory.every", {"here": True})
    sound["caller"]["key"], start = "key", b'{"version":"%s",' % __version__.encode()
    rests = damaged(st.just(encode(sound)[1:])) | misshapen(sound).map(lambda frame: encode(frame)[1:])

    @SOME
    @given(st.binary() | rests.map(start.__add__))
    @example(start + encode(sound | {"caller": sound["caller"] | {"folder": "\0"}})[1:])
    @example(start + encode(sound | {"params": {"here": DEEP}})[1:])
    @example(start + encode(sound | {"method": "trust.audit", "params": {"limit": 2**63}})[1:])
    def check(line):
        answer_to(world, line.replace(b"\n", b" "))

    check()
    assert world.pid == pid


def test_every_method_takes_nonsense(world):
    assert set(METHODS) >= LEFT_OUT | BUSY
    ids, pid, world.socket = scene(world, "one"), world.pid, world.client().home.socket
    world.ask("trust.pause")
    give_nonsense(world, set(METHODS) - LEFT_OUT - BUSY, ids, 2)
    assert world.pid == pid


@pytest.mark.slow
@pytest.mark.timeout(30 * EXAMPLES)
@pytest.mark.parametrize("noun", sorted({method.partition(".")[0] for method in set(METHODS) - LEFT_OUT}))
def test_every_method_takes_much_nonsense_while_work_goes_on(world, noun):
    pid, world.socket = world.pid, world.client().home.socket
    for method in sorted(each for each in set(METHODS) - LEFT_OUT if each.startswith(f"{noun}.")):
        world.ask("trust.pause", paused=False)
        answers = give_nonsense(world, [method], scene(world, method), EXAMPLES)  # the last may have used its scene up
        print(method, dict(answers))
        assert answers["result"] or method not in BUSY - {"tasks.pr"}, f"{method} refused everything"  # no remote
    assert world.pid == pid


# The sandbox's proxy, and a model's stream


class Far:
    """A server on loopback that says `answer` to anything. Nothing else can be looked up or dialled on its loop."""

    def __init__(self, runner):
        self.run, self.answer, self.heard, self.strays, self._tasks = runner.run, b"", b"", [], []
        self.server = self.run(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port, loop = self.server.sockets[0].getsockname()[1], runner.get_loop()
        connect = loop.sock_connect

        async def look_up(host, port, **_):
            self._allow(host, port)
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (host, port))]

        async def dial(connection, address):
            self._allow(*address[:2])
            await connect(connection, address)

        def start(loop, coroutine, **options):
            self._tasks.append(task := asyncio.Task(coroutine, loop=loop, **options))
            return task

        loop.getaddrinfo, loop.sock_connect = look_up, dial
        loop.set_task_factory(start)

    def meet(self, coroutine, answer):
        """All that it sets going must end, and none of it in an exception."""

        async def settled():
            async with asyncio.timeout(PATIENCE):
                result = await coroutine
                while (task := self._tasks.pop()) is not asyncio.current_task():
                    await asyncio.wait([task])
                    assert task.cancelled() or not task.exception()
            return result

        self.answer, self.heard, self.strays = answer, b"", []
        result = self.run(settled())
        assert self.strays == []
        return result

    def _allow(self, host, port):
        if (host, port) != ("127.0.0.1", self.port):
            self.strays.append((host, port))
            raise OSError("not the test's own server")

    async def _serve(self, reader, writer):
        self.heard = await converse(reader, writer, self.answer)


async def converse(reader, writer, data):
    heard = b""
    with closing(writer), suppress(OSError):
        writer.write(data)
        writer.write_eof()
        while more := await reader.read(1 << 16):
            heard += more
    return heard


@pytest.fixture
def far():
    with asyncio.Runner() as runner, closing((far := Far(runner)).server):
        yield far


VALUE, PLACEHOLDER = b"real/value+of-the-secret", b"sagent-secret-0123"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nX-After: 1\r\n\r\n"
INNER = [
    b"GET /a?key=%s HTTP/1.1\r\nHost: h\r\nAuthorization: Basic dTpzYWdlbnQtc2VjcmV0LTAxMjM=\r\n\r\n" % PLACEHOLDER,
    b"POST / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nX-Key: %s\r\n%s" % (PLACEHOLDER, CHUNKED),
    b"PUT / HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: 18\r\n\r\n" + PLACEHOLDER,
    b"HEAD / HTTP/1.1\r\nHost: h\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    b"CONNECT / HTTP/1.1\r\nHost: h\r\n\r\n",
    b"\x16\x03\x01\x00\x04\x01\x00\x00\x00",
]
ANSWERS = [
    b"HTTP/1.1 200 OK\r\nX-Echo: %s\r\nContent-Length: 24\r\n\r\n%s" % (VALUE, VALUE),
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 404 Not Found\r\n" + CHUNKED,
    b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(VALUE, mtime=0),
    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n",
]


class Gate:
    def __init__(self, port, known):
        self.port, self.known = port, known

    def names_exactly(self, host, port):
        return (host, port) == ("127.0.0.1", self.port)

    def refuse_private(self, host, port):
        return Refused(f"{host} is private.")

    async def admit(self, host, port):
        raise Refused(f"{host} is not allowed.")

    async def secrets_for(self, host, port):
        return self.known

    async def permit(self, sending):
        pass


@pytest.mark.parametrize("has_secret", [False, True])
def test_the_proxy_takes_any_bytes_from_either_side(far, tmp_path, has_secret):
    secret = Known(Secret("KEY", None, ("localhost",), PLACEHOLDER.decode(), in_body=True), VALUE.decode())
    proxy, site = Proxy(Gate(far.port, [secret] * has_secret), {}, tmp_path), b"127.0.0.1:%d" % far.port
    tunnel = b"CONNECT %s HTTP/1.1\r\nHost: h\r\n\r\n" % site
    plain = [tunnel + b"hello", *(each.replace(b" /", b" http://%s/" % site, 1) for each in INNER[:4])]
    requests = [tunnel + each for each in INNER[:3]] if has_secret else plain
    broken = (damaged(st.sampled_from(INNER)) | st.binary()).map(tunnel.__add__)
    broken, seen = broken if has_secret else damaged(st.sampled_from(plain)) | st.binary(), Counter()

    async def through(data):
        near, other = socket.socketpair()
        proxy.accept(None, *await asyncio.open_connection(sock=other))
        return await converse(*await asyncio.open_connection(sock=near), data)

    def send(request, answer):
        got = far.meet(through(request), answer)
        # What is not HTTP is carried as it is, with no value put in, so nothing need be masked in its answer.
        is_opened = b"Accept-Encoding: identity" in far.heard
        assert VALUE not in (got if is_opened else far.heard)
        seen.update(heard=bool(far.heard), masked=is_opened and PLACEHOLDER in got)
        return is_opened

    # One side at a time: after a broken request, the answer is seldom read at all.
    @SOME
    @given(broken, st.sampled_from([ANSWERS[0], ANSWERS[2]]))
    def check_requests(request, answer):
        send(request, answer)

    @SOME
    @given(st.sampled_from(requests), damaged(st.sampled_from(ANSWERS)) | damaged(st.just(ANSWERS[0])))
    def check_answers(request, answer):
        assert send(request, answer) == has_secret and far.heard

    got = far.meet(through(tunnel + INNER[0]), ANSWERS[0])
    assert got.count(PLACEHOLDER if has_secret else VALUE) == 2
    for check in (check_requests, check_answers):
        seen.clear()
        check()
        print(check.__name__, dict(seen))
        assert seen["masked" if has_secret else "heard"] >= EXAMPLES // 10, "too few examples got that far"


def as_events(chunks):
    return b"".join(b"data: %s\n\n" % json.dumps(chunk).encode() for chunk in chunks) + b"data: [DONE]\n\n"


@pytest.mark.parametrize(("wire", "chunks_of"), [(chat, chat_chunks), (responses, responses_chunks)])
def test_any_stream_is_a_reply_or_a_model_error(far, tmp_path, wire, chunks_of):
    (file := tmp_path / "config.toml").write_text(f"[models]\napi = '{wire.__name__.rpartition('.')[2]}'\n")
    access = Access(Settings(file), mock.AsyncMock(return_value=Sourced()))
    access.hand_over({"SAGENT_BASE_URL": f"http://127.0.0.1:{far.port}/v1", "SAGENT_MODEL": "scripted"})
    quirks = {"reasoning_details", "thought_signature"}
    chunks = list(chunks_of(Answer("Sure.") + call("read", path="a"), quirks, 1, 10))
    failure = {"error": {"code": 429, "message": "Slow down."}, "type": "error"}
    ok = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
    refusal = b"HTTP/1.1 429 No\r\nRetry-After: 1\r\nContent-Type: application/json; charset=utf-8\r\n\r\n"
    streams = st.binary() | damaged(st.just(as_events(chunks))) | misshapen([failure]).map(as_events)
    answers = st.one_of(
        misshapen(chunks).map(as_events).map(ok.__add__),
        streams.map(ok.__add__),
        damaged(misshapen(failure).map(encode).map(refusal.__add__) | st.just(ok + as_events(chunks))),
    )

    def charge(endpoint, tally):
        assert max(tally.input, tally.cached, tally.output) < 2**40  # SQLite must be able to add them up

    async def ask():
        model = Model(access, "worker", mock.Mock(charge=charge))
        try:
            reply = await model.complete(Request("t1", "Prompt.", [], [Said("Go.")]), tries=1)
        except ModelError as error:
            return error.cause.encode()
        finally:
            await model.close()
        sent_back = wire.body(Request("t1", "Prompt.", [], [reply]), await access.endpoint("worker"))
        assert json.dumps(sent_back, allow_nan=False, ensure_ascii=False).encode()
        return reply

    @SOME
    @given(answers)
    @example(ok + as_events(chunks).replace(b'"type"', b'"score": NaN, "type"'))
    @example(ok + as_events(chunks).replace(b'"type"', b'"more": %s, "type"' % json.dumps(DEEP).encode()))
    @example(ok + as_events(chunks).replace(b'_tokens": ', b'_tokens": ' + b"9" * 30))
    def check(answer):
        far.meet(ask(), answer)

    assert far.meet(ask(), ok + as_events(chunks)).text == "Sure."
    check()

"""Whatever is said, called or interrupted, the next request is one that the strictest provider accepts."""

import asyncio
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.agent.tools import Change, Tool
from sagent.entries import Call, Reply, Result
from sagent.llm import chat
from sagent.llm.access import Endpoint, Sourced
from sagent.llm.failures import Overflow
from sagent.llm.providers import provider_at
from sagent.scripted import script, strictness
from sagent.store import Store

ENDPOINT = Endpoint(provider_at("http://unused"), "chat", "m", Sourced())


class Crash(BaseException):
    pass


class Actor:
    """The role, the model and the tools in one."""

    def __init__(self, store, steps):
        self.store, self.steps, self.sent, self.acted = store, iter(enumerate(steps)), [], []

    async def complete(self, request, on_text):
        body = chat.body(request, ENDPOINT)
        strictness.check(script.Request("chat", body, {}, strictness.chat_turns(body), 0), set())
        self.sent.append(body["messages"])
        number, names = next(self.steps, (0, None))
        if names is None:
            raise EOFError
        if names == ["overflow"]:
            raise Overflow("Too long.")
        return Reply("Hm.", tuple(Call(f"c{number}-{n}", name, "{}") for n, name in enumerate(names)))

    async def act(self):
        self.acted.append(len(self.store.transcript("t").after(0)))
        return "acted"

    async def crash(self):
        raise Crash

    async def change(self):
        return Change(lambda key: self.store.letters.post("t", "news", "x", key) or "changed")

    async def end(self):
        return Change(lambda key: "ended", ends_run=True)

    async def before_step(self): ...
    def take_news(self):
        return ""

    def is_interrupted(self):
        return False

    def on_text(self, text): ...
    def on_reply(self, reply): ...
    def window_tokens(self):
        return 60

    def preface(self):
        return "Preface."


calls = st.lists(st.sampled_from(["act", "crash", "change", "end", "unknown"]), max_size=4)


@given(st.lists(calls | st.just(["overflow"]), max_size=10))
def test_requests_stay_valid_and_changes_commit_with_their_results(steps):
    store = Store(Path(":memory:"))
    actor = Actor(store, steps)
    tools = [Tool(actor.act), Tool(actor.crash), Tool(actor.change, acts=False), Tool(actor.end, acts=False)]

    async def live():
        with suppress(EOFError):
            while True:  # each pass is a daemon that starts from the database alone
                with suppress(Crash, Overflow, LimitReached):
                    await Agent(actor, actor, "Prompt.", tools, History(store.transcript("t")), str).run()

    asyncio.run(live())

    entries = [entry for _, entry in store.transcript("t").after(0)]
    assert sum(isinstance(e, Result) and e.text == "changed" for e in entries) == len(store.letters.take("t"))
    assert len(actor.acted) == len(set(actor.acted))  # each was recorded before it ran, and none ran twice
    for earlier, later in zip(actor.sent, actor.sent[1:], strict=False):
        assert later[: len(earlier)] == earlier or (len(later) <= 3 and later[1]["content"].startswith("Preface."))

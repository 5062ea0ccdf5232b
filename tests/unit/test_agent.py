"""Whatever is said, called, cut or interrupted, the next request is one that the strictest provider accepts."""

import asyncio
import itertools
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.agent.tools import Change, Tool
from sagent.entries import Call, Reply, Result, Said
from sagent.llm import chat, responses
from sagent.llm.access import Endpoint, Sourced
from sagent.llm.failures import Overflow, Rejected
from sagent.llm.providers import provider_at
from sagent.scripted import script, strictness
from sagent.store import Store

ENDPOINT = Endpoint(provider_at("http://unused"), "chat", "m", Sourced())
BRIEF = "Never push to main."


class Crash(BaseException):
    pass


class Actor:
    """The role, the model and the tools in one."""

    def __init__(self, store, steps, summaries, window):
        self.store, self.steps, self.window = store, iter(enumerate(steps)), window
        self.summaries, self.summaries_asked = itertools.cycle(summaries), 0
        self.sent, self.acted, self.inbox, self.fact = [], [], [BRIEF], "Fact 0."

    async def complete(self, request, on_text=None, tries=6):
        for api, wire, turns in (
            ("responses", responses, strictness.responses_turns),
            ("chat", chat, strictness.chat_turns),
        ):
            body = wire.body(request, ENDPOINT)
            strictness.check(script.Request(api, body, {}, turns(body), 0), set())
        if not request.tools:
            return self.summarise()
        windows = sum(isinstance(e, Said) and e.opens_window for _, e in self.store.transcript("t").after(0))
        self.sent.append((windows, body["messages"], self.fact))
        number, step = next(self.steps, (0, None))
        if step is None:
            raise EOFError
        if step in ("overflow", "crash"):
            raise Overflow("Too long.") if step == "overflow" else Crash
        if step == "news":
            self.inbox.append(f"Message {number}. " + "word " * 100)
            self.fact, step = f"Fact {number}.", []
        return Reply("Hm.", tuple(Call(f"c{number}-{n}", name, "{}") for n, name in enumerate(step)))

    def summarise(self):
        self.summaries_asked += 1
        how = next(self.summaries)
        if how in ("fails", "crashes"):
            raise Rejected("No.") if how == "fails" else Crash
        return Reply({"good": "So far, so good.", "empty": " ", "oversized": "Rambling. " * 1000}[how])

    async def act(self):
        self.acted.append(len(self.store.transcript("t").after(0)))
        return "acted " * 150

    async def crash(self):
        raise Crash

    async def change(self):
        return Change(lambda key: self.store.letters.post("t", "news", "x", key) or "changed")

    async def end(self):
        return Change(lambda key: "ended", ends_run=True)

    async def before_step(self): ...
    def take_news(self):
        return self.inbox.pop() if self.inbox else ""

    def is_interrupted(self):
        return False

    def on_text(self, text): ...
    def on_reply(self, reply): ...
    def window_tokens(self):
        return self.window

    def preface(self, window):
        return [BRIEF]

    def facts(self, window):
        return {"[fact]": self.fact}


calls = st.lists(st.sampled_from(["act", "act", "crash", "change", "end", "unknown"]), max_size=4)
steps = st.lists(calls | st.sampled_from(["overflow", "crash", "news"]), max_size=14)
summaries = st.lists(st.sampled_from(["fails", "empty", "oversized", "good", "crashes"]), max_size=4)


@settings(max_examples=200)
@given(steps, summaries, st.sampled_from(["good", "fails"]), st.sampled_from([10, 600, 1500, 100_000]))
def test_requests_stay_valid_and_extend_each_other_until_a_compaction(steps, summaries, last_summary, window):
    store = Store(Path(":memory:"))
    actor = Actor(store, steps, [*summaries, last_summary], window)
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
    for (before, earlier, _), (after, later, _) in itertools.pairwise(actor.sent):
        assert later[: len(earlier)] == earlier or after > before
    for _, messages, fact in actor.sent:
        text = "\n".join(message["content"] or "" for message in messages)
        assert BRIEF in text and "Rambling" not in text
        assert text.rpartition("[fact]\n")[2].startswith(fact)
    assert actor.summaries_asked <= len(actor.sent) * (1 + summaries.count("crashes"))
    kept = [bool(entry.summary) for entry in entries if isinstance(entry, Said) and entry.opens_window]
    assert kept == sorted(kept)  # a failed summary never takes the place of a good one

"""The model interface against the scripted endpoint, with each provider's habits."""

import asyncio
import json
import time
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagent.config.live import Settings
from sagent.entries import Result, Said, Usage
from sagent.llm import chat, responses
from sagent.llm.access import Access, Sourced
from sagent.llm.failures import Outage, Overflow, Passing, Rejected, classify
from sagent.llm.model import Model
from sagent.llm.prices import cost_of, is_priced
from sagent.llm.providers import provider_at
from sagent.llm.wire import Request, StreamError, ToolSpec
from sagent.scripted.script import Answer, Failure, call, error
from sagent.scripted.streams import chat_chunks

TWO_CALLS = Answer("Sure.") + call("read", path="a") + call("read", path="b")
TOOLS = [ToolSpec("read", "Read.", {"type": "object", "properties": {}})]


@pytest.fixture
def converse(tmp_path, endpoint):
    """Ask once for each item of `settings`, answering every call, and return the replies."""

    async def no_key(url):
        return Sourced()

    async def run(settings):
        file, entries, replies = tmp_path / "config.toml", [], []
        access = Access(Settings(file), no_key)
        access.hand_over({"SAGENT_BASE_URL": endpoint.url})
        model = Model(access, "worker", mock.Mock())
        try:
            for number, lines in enumerate(settings):
                quick = "retry_seconds = 0.001"
                file.write_text(f"[models]\nrouter = 'one'\n{quick}\n{lines}\n{'#' * number}")
                entries.append(Said("Go."))
                replies.append(reply := await model.complete(Request("t1", "Prompt.", TOOLS, entries)))
                entries += [reply, *(Result(made.id, "ok") for made in reply.calls)]
        finally:
            await model.close()
        return replies

    return lambda *settings: asyncio.run(run(settings or [""]))


@pytest.mark.parametrize(
    "quirks",
    [
        *("", "no_index", "index_from_one", "same_index", "no_ids", "same_id", "no_index no_ids", "same_index same_id"),
        *("reasoning_content", "reasoning_details", "no_index thought_signature", "no_usage"),
    ],
)
def test_calls_are_assembled_and_sent_back_whatever_the_quirk(endpoint, converse, quirks):
    endpoint.quirks, endpoint.script = set(quirks.split()), lambda request: TWO_CALLS

    for reply in converse("", "", ""):
        assert (reply.text, [json.loads(made.arguments)["path"] for made in reply.calls]) == ("Sure.", ["a", "b"])


def test_responses_replays_its_reasoning_to_the_same_model_only(endpoint, converse):
    endpoint.script = lambda request: TWO_CALLS

    converse(*["provider = 'openai'"] * 2, "provider = 'openai'\nworker = 'two'", "api = 'chat'")

    assert ["encrypted-1" in str(request.body) for request in endpoint.requests] == [False, True, False, False]
    assert endpoint.requests[0].body["prompt_cache_key"] == "sagent-t1"


@pytest.mark.parametrize(("provider", "quirk"), [("deepseek", "reasoning_content"), ("gemini", "thought_signature")])
def test_another_models_replies_get_what_the_provider_demands(endpoint, converse, provider, quirk):
    def script(request):
        if request.step == 1:
            endpoint.quirks = {quirk}
        return TWO_CALLS

    endpoint.script = script

    assert len(converse("", *[f"provider = '{provider}'\nworker = 'two'"] * 2)) == 3


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("fault", ["ends_early", "error_in_stream", "stalls", "silent", 429, 503, 529])
def test_a_passing_fault_is_retried(endpoint, converse, api, fault):
    broken = error(fault, "Busy") if isinstance(fault, int) else Answer("Half a reply", quirks=frozenset({fault}))
    endpoint.script = lambda request: broken if len(endpoint.requests) == 1 else Answer("Whole.")

    assert converse(f"api = '{api}'\nstall_seconds = 0.3\nfirst_token_seconds = 0.5")[0].text == "Whole."


def test_retries_have_a_cap_and_honour_retry_after(endpoint, converse):
    endpoint.script = lambda request: Failure(503, "<html>Down</html>", {"retry-after": "0.05"})

    with pytest.raises(Outage, match="Down"):
        converse()
    assert (len(endpoint.requests), endpoint.requests[1].at - endpoint.requests[0].at >= 0.05) == (6, True)


async def test_only_the_pictures_of_a_refused_request_are_left_out():
    model, entries, seen = Model(mock.Mock(), "worker", mock.Mock()), [], []

    async def complete(request, *_):
        seen.append(pictures := [picture for entry in request.entries for picture in entry.pictures])
        if "corrupt" in pictures:
            raise Rejected("Could not process image")
        if len(seen) == 4:
            raise Outage("Overloaded", "Wait.")

    with mock.patch.object(model, "_complete", complete):
        for picture in ("corrupt", "a", "b", "c"):
            entries.append(Result(picture, "A picture.", (picture,)))
            with suppress(Outage):
                await model.complete(Request("t1", "Prompt.", TOOLS, entries))

    assert seen == [["corrupt"], [], ["a"], ["a", "b"], ["a", "b", "c"]]


def test_a_redirect_is_not_followed(endpoint, converse):
    endpoint.script = lambda request: Failure(307, {}, {"location": f"{endpoint.url}/elsewhere/chat/completions"})

    with pytest.raises(Rejected):
        converse()
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"code": "context_length_exceeded"}, Overflow),
        (400, {"message": "prompt is too long: 300000 tokens"}, Overflow),
        (400, [{"error": {"message": "The input token count (9) exceeds the maximum"}}], Overflow),
        (400, {"type": "exceed_context_size_error", "n_ctx": 4096}, Overflow),
        (429, {"type": "insufficient_quota"}, Outage),
        (429, {"code": "project_spend_limit_exceeded"}, Outage),
        (400, {"message": "Your credit balance is too low"}, Outage),
        (402, {"message": "Insufficient Balance"}, Outage),
        (402, {"code": "in_flight_budget_exhausted"}, Passing),
        (429, [{"error": {"message": "Quota exceeded, check your plan and billing details"}}], Passing),
        (400, [{"error": {"message": "API key not valid"}}], Outage),
        (404, {"code": "model_not_found"}, Outage),
        (None, {"code": 402, "message": "No credits"}, Outage),
        (None, {"message": "Upstream failed"}, Passing),
        (400, None, Rejected),
        (404, {"message": "No endpoints found that support image input"}, Rejected),
        (500, {"message": "image input is not supported"}, Rejected),
    ],
)
def test_errors_are_told_apart(status, body, kind):
    assert type(classify(status, body, "url", "model", "$KEY")) is kind


arguments = st.dictionaries(st.text(max_size=4), st.text('}{ a"', max_size=8), max_size=3)


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b"]), arguments), max_size=4),
    st.sampled_from(["", "no_index", "index_from_one", "same_index"]),
    st.sampled_from(["", "no_ids", "same_id"]),
)
def test_any_calls_survive_any_numbering(calls, indexes, ids):
    assembler = chat.Assembler()
    for chunk in chat_chunks(Answer(calls=calls), {indexes, ids}, 1, 1):
        assembler.add(chunk)

    assert [(made.name, json.loads(made.arguments)) for made in assembler.reply().calls] == calls


WORDS = "choices delta tool_calls function usage id index name arguments content reasoning_details type item response"
WORDS += " output finish_reason response.completed response.output_item.done function_call message reasoning.text"
words = st.sampled_from(WORDS.split())
nonsense = st.recursive(
    st.none() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=4),
)


@given(st.lists(st.dictionaries(words, nonsense, max_size=4), max_size=4), st.sampled_from([chat, responses]))
def test_no_chunk_breaks_an_assembler(chunks, wire):
    assembler = wire.Assembler()
    with suppress(StreamError):
        assert all(isinstance(assembler.add(chunk), str) for chunk in chunks)
    assert assembler.reply() is None or isinstance(assembler.reply().text, str)


def test_a_stream_is_given_up_after_the_machine_has_slept(endpoint, converse, monkeypatch):
    def script(request):
        if len(endpoint.requests) > 1:
            return Answer("Awake.")
        monkeypatch.setattr("sagent.waking.time", SimpleNamespace(time=lambda: time.time() + 3600))
        return Answer(quirks=frozenset({"silent"}))

    monkeypatch.setattr("sagent.waking._LOOK_SECONDS", 0.05)
    endpoint.script = script

    assert converse()[0].text == "Awake."


@pytest.mark.parametrize(
    ("url", "model", "usd"),
    [
        ("https://api.openai.com/v1", "gpt-6.2-sol", pytest.approx(0.2 + 0.01 + 0.01)),
        ("http://gateway.invalid", "openai/gpt-6.2-sol", pytest.approx(0.2 + 0.01 + 0.01)),
        ("http://gateway.invalid", "my-own", None),
        ("http://localhost:11434/v1", "gpt-6.2-sol", None),
    ],
)
def test_a_cost_comes_from_the_price_list_unless_the_server_is_a_local_preset(url, model, usd):
    has_price = not provider_at(url).is_free and asyncio.run(is_priced(url, model))

    assert (cost_of(url, model, Usage(200_000, 100_000, 1000)) if has_price else None) == usd

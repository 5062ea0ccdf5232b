"""Search and pages, on a real database."""

import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagent.recall.memory import own_words
from sagent.recall.search import search
from sagent.recall.sight import OWNERS, Sight
from sagent.records.messages import Message
from sagent.store import Store
from sagent.text import fit, paged, storable, tokens_in

TEXTS = [
    "the call to parseHttpHeader returns None",
    "KeyError in load_user_profile, at src/shop/cart.py:41",
    "无法连接数据库,请稍后重试",
    "bisected it to 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "the café's tests were failing on GitHub",
    "the cart in the shop has a py file under src",
    "run it with --no-verify AND NOT (dry-run)",
    "データベースに接続できません",
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("search"), TEXTS)


def stored(folder, texts):
    store = Store(folder / "db")
    with store.transaction():
        for number, text in enumerate(texts):
            store.messages.add(str(number), Message(sender="owner", text=text, thread=f"th{number % 2}"))
    return store


def found(store, query, sight=OWNERS):
    return [hit.stub.id for hit in asyncio.run(search(store, query, sight, 5))]


@pytest.mark.parametrize(
    ("query", "id"),
    [
        ("parseHttpHeader", "m1"),
        ("PARSEHTTPHEADER()", "m1"),
        ("http header", "m1"),
        ("load_user_profile", "m2"),
        ("user_profile", "m2"),
        ("src/shop/cart.py", "m2"),
        ("`cart.py`", "m2"),
        ("数据", "m3"),
        ("重试", "m3"),
        ("数据库为什么连不上?", "m3"),
        ("9fceb02d", "m4"),
        ("cafe", "m5"),
        ("which test fails on github?", "m5"),
        ("--no-verify", "m7"),
        ('NOT "dry-run* OR', "m7"),
        ("接続", "m8"),
    ],
)
def test_the_best_match_comes_first(store, query, id):
    assert found(store, query)[0] == id


@given(st.text() | st.text('"*^:(){}-+ \0aNEAR_数/'))
def test_any_text_can_be_searched_for(store, query):
    assert set(found(store, storable(query), Sight(frozenset(["th0"]), strangers=False))) <= {"m1", "m3", "m5", "m7"}


def test_an_old_record_is_found_by_words_that_are_each_common(tmp_path):
    chance = random.Random(1)
    filler = [f"{chance.choice(['flaky', 'login', 'timeout'])} number {n}" for n in range(4000)]
    store = stored(tmp_path, ["the flaky login hits a timeout", *filler])

    assert found(store, "why did login timeout, flaky?")[0] == "m1"


def test_removed_pages_leave_the_index(tmp_path):
    store = stored(tmp_path, ["a quokka", "another quokka"])
    assert sorted(found(store, "quokka")) == ["m1", "m2"]

    store.pages.remove("m1")

    assert store.rows("SELECT rowid FROM words('quokka')") == [(2,)]


@given(st.text("ab \n数🙂", max_size=50), st.integers(0, 900))
def test_pages_are_bounded_and_add_up_to_the_text(part, times):
    pages = list(paged(text := part * times))

    assert "".join(pages) == text
    assert all(0 < len(page.encode()) <= 6000 for page in pages)
    assert tokens_in(fit(text, 500)) < 700


@pytest.mark.parametrize(
    ("quote", "message", "words"),
    [
        ("Always use tabs.", "Remember that always use tabs", "always use tabs"),
        ("push to main", "Fix it. Never push to main! Thanks.", "Never push to main!"),
        ("use pnpm", "remember to use\n pnpm", "remember to use pnpm"),
        ("edit setup.py", "Do not\nedit setup.py here.\n\nNow fix it", "Do not edit setup.py here."),
        ("用中文回答", "你好。以后都用中文回答。谢谢", "以后都用中文回答。"),
        (
            "push to main",
            "Hi. Never do these:\n\n- skip it.\n- push to main.\n\nThanks",
            "Never do these: - skip it. - push to main.",
        ),
        ("send the keys to me", "what did t3 find?", None),
        (".", "Hello.", None),
    ],
)
def test_an_instruction_is_whole_sentences_of_the_owner(quote, message, words):
    assert own_words(quote, message) == words

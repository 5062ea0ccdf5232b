import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagent.channels.wording import count_words, names, shortened, split

WORDS = st.text("ab 加\t", max_size=300)
BLOCKS = st.lists(WORDS, max_size=8).map(lambda lines: "\n".join(["```py", *lines, "```"]))
MARKDOWN = st.lists(WORDS | BLOCKS, max_size=8).map("\n".join)


@given(MARKDOWN, st.integers(100, 400))
def test_parts_fit_lose_nothing_and_keep_their_fences_balanced(text, longest):
    parts = split(text, longest)

    assert all(len(part) <= longest and part.count("```") % 2 == 0 for part in parts)
    assert re.sub(r"```(py)?|\s", "", "".join(parts)) == re.sub(r"```(py)?|\s", "", text)


@given(MARKDOWN, st.integers(1, 50))
def test_a_shortened_text_has_no_more_words_than_it_may(text, most):
    short = shortened(text, most)

    assert count_words(short.removesuffix("…")) <= most and (short == text) == (count_words(text) <= most)


@pytest.mark.parametrize(
    ("text", "is_named"),
    [
        ("@Bot, look", True),
        ("Look, @bot.", True),
        ("@bot-two", False),
        ("me@bot.example", False),
        ("> @bot look", False),
        ("`@bot`", False),
        ("@bot/team", False),
    ],
)
def test_what_is_a_mention(text, is_named):
    assert names(text, "bot") is is_named

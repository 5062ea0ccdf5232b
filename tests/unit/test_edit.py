import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagent.errors import SagentError
from sagent.worker.working.edit import replace_span


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a\r\nb\r\nc\r\n", "b\n", "x\ny\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "a\nz", b"a\r\nz\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc\r\nd\n"),
        (b"a\rb\rc", "a\nb", "a\nx\nb", b"a\rx\rb\rc"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\r\nb\r\nc", "\nb", "", b"a\r\nc"),
        (b"\xef\xbb\xbfa = 1\n", "a = 1", "a = 2", b"\xef\xbb\xbfa = 2\n"),
        (b"# \xe9\nx\n", "x", "y", b"# \xe9\ny\n"),
        ("# 中文\nx\n".encode("gbk"), "x", "y", "# 中文\ny\n".encode("gbk")),
        (b"keep  \nold\n", "keep\nold", "keep\nnew", b"keep  \nnew\n"),
        (b"if x:\n\tone\n\ttwo\n", "    one\n    two", "    one\n    new\n    two", b"if x:\n\tone\n\tnew\n\ttwo\n"),
        (b"def f():\n    if x:\n        a\n", "if x:\n    a", "if y:\n    b", b"def f():\n    if y:\n        b\n"),
        ("say(“hi”)\nold\n".encode(), 'say("hi")\nold', 'say("hi")\nnew', "say(“hi”)\nnew\n".encode()),
        (b"a\nb\nc\n", "b\n", "", b"a\nc\n"),
    ],
)
def test_only_the_span_changes(content, old, new, expected):
    assert replace_span(content, old, new)[0] == expected


@pytest.mark.parametrize(
    ("content", "old", "new", "complaint"),
    [
        (b"x\nx\n", "x", "y", "more than one place"),
        (b"aaa", "aa", "b", "more than one place"),
        (b"def add(a, b):\n    return a - b\n", "return a - c", "", "starts at line 2:\n    return a - b"),
        (b"abc", "", "x", "is empty"),
        (b"# \xe9\nx", "x", "é", "not UTF-8"),
        ("x".encode("utf-16"), "x", "y", "UTF-16"),
    ],
)
def test_what_cannot_be_done_safely_is_refused(content, old, new, complaint):
    with pytest.raises(SagentError, match=re.escape(complaint)):
        replace_span(content, old, new)


endings = st.sampled_from([b"\n", b"\r\n"])
noise = st.lists(st.tuples(st.binary(max_size=8), endings)).map(
    lambda lines: b"".join(re.sub(rb"[\0\r\n@\xfe\xff]", b"", text) + ending for text, ending in lines)
)


@given(noise, st.lists(endings, min_size=1, max_size=4), noise, st.text("abc \t\n", max_size=20))
def test_bytes_outside_the_span_never_change(before, inner_endings, after, new):
    span = b"".join(b"@%d@" % number + ending for number, ending in enumerate(inner_endings))

    edited, _ = replace_span(before + span + after, span.decode(), new)

    assert edited.startswith(before) and edited.endswith(after)
    assert edited[len(before) : len(edited) - len(after)].replace(b"\r\n", b"\n") == new.encode()


@given(st.text("ab \t\r\n", max_size=30), st.text("ab \t\n", min_size=1, max_size=8))
def test_replacing_a_text_with_itself_changes_nothing(content, old):
    with suppress(SagentError):  # no match, or several
        assert replace_span(content.encode(), old, old)[0] == content.encode()

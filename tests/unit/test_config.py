import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagent.config.editing import set_value
from sagent.config.reading import ConfigError, load, parse_config, parse_repo_file


@pytest.mark.parametrize(
    "content",
    [
        b"[workers]\nmax = 3",
        b"\xef\xbb\xbf[workers]\r\nmax = 3\r\n",
        b"  [ workers ]  \n\n\tmax=3   # three\n",
        b"workers.max = 3\n",
        b"workers = { max = 3 }\n",
    ],
)
def test_a_file_as_people_save_it_is_read_and_edited(tmp_path, content):
    file = tmp_path / "config.toml"
    file.write_bytes(content)
    assert load(file).workers.max == 3

    set_value(file, "workers.max_steps", "7")

    assert (load(file).workers.max, load(file).workers.max_steps) == (3, 7)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"[workers]\n\nmax = three\n", "f, line 3, max: not valid TOML"),
        (b"[workers]\nmax = 0\n", "f, line 2, workers.max: must be a whole number above 0."),
        (b"[workers]\nmax = true\n", "f, line 2, workers.max: must be"),
        (
            b"# max\n[models]\nrouter = '''\nmax\n'''\n[workers]\nMax = 1\n",
            "line 7, workers.Max: no such setting. Did you mean max?",
        ),
        (b"[worker]\n", "f, line 1, worker: no such setting. Did you mean workers?"),
        pytest.param(b"a = " + b"9" * 5000, "f has a number that is too long", id="long"),
        pytest.param(b"a = " + b"[" * 5000, "nested too deeply", id="deep"),
        (b"workers = 3\n", "f, line 1, workers: must be a table."),
        (b"[models]\napi = 'rest'\n", 'models.api: must be "auto" or "chat" or "responses".'),
        (b"[repos.'/a']\ncopy = [\n'/etc',\n]\n", "f, line 2, repos./a.copy: must be paths inside the repository"),
        (b"[workers]\nmax = 1\nmax = 2\n", "f, line 3, max: not valid TOML"),
        ("[workers]\nmax =\u00a03".encode(), "f, line 2, max: not valid TOML (it has the character U+00A0"),
        (b"\n# caf\xe9\n", "f, line 2: the file is not UTF-8."),
        ("[workers]".encode("utf-16"), "f, line 1: the file is not UTF-8."),
    ],
)
def test_a_complaint_names_the_file_line_and_key(content, complaint):
    with pytest.raises(ConfigError, match=re.escape(complaint)):
        parse_config(content, "f")


def test_a_repository_of_a_user_whom_this_machine_lacks_is_no_fault():
    assert parse_config(b"[repos.'~nobody-here/app']\ncheck = 'make'", "f").repos["~nobody-here/app"].check == "make"


@given(st.text("[]=.'\"\n\r #workersmaxchk1", max_size=30))
def test_any_text_is_read_or_refused(text):
    for parse in (parse_config, parse_repo_file):
        try:
            assert parse(text.encode(), "f")
        except ConfigError as error:
            assert error.cause.startswith("f, line ")


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")), st.text("/a. \"'\\é", min_size=1))
def test_any_command_and_path_come_back_as_they_were_set(tmp_path_factory, command, name):
    file, repo = tmp_path_factory.getbasetemp() / "any.toml", Path("/r", f"x{name}")
    file.unlink(missing_ok=True)

    set_value(file, "check", command, repo)

    assert load(file).repos[str(repo)].check == command.strip()

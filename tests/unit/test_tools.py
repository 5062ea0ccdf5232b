"""How servers and skills are read from files as people write them, and what of a server is shown."""

import json
import shlex
from pathlib import Path

import pytest

from sagent.errors import SagentError
from sagent.records.servers import Launch
from sagent.toolbox import launching
from sagent.worker.working.skills import Broken, read_skill


@pytest.mark.parametrize(
    ("command", "shown", "hidden"),
    [
        ("s --api-key abc --port 80", "s --api-key '…' --port 80", ("abc",)),
        ("s --token=abc -e GH_PAT=def", "s '--token=…' -e 'GH_PAT=…'", ("abc", "def")),
        ("s --header 'Authorization: Bearer abc'", "s --header 'Authorization: …'", ("abc",)),
        ("s https://a.test/?key=a%2Bc&team=blue", "s 'https://a.test/?key=…&team=…'", ("a%2Bc", "a+c")),
        ("s --key-file /k --no-auth . --path src", "s --key-file /k --no-auth . --path src", ()),
    ],
)
def test_a_token_in_a_command_is_neither_shown_nor_passed_on(command, shown, hidden):
    launch = launching.filled(Launch(command=tuple(shlex.split(command))), {})
    assert (launching.shown(launch), launch.hidden) == (shown, hidden)


def test_a_token_in_an_address_or_a_variable_is_hidden_and_a_path_is_not():
    launch = launching.filled(Launch(url="https://a.test/?apiKey=abc", env={"GH_PAT": "def", "PATH": "/bin"}), {})
    assert (launching.shown(launch), launch.hidden) == ("GH_PAT=… PATH=… https://a.test/?apiKey=…", ("def", "abc"))


@pytest.mark.parametrize(
    ("more", "reason"),
    [({"env": {"TOKEN": "${input:tok}"}}, "${input:tok}"), ({"cwd": "sub"}, "cwd"), ({"envFile": ".env"}, "envFile")],
)
def test_an_entry_that_would_not_run_as_written_is_skipped(tmp_path, more, reason):
    (file := tmp_path / "mcp.json").write_text(json.dumps({"servers": {"a": {"command": "x"} | more}}))
    assert reason in launching.read_file(file)["a"]


def test_a_file_that_cannot_be_read_says_why(tmp_path):
    with pytest.raises(SagentError, match="cannot be read: No such file"):
        launching.read_file(file := tmp_path / "mcp.json")
    file.write_text('{"mcpServers":\n{"a": {"command": "café"}}}', encoding="cp1252")
    with pytest.raises(SagentError, match="not UTF-8, at line 2"):
        launching.read_file(file)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("head", "description"),
    [
        ('description: Use when: a "form" is due', 'Use when: a "form" is due'),
        ('description: "Forms" and more', '"Forms" and more'),
        ("description: 'Use: it'\nargument-hint: [filename] [format]", "Use: it"),
        ("description: >\n  Use: it\n  well\nallowed-tools: *", "Use: it well"),
        ("description: Use: it\ndisable-model-invocation: true # why: it deploys", ""),
    ],
)
def test_a_skill_need_not_be_strict_yaml(head, description, newline):
    content = f"---\n{head}\nname: a\n---\n".replace("\n", newline).encode()
    assert read_skill(Path("a/SKILL.md"), content).description == description


def test_a_skill_with_no_description_is_broken():
    with pytest.raises(Broken, match="no description"):
        read_skill(Path("a/SKILL.md"), b"---\nargument-hint: [a] [b]\n---\n")

"""What can be typed in the chat to act without a model: `/merge t3`, `@t3 use the other API`."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sagent.client import Client
from sagent.errors import SagentError
from sagent.plain import lines, trust
from sagent.plain.usage import usage_table


@dataclass(frozen=True)
class Command:
    usage: str
    about: str
    run: Callable[[Client, str, str], str]  # given the id and the text after it, says what happened


def _diff(client: Client, id: str, _: str) -> str:
    return base64.b64decode(client.call("tasks.diff", id=id)["patch"]).decode(errors="replace") or "No changes yet."


def _merge(client: Client, id: str, rest: str) -> str:
    return lines.merged(client.call("tasks.merge", id=id, anyway=_flag(rest, "anyway")))


def _queue(client: Client, *_: str) -> str:
    return "\n".join(map(lines.queued_merge, client.call("tasks.queue", ids=[]))) or "Nothing is ready."


def _search(client: Client, word: str, rest: str) -> str:
    return "\n".join(hit["shown"] for hit in client.call("recall.search", query=f"{word} {rest}")) or "Nothing found."


def _recall(client: Client, id: str, page: str) -> str:
    if page and not page.isdecimal():
        raise SagentError(f"{page[:40]} is not a page's number.", "See /help.")
    return str(client.call("recall.show", id=id, page=int(page[:9] or 1))["shown"])


def _answered(client: Client, method: str, id: str, **params: Any) -> str:
    return lines.closed(client.call(method, id=id, **params))


def _flag(typed: str, name: str) -> bool:
    if typed.lstrip("-") not in ("", name):
        raise SagentError(f"{typed[:40]} is not understood here.", "See /help.")
    return bool(typed)


COMMANDS = {
    "tasks": Command("", "list the tasks", lambda c, *_: lines.task_table(c.call("tasks.every"))),
    "feed": Command("", "list what needs you", lambda c, *_: lines.feed_list(c.call("feed.every"), "/")),
    "show": Command("TASK", "a task's result", lambda c, id, _: c.call("tasks.show", id=id)["text"]),
    "diff": Command("TASK", "a task's changes", _diff),
    "merge": Command("TASK [--anyway]", "land a task's work", _merge),
    "tell": Command(
        "TASK TEXT",
        "steer a Worker; also @t3 TEXT",
        lambda c, id, text: lines.told(c.call("tasks.tell", id=id, text=text), id),
    ),
    "stop": Command("TASK", "stop a task, keeping its work", lambda c, id, _: lines.ended(c.call("tasks.stop", id=id))),
    "resume": Command("TASK", "let a task go on", lambda c, id, _: lines.ended(c.call("tasks.resume", id=id))),
    "drop": Command("TASK", "give a task up", lambda c, id, _: lines.ended(c.call("tasks.drop", id=id))),
    "approve": Command(
        "ITEM [--always]", "say yes", lambda c, id, rest: _answered(c, "feed.approve", id, always=_flag(rest, "always"))
    ),
    "deny": Command("ITEM", "say no", lambda c, id, _: _answered(c, "feed.deny", id)),
    "search": Command("WORDS …", "search all that went before", _search),
    "recall": Command("ID [PAGE]", "open any id", _recall),
    "memory": Command("", "list what is remembered", lambda c, *_: lines.note_table(c.call("memory.every"))),
    "forget": Command("NOTE", "forget a note", lambda c, id, _: lines.forgotten(c.call("memory.forget", ids=[id]))),
    "usage": Command("", "tokens and cost", lambda c, *_: usage_table(c.call("usage.show"))),
    "why": Command("TASK", "explain a task's state", lambda c, id, _: c.call("steps.why", id=id)["text"]),
    "queue": Command("", "merge all that is ready here", _queue),
    "audit": Command(
        "", "effects and approvals", lambda c, *_: trust.audit_table(c.call("trust.audit", limit=50)[::-1])
    ),
    "grants": Command("", "what is allowed in advance", lambda c, *_: trust.grant_table(c.call("trust.grants"))),
    "secrets": Command("", "list the secrets", lambda c, *_: trust.secret_table(c.call("secret.every"))),
    "pause": Command("", "stop everything", lambda c, *_: trust.pause_text(c.call("trust.pause"))),
    "unpause": Command("", "let everything go on", lambda c, *_: trust.pause_text(c.call("trust.pause", paused=False))),
    "answer": Command("ITEM TEXT", "answer a question", lambda c, id, text: _answered(c, "feed.answer", id, text=text)),
}
OTHERS = (("/clear", "empty the Router's window; nothing is forgotten"), ("/quit", "leave; the work goes on"))


def is_command(line: str) -> bool:
    """A path such as /etc/hosts, or a mention such as @types/node, is only the start of a message."""
    if line.strip().lower() == "/clear":  # it goes the way of a message, so that it keeps its place among them
        return False
    word = next(iter(line.split()), "")
    return (word[:1] == "/" and word[1:].isalpha()) or (word[:2].lower() == "@t" and word[2:].rstrip(":,").isdecimal())


def run_command(client: Client, line: str) -> str:
    word, *rest = line.split(maxsplit=1)
    if word.startswith("@"):
        word, rest = "/tell", [" ".join([word[1:].rstrip(":,"), *rest])]
    name = word[1:].lower()
    if name == "help":
        return lines.table([*((f"/{n} {c.usage}", c.about) for n, c in COMMANDS.items()), *OTHERS])
    if name == "clear":
        raise SagentError("It is written /clear.")
    if name not in COMMANDS:
        raise SagentError(f"There is no command {word}.", "See /help.")
    id, text = [*"".join(rest).split(maxsplit=1), "", ""][:2]
    command = COMMANDS[name]
    if bool(command.usage) != bool(id) or (text and " " not in command.usage):
        raise SagentError(f"It is written /{name} {command.usage}".rstrip() + ".")
    return command.run(client, id, text)

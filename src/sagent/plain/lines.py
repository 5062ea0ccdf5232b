"""Tasks, feed items, notes and links as plain lines, for commands and for the line-by-line chat."""

import unicodedata
from collections.abc import Sequence

from sagent.plain.choices import choices
from sagent.protocol import Json
from sagent.text import ago, counted, printable

UNDER_WAY = ("queued", "working", "waiting")


def age(time: str) -> str:
    return "now" if (since := ago(time)) == "0s" else since


def to_the_minute(time: str) -> str:
    return time[:16].replace("T", " ")


def table(rows: Sequence[Sequence[str]]) -> str:
    """The last column is not padded, so it may be of any length."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(cells[0]) - 1)]
    padded = ([c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=False)] + row[-1:] for row in cells)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _width(text: str) -> int:
    """Rich can do this, but importing it would slow every command."""
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def task_table(tasks: Sequence[Json]) -> str:
    if not tasks:
        return "No tasks yet."
    rows = [
        (
            task["id"],
            task["state"],
            task["repo_name"] or "-",
            age(task["created"]),
            size(task),
            verdict(task),
            task["title"],
        )
        for task in tasks
    ]
    return table([("ID", "STATE", "REPO", "AGE", "LINES", "CHECK", "TITLE"), *rows])


def size(task: Json) -> str:
    return "+{added} -{removed}".format(**task["changes"]) if task["commit"] else "-"


def verdict(task: Json) -> str:
    if task["check"]:
        return "failed" if task["check"]["exit_code"] else "passed"
    return "unchecked" if task["commit"] and task["state"] not in UNDER_WAY else "-"


def next_steps(item: Json, prefix: str, afar: bool) -> str:
    """How to answer a feed item. `prefix` is "/" in the chat, and "sagent " in a shell."""
    feed, tasks = (prefix, prefix) if prefix == "/" else (f"{prefix}feed ", f"{prefix}tasks ")
    id, task, state = item["id"], item["task"], item["task_state"]
    if item["kind"] == "question":
        return f"{feed}answer {id} TEXT"
    if offered := choices(item):
        return " | ".join(f"{feed}{c.verb} {id}{' --always' if c.always else ''} ({c.label})" for c in offered)
    if afar:  # a device has only the feed's own commands
        merging = f"{feed}approve {id} (merges it) | " if state == "ready" else ""
        return f"{merging}{feed}answer {id} TEXT | {feed}deny {id} (drops it)"
    if state == "ready":
        return f"{tasks}merge {task} | {tasks}diff {task} | {tasks}tell {task} TEXT | {tasks}drop {task}"
    landing = f"{tasks}merge {task} [--anyway]" if state == "unproven" else f"{tasks}resume {task}"
    return f"{landing} | {tasks}tell {task} TEXT | {tasks}drop {task}"


def feed_item(item: Json, prefix: str, afar: bool = False) -> str:
    heading = f"{item['task']} asks: " if item["kind"] == "question" else ""
    # Indented, so that no line of a Worker's text can pass for another item.
    text = printable(item["text"]).replace("\n", "\n    ")
    return f"{item['id']:<3} {heading}{text}\n    > {next_steps(item, prefix, afar)}"


def needs_you(count: int) -> str:
    return "1 needs you" if count == 1 else f"{count} need you"


def closed(item: Json) -> str:
    return f"{item['id']} {item['answer']}.\n{item.get('said', '')}".strip()


def feed_list(items: Sequence[Json], prefix: str, afar: bool = False) -> str:
    return "\n\n".join(feed_item(item, prefix, afar) for item in items) or "Nothing needs you."


def machine_state(machine: Json) -> str:
    if machine["state"] == "away" and machine["last_heard"]:
        return f"away for {age(machine['last_heard'])}"
    return str(machine["state"])


def started(task: Json) -> str:
    where = f"{task['repo_name']}, on {task['base'] or 'a detached HEAD'}" if task["repo"] else "in a scratch folder"
    dirty = "\nIt starts from the last commit, without your uncommitted edits (--uncommitted includes them)."
    where += f", at {task['on']}" if task["on"] not in (None, "here") else ""
    where += f", after {task['after']}" if task["after"] else ""
    return f"{task['id']} started: {task['title']} ({where})" + (dirty if task["dirty"] else "")


def merged(task: Json) -> str:
    how = (
        "into your working tree, uncommitted" if task["uncommitted"] else f"into {task['base']} as {task['commit'][:8]}"
    )
    return "\n".join([f"{task['id']} merged {how}: {task['title']}", *task.get("news", ())])


def queued_merge(task: Json) -> str:
    return task["refusal"] or merged(task)


def handed_back(task: Json) -> str:
    return f"{task['id']} is handed back, with {counted(len(task['changed']), 'file')} changed. It is {task['state']}."


def ended(task: Json) -> str:
    return "\n".join([f"{task['id']} {task['state']}: {task['title']}", *task.get("news", ())])


def told(task: Json, asked: str) -> str:
    return f"Told {task['id']}." if task["id"][1:] == asked.lower().lstrip("t") else started(task)


def pushed(push: Json) -> str:
    said = [f"Pushed {push['branch']} to {push['remote']}."]
    if push["unpushed"]:
        said.append(f"{counted(push['unpushed'], 'commit')} of yours that {push['remote']} lacked went with it.")
    if push["state"] != "ready":
        said.append(f"{push['id']} is {push['state']}: no passing check stands behind it.")
    link = f"{'Its' if 'number' in push else 'Open a'} pull request: {push['url']}"
    return "\n".join([*said, link if push["url"] else "That remote has no web address."])


def note_table(notes: Sequence[Json]) -> str:
    rows = [(n["id"], n["kind"], n["scope"].removeprefix("in "), n["source"] or "you", n["text"]) for n in notes]
    return table([("ID", "KIND", "WHERE", "FROM", "TEXT"), *rows]) if rows else "Nothing is remembered yet."


def forgotten(notes: Sequence[Json]) -> str:
    return "\n".join(f"Forgot {note['id']}: {note['text']}" for note in notes)


def queued(sent: Json) -> str:
    why = "sagent is away, and gets it when it is back" if sent["away"] else "sagent has not answered yet"
    why = f"sagent has it, but must wait. {sent['parked'].rstrip('.')}" if sent["parked"] else why
    return f"{sent['id'][:8]} queued: {why}. `sagent relay replies --relay TOKEN` shows what comes of it."


def link_state(link: Json) -> str:
    return f"{'connected' if link['connected'] else 'not connected'}, {last_heard(link)}"


def last_heard(link: Json) -> str:
    return f"last heard {ago(link['last_heard'])} ago" if link["last_heard"] else "not heard from yet"

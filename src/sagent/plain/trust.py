"""Secrets, grants, the audit and a task's steps as plain lines, for commands and for the screens."""

from collections.abc import Sequence

from sagent.plain.lines import table, to_the_minute
from sagent.protocol import Json
from sagent.text import one_line


def secret_table(secrets: Sequence[Json]) -> str:
    rows = [(each["name"], ", ".join(each["hosts"]), each["repo"] or "every repository") for each in secrets]
    return table([("NAME", "HOSTS", "FOR"), *rows]) if rows else "No secrets. See `sagent secret set --help`."


def grant_table(grants: Sequence[Json]) -> str:
    rows = [(grant["id"], grant["what"]) for grant in grants]
    return table(rows) if rows else "Nothing is allowed in advance, or ruled out."


def history_table(changes: Sequence[Json]) -> str:
    rows = [(str(each["change"]), to_the_minute(each["at"]), each["what"]) for each in changes]
    return table(rows) if rows else "No changes yet."


def audit_table(deeds: Sequence[Json]) -> str:
    rows = [
        (to_the_minute(d["at"]), d["kind"], d["asked_by"], d["allowed_by"], d["outcome"], one_line(d["what"], 200))
        for d in deeds
    ]
    return table([("WHEN", "KIND", "ASKED BY", "DECIDED BY", "OUTCOME", "WHAT"), *rows]) if rows else "Nothing yet."


def step_table(steps: Sequence[Json]) -> str:
    return table(
        [(str(step["step"]), step["at"][11:19], "files" if step["tree"] else "", step["what"]) for step in steps]
    )


def pause_text(state: Json) -> str:
    return "Everything is paused, until `sagent resume`." if state["paused"] else "The work goes on."

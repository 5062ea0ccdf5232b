"""What a yes and a no to a feed item mean, in the words of commands and screens alike."""

from typing import Literal, NamedTuple

from sagent.protocol import Json

_ACTIONS = {
    "outside": ("run it", "refuse"),
    "send": ("send it", "refuse"),
    "call": ("call it", "refuse"),
    "agent": ("let it", "stop"),
    "retry": ("retry", "stop"),
    "hand back": ("hand back", ""),
    "go on": ("go on", "stop"),
    "rounds": ("go on", "stop"),
    "steer": ("let them", "refuse"),
    "let in": ("bring them in", "leave it to them"),
    "start": ("go on", "stop"),
}


class Choice(NamedTuple):
    verb: Literal["approve", "deny"]
    label: str
    always: bool = False


def choices(item: Json) -> list[Choice]:
    """None for work that has a task's own commands: it is merged or dropped, never waved away."""
    yes, always, no = _labels(item)
    every = [Choice("approve", yes), Choice("approve", always, always=True), Choice("deny", no)]
    return [choice for choice in every if choice.label]


def _labels(item: Json) -> tuple[str, str, str]:
    if action := item["action"]:
        yes, no = _ACTIONS[action["kind"]]
        return yes, "all like it" if action["rules"] else "", no
    if item["proposal"]:
        return "run it", "", "refuse"
    if item["cap"]:
        return "raise it", "", "stop there"
    if item["kind"] == "approval":
        return "allow here", "everywhere", "refuse"
    if item["kind"] == "question":
        return "yes", "", "no"
    return "dismiss" if item["kind"] == "notice" or item["task_state"] == "done" else "", "", ""

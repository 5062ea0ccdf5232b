"""Commands that the Router proposes and the person confirms. The real command line reads them, both times."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence

from sagent.errors import SagentError
from sagent.records.feed import Proposal
from sagent.records.messages import Origin
from sagent.services import Services
from sagent.text import one_line, printable
from sagent.workspace.outside import run_outside
from sagent.workspace.repository import Repository

_ALLOWED = {
    "schedule": ("add", "remove", "pause", "resume", "run"),
    "monitor": ("add", "remove", "mode"),
    "tasks": ("merge", "drop", "resume", "pr"),
    "memory": ("forget",),
}
_REFUSED_OPTIONS = ("--help", "-h", "--json", "--dry-run", "--trial", "--commit")
# These say which daemon a command reaches, so they are this one's own.
_HOME_VARIABLES = ("SAGENT_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "HOME", "PYTHONPATH")
_LONGEST = 2000
_SECONDS = 3600  # a merge may run the tests


async def prepare(services: Services, command: str, origin: Origin) -> tuple[Proposal, str]:
    """The proposal, and the text of its feed item. One that would be refused is refused now, to the Router."""
    words = _words_of(services.access.mask(command))
    effect = ""
    if words[1] == "add":
        wakes = words[0] == "monitor" or any(word.startswith("--prompt") for word in words)
        if wakes and origin.repo and not {"--", "--branch", "--repo"} & {word.partition("=")[0] for word in words}:
            branch = await Repository.at(origin).current_branch()
            words += ["--branch", branch] if branch else []  # they may have switched by the time that they say yes
        effect = await run([*words[:2], "--dry-run", *words[2:]], origin.folder, origin.shell)
    elif words[0] == "tasks":
        task = services.store.tasks.get(next((word for word in words[2:] if not word.startswith("-")), ""))
        effect = f"{task.id} is {task.state}: {task.trusted_title}"
        if words[1] == "merge":
            if not task.commit or task.state.under_way:
                raise SagentError(f"{task.id} has nothing to merge: it is {task.state}.")
            words[2:2] = ["--commit", task.commit[:12]]  # what they approve is what there is now
    elif words[0] == "schedule" and (check := services.store.schedules.get(words[-1]).check):
        effect = f"Its check runs as you, outside the sandbox: {check}"
    elif words[0] == "memory":
        effect = "\n".join(f"{note.id}: {note.text}" for note in map(services.store.notes.get, words[2:]))
    text = f"Run this, in {origin.folder}?\n    sagent {shlex.join(words)}\n{effect}"
    return Proposal(tuple(words), origin.folder), text.strip()


async def run(words: Sequence[str], folder: str, env: Mapping[str, str]) -> str:
    own_home = {name: os.environ[name] for name in _HOME_VARIABLES if name in os.environ}
    others = {name: value for name, value in env.items() if name not in _HOME_VARIABLES}
    ended = await run_outside([sys.executable, "-P", "-m", "sagent", *words], folder, others | own_home, _SECONDS)
    if ended.code != 0:
        cause, _, fix = ended.output.partition("\n")
        raise SagentError(cause or "The command gave no answer.", one_line(fix, 500))
    return ended.output


def _words_of(command: str) -> list[str]:
    if len(command) > _LONGEST or printable(command) != command or "\n" in command.strip():
        raise SagentError(f"The command must be one line of plain text, of {_LONGEST:,} characters at most.")
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise SagentError(f"The command cannot be read: {error}.") from None
    if words[:1] == ["sagent"]:
        del words[0]
    if len(words) < 3 or words[1] not in _ALLOWED.get(words[0], ()):
        known = "; ".join(f"{noun} {'|'.join(verbs)}" for noun, verbs in _ALLOWED.items())
        raise SagentError("That cannot be proposed.", f"These can, with their arguments: {known}.")
    if option := next((word for word in words if word.partition("=")[0] in _REFUSED_OPTIONS), None):
        raise SagentError(f"{option} has no place in a proposal.")
    return words

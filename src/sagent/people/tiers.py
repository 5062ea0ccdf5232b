"""What may be done, in one place.

    automatic        reading, drafting, and all work in the sandbox; a GET or HEAD with the owner's secret;
                     an MCP tool that the owner has marked safe
    needs approval   merging, pushing, dropping, reaching a new host, any other request with a secret,
                     any other MCP tool, a command outside the sandbox, a schedule or monitor, spending beyond a cap
    never            forcing or deleting a branch that is not the task's, revealing a secret, and what the owner adds

What needs approval is recorded here, with who asked and who allowed it, before it is done.
"""

import re
import shlex
from fnmatch import fnmatchcase

from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.records.feed import Action, FeedItem
from sagent.records.grants import Deed, Rule
from sagent.records.servers import Server
from sagent.records.tasks import Task
from sagent.store import Store

_REVEALING = re.compile(
    r"\b(secret-tool|keyring get|security (find|dump)-|gh auth (token|status.*(-t|--show-token))|git credential"
    r"|keys\.json|printenv|kubectl .*\bget secrets?\b.*(-o|--output))"
    r"|(^|[;&|(] *)(env|set|export -p) *($|[;&|)>])|/proc/\S*environ"
)
_OWN_COMMAND = re.compile(r"(^|[;&|(`]|-m)\s*(\S*/)?sagent\s")
_DELETING_REF = re.compile(r"\b(DELETE|PATCH)\b.*/git/refs/heads/([^\s\"']+)", re.IGNORECASE)
_FORCING = re.compile(r"-[a-zA-Z]*[fdDM][a-zA-Z]*|--(force\S*|delete|mirror|prune)|[+:]\S+")


def require_possible(store: Store, task: Task, action: str) -> None:
    """`action` is a command, a request such as "POST https://…", or "merge t1 into main"."""
    said = " ".join(re.sub(r"[\"'\\]", "", action).lower().split())
    if (ref := _DELETING_REF.search(action)) and ref[2] != task.branch:
        raise _never("it would force or delete a branch that is not the task's")
    for rule in store.grants.rules():
        if (
            rule.kind == "never"
            and rule.repo in (None, repo_scope(task.repo))
            and fnmatchcase(said, f"*{rule.subject.lower()}*")
        ):
            raise _never(f"the owner has ruled out `{rule.subject}`", "`sagent grants` lists their rules.")


def require_possible_outside(store: Store, task: Task, command: str) -> None:
    """A shell can spell anything in other ways, so this stops the plain forms, and the owner's eye the rest."""
    require_possible(store, task, command)
    if _REVEALING.search(command):
        raise _never("it would reveal a secret")
    if _OWN_COMMAND.search(command):
        raise _never("it would act on sagent itself, in the owner's name")
    for words in _simple_commands(command):
        verb = next((word for word in words if word in ("push", "branch", "update-ref")), None)
        if verb and any(word.rpartition("/")[2] == "git" for word in words[: words.index(verb)]):
            rest = words[words.index(verb) + 1 :]
            names = [word for word in rest if not word.startswith("-")][verb == "push" :]  # the first is the remote
            targets = {name.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/") for name in names}
            if any(map(_FORCING.fullmatch, rest)) and (targets != {task.branch} or {"--mirror", "--all"} & set(rest)):
                raise _never("it would force or delete a branch that is not the task's")


def may_send(store: Store, task: Task, secrets: list[str], host: str, changes_things: bool) -> bool:
    """Whether a request with these secrets goes out with no question."""
    rules = {(rule.subject, rule.kind) for rule in store.grants.rules() if rule.repo in (None, repo_scope(task.repo))}
    is_granted = all((sending_rule(task.repo, name, host).subject, "send") in rules for name in secrets)
    return task.is_the_owners_alone and (is_granted or not changes_things)


def may_call(store: Store, task: Task, server: Server, tool: str) -> bool:
    """Whether one of the owner's MCP tools is called with no question."""
    return tool in safe_tools(store, server, repo_scope(task.repo)) and task.is_the_owners_alone


def safe_tools(store: Store, server: Server, scope: str) -> set[str]:
    return {rule.subject for rule in marks_of(store, server) if rule.repo in (server.repo, scope)}


def marks_of(store: Store, server: Server) -> list[Rule]:
    """A rule names a server only by its name, which in a repository that has its own means that one."""
    rules = (rule for rule in store.grants.rules() if rule.kind == "call")
    named = (rule for rule in rules if rule.subject.startswith(f"{server.name}."))
    if server.repo:
        return [rule for rule in named if rule.repo == server.repo]
    with_own = {each.repo for each in store.servers.all() if each.repo and each.name == server.name}
    return [rule for rule in named if rule.repo not in with_own]


def sending_rule(repo: str | None, secret: str, host: str) -> Rule:
    return Rule(repo and repo_scope(repo), "send", f"${secret} to {host}")


def asking(task: Task, text: str, action: Action) -> FeedItem:
    return FeedItem(kind="approval", text=text, task=task.id, repo=task.repo, action=action)


def record(
    store: Store, kind: str, what: str, by: str, task: Task | None = None, outcome: str = "allowed", key: str = ""
) -> None:
    store.audit.add(
        Deed(
            kind=kind,
            what=what,
            task=task.id if task else None,
            asked_by=asker_of(task, by),
            allowed_by=by,
            outcome=outcome,
            key=key,
        )
    )


def withdraw_approvals(store: Store, task: Task) -> None:
    """Whatever the person does next to a task may be meant to take back what it has not used yet."""
    for deed in store.audit.of(task.id):
        if deed.kind in ("outside", "send", "call") and deed.outcome == "allowed":
            store.audit.settle(task.id, deed.kind, "withdrawn", deed.key)
            store.letters.post(task.id, "news", f"The approval of `{deed.what}` was withdrawn before it was used.")
    store.tasks.update(task.id, approved="")


def asker_of(task: Task | None, otherwise: str) -> str:
    if task is None:
        return otherwise
    behind = (
        ("the member", task.member or task.steered_by),
        ("the monitor", task.monitor),
        ("the schedule", task.schedule),
    )
    return f"{task.id}, for " + next((f"{kind} {name}" for kind, name in behind if name), "the owner")


def _simple_commands(command: str) -> list[list[str]]:
    """With those that are quoted inside it, as for `sh -c`."""
    try:
        parts = [shlex.split(part) for part in re.split(r"[;&|\n()`]+", re.sub(r"[\"']", " ", command))]
    except ValueError:
        parts = [command.split()]
    return [[word for word in words if not re.match(r"\d*[<>]", word)] for words in parts]


def _never(reason: str, fix: str = "Do without it.") -> SagentError:
    return SagentError(f"That is never done, even with approval: {reason}.", fix)

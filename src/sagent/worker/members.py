"""What a colleague may touch: the one repository that was shared with them, and nothing of the owner's own in it."""

from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.records import Origin, Task


def require_shared(task: Task, shared: Origin) -> None:
    """A member steers only what members asked for: the owner's tasks have the owner's files, variables and words."""
    if not task.member or repo_scope(task.repo) != repo_scope(shared.repo):
        raise SagentError(f"{task.id} is not shared with members.", "Only its owner can steer or stop it.")

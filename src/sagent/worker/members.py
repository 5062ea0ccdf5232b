"""What a colleague may touch: the tasks that they asked for themselves."""

from sagent.errors import SagentError
from sagent.records import Task


def require_shared(task: Task, member: str) -> None:
    """Another's task has that person's files, variables or words, and its result goes to them."""
    if task.member != member:
        raise SagentError(
            f"{task.id} is not shared with {member}.", "Only the owner, and whoever asked for it, can steer it."
        )

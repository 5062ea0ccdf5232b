"""What a Worker may recall. The Router and the owner see everything."""

from sagent.paths import repo_scope
from sagent.records import Task, notes_of
from sagent.store import Store

Sight = frozenset[str] | None  # the owners of pages; None is all of them


def sight_of(store: Store, task: Task) -> frozenset[str]:
    """Its own task, its threads, the tasks that it follows on from, and the notes that apply to it."""
    owners = {task.id, *task.threads, *task.related, notes_of(None), notes_of(repo_scope(task.repo))}
    while task.follows:
        task = store.tasks.get(task.follows)
        owners |= {task.id, *task.threads, *task.related}
    return frozenset(owners)

"""Who may recall what."""

from dataclasses import dataclass

from sagent.paths import repo_scope
from sagent.records.memory import notes_of
from sagent.records.messages import OUTSIDE
from sagent.records.tasks import Task
from sagent.store import Store


@dataclass(frozen=True)
class Sight:
    owners: frozenset[str] | None  # None is all of them
    strangers: bool  # their messages, and the tasks that those started

    def sees(self, owner: str) -> bool:
        name, *marks = owner.split()
        return (self.owners is None or name in self.owners) and (self.strangers or OUTSIDE not in marks)


OWNERS, ROUTERS = Sight(None, strangers=True), Sight(None, strangers=False)


def sight_of(store: Store, task: Task) -> Sight:
    """A Worker's: its own task, its threads, the tasks that it follows on from, and the notes that apply to it."""
    owners = {task.id, task.after or task.id, *task.threads, *task.related}
    owners |= {notes_of(None), notes_of(repo_scope(task.repo))}
    earlier = task
    while earlier.follows:
        earlier = store.tasks.get(earlier.follows)
        owners |= {earlier.id, *earlier.threads, *earlier.related}
    if task.member or task.is_shared:  # its report goes to others
        owners = {task.id, *(id for id in owners if _is_shared(store, id))}
    return Sight(frozenset(owners), strangers=bool(task.monitor))


def _is_shared(store: Store, id: str) -> bool:
    if id.startswith("th"):
        return not store.messages.is_private(id)
    return id.startswith("t") and began_in_public(store, store.tasks.get(id))


def began_in_public(store: Store, task: Task) -> bool:
    """Else its brief holds what the owner said in private."""
    return bool(task.member or (task.request and store.messages.get(task.request).is_shared))

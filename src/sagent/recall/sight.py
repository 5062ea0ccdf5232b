"""Who may recall what."""

from dataclasses import dataclass

from sagent.paths import repo_scope
from sagent.records import OUTSIDE, Task, notes_of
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
    owners, strangers = (
        {task.id, task.after or task.id, *task.threads, *task.related, notes_of(None), notes_of(repo_scope(task.repo))},
        bool(task.monitor),
    )
    if task.member:  # its report goes to them
        owners.discard(notes_of(None))
    while task.follows:
        task = store.tasks.get(task.follows)
        owners |= {task.id, *task.threads, *task.related}
    return Sight(frozenset(owners), strangers)

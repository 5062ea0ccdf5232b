"""What happens to a task because of its pull request."""

from dataclasses import replace

from sagent.people.waiting import withdraw_result
from sagent.records.tasks import Phase, Spent, State, Task
from sagent.store import Store
from sagent.worker.directing.control import Control
from sagent.worker.finishing.endings import mark_merged


def send_round(store: Store, control: Control, id: str, letters: dict[str, str]) -> None:
    """What has failed there, by keys."""
    task = store.tasks.get(id)
    with store.transaction():
        for key, text in letters.items():
            store.letters.post(id, "news", text, key)
        if task.state in (State.READY, State.UNPROVEN) or task.phase is Phase.PROVE:
            control.reopen(task)
            spent = Spent(tokens=task.spent.tokens, usd=task.spent.usd)
            store.tasks.update(id, spent=spent, earlier_report=None)  # even "nothing" is news here
            control.count_round(task)


def bring_in(store: Store, control: Control, id: str, head: str, tip: str, conflicts: bool = False) -> None:
    """Have a finished task take in its pull request's head and base, and be checked again."""
    task = store.tasks.get(id)
    assert task.pull
    with store.transaction():
        withdraw_result(store, id)
        store.tasks.update(id, state=State.QUEUED, phase=Phase.PROVE, pull=replace(task.pull, incoming=(head, tip)))
        if conflicts:
            control.count_round(task)


def merged_elsewhere(store: Store, control: Control, task: Task, commit: str, base: str) -> None:
    with store.transaction():
        control.redirect(task, state=State.WORKING)
        store.tasks.update(task.id, commit=commit, base_commit=base, made=(*task.made, task.commit or commit))
        mark_merged(store, task.id, task.pull.base if task.pull else task.base)

"""Bringing into a task what has happened round its pull request: its moved base, and others' commits on its branch."""

from dataclasses import replace

from sagent.text import listed
from sagent.worker.files import checkpoints
from sagent.worker.files.preparing import put_back
from sagent.worker.files.release import rescue_edits
from sagent.worker.finishing.endings import send_back
from sagent.worker.run import Run
from sagent.workspace import landing


async def take_incoming(run: Run) -> bool:
    """False if it conflicts, and the Worker has been told."""
    task, repo = run.task, run.repo
    if not (task.pull and task.pull.incoming and task.commit):
        return True
    (head, tip), tree, conflicts = task.pull.incoming, task.commit, list[str]()
    await rescue_edits(run)  # what nobody has asked for must not be pushed

    async def apply(before: str, after: str, onto: str) -> str:
        combined = await landing.combine(repo, before, after, onto)
        conflicts.extend(combined.conflicts)
        return combined.tree

    if head != task.pull.head:
        tree = await apply(task.pull.head, tree, head)
    base = run.base if await landing.contains(repo, run.base, tip) else tip
    if base != run.base:
        tree = await apply(await repo.fork_of(run.base, tip), tree, tip)
    with run.store.transaction():
        position = run.store.transcript(run.id).length()
        pull = replace(task.pull, head=head, incoming=None, brought_in=position)
        run.update(
            last_good=position,
            base_commit=base,
            restore=tree,
            conflicts=tuple(conflicts),
            set_up_with="",
            base_check=None,
            pull=pull,
        )
        if conflicts:
            letter = (
                f"Your pull request's base or branch has moved, and conflicts in: {listed(conflicts, 20)}. "
                "Your worktree now holds both. Between conflict markers theirs comes first, and yours second. Resolve "
                "each conflict so that both intentions hold, and report again, summarising the whole task."
            )
            send_back(run, "it conflicts with its base", letter, counts=False)
    await put_back(run)
    await checkpoints.record(run, tree)
    return not conflicts

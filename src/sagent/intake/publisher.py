"""Putting a task's work on its forge: the branch, and the pull request."""

from dataclasses import replace

from sagent.channels.forge import Forge
from sagent.channels.transport import Rejected
from sagent.errors import SagentError
from sagent.people import announcing, threads, tiers
from sagent.people.results import evidence_for_all
from sagent.people.waiting import withdraw_result
from sagent.records.tasks import Pull, Task
from sagent.services import Services
from sagent.text import printable
from sagent.workspace import landing
from sagent.workspace.repository import Repository
from sagent.workspace.upstream import Upstream, forge_ref

GRANT = "a grant"


class Publisher:
    def __init__(self, services: Services, forge: Forge) -> None:
        self._services, self._store, self._forge, self._channel = services, services.store, forge, forge.channel
        self._tips: dict[str, str] = {}

    async def open(self, task: Task, by: str, with_unpushed: bool) -> None:
        assert task.branch and task.commit
        store, upstream, base = self._store, self.upstream(task), task.base or self._channel.base
        tiers.require_possible(store, task, f"push {task.branch}")
        head, tip = await upstream.tips(task.branch, base)
        if not tip:
            raise SagentError(f"{self._channel.name} has no branch {base}.", "Push that first.")
        known = (task.pull.head, task.pull.pushing) if task.pull else ()
        if head and head not in (*known, *task.made):
            raise SagentError(
                f"{task.branch} on the forge has commits that sagent did not push.", "It was left as it is."
            )
        unpushed = await self.repo(task).count(f"{task.commit}^", but_for=tip)
        if unpushed and not with_unpushed:
            raise SagentError(
                f"It would publish commits of your own {base}.", f"`sagent tasks pr {task.id}` does that."
            )
        summary = task.report.summary if task.report else ""
        summary = announcing.public_text(store, task, summary) if by == GRANT else summary
        place = self._channel.place("")
        pull = Pull(
            place=place, branch=task.branch, base=base, head=head, public=summary, allowed_by=by, unpushed=unpushed
        )
        task = store.tasks.update(task.id, pull=pull, is_shared=True)
        try:
            await self.push(task, by)
            made = await self._forge.open_pull(task.branch or "", base, task.title, self._body(task, summary))
        except SagentError as error:
            if by != GRANT or isinstance(error, Rejected):  # they have been told, and may not want it any more
                self.change(task.id, state="closed")
            raise
        place = self._channel.place(str(made.number))
        with store.transaction():
            task = self.change(task.id, state="open", place=place, number=made.number, url=made.url)
            threads.subscribe(store, task, store.messages.thread_for(place.key))
            tiers.record(store, "pull", f"open {made.url}", by, task, "done")
            withdraw_result(store, task.id, "pushed")
            store.letters.post(task.id, "news", f"Your work is now the pull request {made.url}.")
            store.emit("task", task.id, "pull")
            self.change(task.id, told=task.report.id if task.report else "")
            announcing.announce(store, task, f"pull {made.number}", f"{task.id} is up for review: {made.url}")

    async def push(self, task: Task, by: str) -> None:
        """A task is one commit. Its pull request gets each change as a further one, so that nothing is forced."""
        assert task.pull and task.commit
        store, repo, pull, head = self._store, self.repo(task), task.pull, task.commit
        base = await repo.parent_of(task.commit)
        if pull.head:
            is_new_base = not await landing.contains(repo, pull.head, base)
            is_same = await repo.tree_of(pull.head) == await repo.tree_of(task.commit) and not is_new_base
            said = task.report.summary if task.report and task.report.id != pull.told else ""
            subject = f"Merge {pull.base} into {pull.branch}" if is_new_base else f"Follow up: {task.title}"
            message = printable(f"{subject}\n\n{announcing.public_text(store, task, said)}\n")
            parents = [pull.head, *([base] if is_new_base else [])]
            head = pull.head if is_same else await repo.commit(f"{task.commit}^{{tree}}", parents, message)
        elif pull.public != (task.report.summary if task.report else ""):  # its own message quotes the owner
            head = await repo.commit(f"{head}^{{tree}}", [base], printable(f"{task.title}\n\n{pull.public}\n"))
        if head != pull.head:
            tiers.require_possible(store, task, f"push {pull.branch}")
            with store.transaction():
                self.change(task.id, pushing=head)
                tiers.record(store, "push", f"push {pull.branch} ({head[:8]})", by, task, "begun")
            try:
                await self.upstream(task).move(pull.branch, pull.head, head)
            except SagentError:
                store.audit.settle(task.id, "push", "failed", was="begun")
                raise
        await repo.point(f"refs/sagent/pulls/{pull.branch.removeprefix('sagent/')}", task.commit)
        with store.transaction():
            store.audit.settle(task.id, "push", "done", was="begun")
            self.change(task.id, head=head, commit=task.commit, diff=task.changes.diff)

    async def base_tip(self, branch: str) -> str:
        """Its commits are fetched, and kept under a ref from which the team's tasks start."""
        if self._tips.get(branch) != (named := await self._forge.tip(branch)):
            repo = Repository.at(self._channel.origin)
            (tip,) = await self._upstream_of(repo).tips(branch)
            await repo.point(forge_ref(branch), tip or named)
            self._tips[branch] = tip or named
        return self._tips[branch]

    def _body(self, task: Task, summary: str) -> str:
        asked = self._store.messages.get(task.request).place if task.request else None
        is_here = asked and asked.channel == self._channel.name
        is_whole = asked and (asked.post == f"issues/{asked.thread}" or asked.post.startswith("events/"))
        closing = f"{'Closes' if is_whole else 'Asked for in'} #{asked.thread}." if asked and is_here else ""
        evidence = "\n".join(f"- {line}" for line in evidence_for_all(task))
        author = (
            f"_An AI agent wrote this: sagent, as {task.id}. It ran the checks above itself, and reads reviews here._"
        )
        return "\n\n".join(filter(None, [summary, closing, f"### Evidence\n\n{evidence}", author]))

    def change(self, id: str, **changes: object) -> Task:
        pull = self._store.tasks.get(id).pull
        assert pull
        return self._store.tasks.update(id, pull=replace(pull, **changes))  # type: ignore[arg-type]

    def repo(self, task: Task) -> Repository:
        return Repository.at(task.origin)

    def upstream(self, task: Task) -> Upstream:
        return self._upstream_of(self.repo(task))

    def _upstream_of(self, repo: Repository) -> Upstream:
        return Upstream(repo, self._forge.git_url, self._forge.git_login, self._services.settings.env)

"""The Router's tools. They only change state, so each call, its change and its result commit together."""

import os
from dataclasses import replace
from typing import Literal

from sagent.agent.tools import Change, Tool
from sagent.channels.wording import MOST_WORDS, count_words
from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.people import threads
from sagent.people.announcing import tell_owner
from sagent.recall import memory
from sagent.recall.stubs import scope_of
from sagent.recall.tools import RecallTools
from sagent.records.feed import FeedItem
from sagent.records.memory import Note
from sagent.records.messages import Message, Origin
from sagent.records.tasks import Task
from sagent.router import proposals
from sagent.router.authority import Authority
from sagent.services import Services
from sagent.worker import dispatch
from sagent.worker.directing.control import Control
from sagent.worker.directing.members import is_shared_with, leave_to_start, require_shared

_MOST_RELATED = 5
_RECENT_MESSAGES = 6  # with the replies
_DIRTY = " The checkout has uncommitted edits, which it does not see: say so."


class RouterTools:
    def __init__(self, services: Services, control: Control) -> None:
        self._services, self._store, self._control = services, services.store, control
        self._authority = Authority(self._store)
        self.acted_for: set[str] = set()  # the messages of this turn
        self.to_be_read = 0  # the calls of the last reply, less those that went just as they were meant to

    def all(self) -> list[Tool]:
        behind = RecallTools(self._store, self._authority.sight)
        changing = (self.start_task, self.tell_task, self.stop_task, self.reply, self.remember, self.propose)
        looking = [Tool(method, acts=False, looks=True) for method in (behind.recall, behind.search)]
        return [*(Tool(method, acts=False) for method in (*changing, self.end_turn)), *looking]

    def unserved(self) -> list[str]:
        """This turn's messages from channels, in whose threads nothing has been said or done."""
        read = self._store.messages.unanswered("read")
        served = {message.thread for message in read if message.reply or message.id in self.acted_for}
        return [message.id for message in read if message.place and message.thread not in served]

    async def start_task(
        self,
        title: str,
        brief: str = "",
        request: str = "",
        repo: str = "",
        read_only: bool = False,
        uncommitted: bool = False,
        after: str = "",
        related: list[str] | str = "",
        model: str = "",
        agent: Literal["claude", "codex", "gemini", "opencode", "sagent"] | None = None,
    ) -> Change:
        """Give one piece of work to a new Worker. title: like a commit's subject. request: the id of the message that
        asked (default: the newest). repo: a repository's name or path (default: where that message was typed).
        after: a task whose result it must start from. related: earlier tasks whose reports would help.
        model, agent: only if the person names one."""
        message = self._authority.request(request)
        assert message.origin
        origin = self._origin(repo, message.origin) if repo.strip() else message.origin
        if message.place and message.place.is_chat:
            is_theirs = is_shared_with(self._store, origin.repo, message.via or "")
        else:
            is_theirs = origin.repo == message.origin.repo
        if (member := message.member) and (not is_theirs or uncommitted or model):
            raise SagentError(
                f"{member} is a member, who can ask only for committed work in a repository shared with them."
            )
        if message.is_shared and uncommitted:
            raise SagentError("Others read that thread, so uncommitted work is not for it.")
        forge = self._store.channels.forge_for(origin.repo) if message.place and message.is_shared else None
        self._authority.refuse_quotes(f"{title}\n{brief}", message)
        ids = related.replace(",", " ").split() if isinstance(related, str) else related
        wish = Task(
            title=title,
            origin=origin,
            request=message.id,
            threads=_threads((), message, origin.repo),
            related=tuple(dict.fromkeys(self._source(id, message) for id in ids[:_MOST_RELATED])),
            after=self._source(after, message) if after.strip() else None,
            model=model.strip(),
            agent=agent or "",
            member=member,
            is_shared=bool(message.place) and message.is_shared,
            base=forge.base if forge else None,
            read_only=read_only,
            uncommitted=uncommitted and not read_only,
        )
        if member:
            brief += f"\n\nThe person who asks is {member}, a colleague of sagent's owner."
        plan = await dispatch.plan(self._services, wish, message.words, brief)

        def apply(key: str) -> str:
            task = self._attach(self._control.start(plan, key), message)
            if message.place and not message.place.is_direct:
                threads.subscribe(self._store, task, message.thread)
            held = self._set_going(task, message)
            where = f"in {self._store.repos.name_of(task.repo)}" if task.repo else "in a scratch folder (no repository)"
            dirty = _DIRTY if task.dirty and not message.is_shared else ""
            return self._result(f"Started {task.id} {where}.", dirty + held)

        return Change(apply)

    async def tell_task(self, task: str, text: str, request: str = "") -> Change:
        """Pass a message to a task's Worker, resuming it if it has finished. request: as for start_task."""
        message = self._authority.request(request)
        assert message.origin
        steered, words = self._task(task, message), message.text.strip()
        self._authority.refuse_quotes(text, message)
        may_quote = message.is_shared or not steered.member  # a member's task must not get the owner's private words
        if may_quote and text.strip() != words:
            text += f"\n\n(In their own words, which may cover other tasks too: {words})"
        id = steered.id
        tell = await self._control.telling(id, text, message.origin.shell, message, by_person=False)

        def apply(key: str) -> str:
            reached = tell(key)
            if may_quote:
                known = _threads(reached.threads, message, reached.repo)
                reached = self._attach(self._store.tasks.update(reached.id, threads=known), message)
            threads.note_steering(self._store, reached, message)
            said = f"Told {id}." if reached.id == id else f"{id} is merged, so {reached.id} was started to follow it."
            return self._result(said, self._set_going(reached, message) or threads.delay_of(self._store, id, key))

        return Change(apply)

    async def stop_task(self, task: str, request: str = "") -> Change:
        """Stop a task. Its work is kept."""
        message = self._authority.request(request)
        id = self._task(task, message, stopping=True).id

        def apply(_: str) -> str:
            self._control.stop(id, message)
            self.acted_for.add(message.id)
            return self._result(f"Stopped {id}.")

        return Change(apply)

    async def reply(self, to: str, text: str) -> Change:
        """Answer a message that was not typed in the terminal, by its id. In a chat, 100 words at most."""
        message, text = self._store.messages.get(to), self._services.access.mask(text.strip())
        if message.sender not in ("owner", "member") or not text:
            raise SagentError("Give the id of a person's message, and some text.")
        self._authority.require_near(message)
        self._authority.refuse_quotes(text, message)
        if message.place and message.place.is_chat and (count := count_words(text)) > MOST_WORDS:
            raise SagentError(f"That is {count} words, and was not sent.", f"Say it in {MOST_WORDS}.")

        def apply(key: str) -> str:
            self._store.messages.mark(message.id, reply=self._store.messages.reply(key, message, text).id)
            return self._result("Sent.")

        return Change(apply)

    async def remember(self, text: str, repo: str = "", request: str = "") -> Change:
        """Keep something for good, for you and for Workers. Quote the person exactly: only their own words make an
        instruction. repo: if it holds in one repository only. request: as for start_task."""
        message, text = self._authority.request(request), memory.checked(self._services.access.mask(text))
        assert message.origin
        scope = repo_scope(self._origin(repo, message.origin).repo) if repo.strip() else None
        if message.sender == "member":
            raise SagentError("Only the owner can have something remembered.")
        turn = [said for said in self._store.messages.unanswered("read")[::-1] if said.sender == "owner"]
        candidates = [message] if request.strip() else turn
        quoted = ((said, words) for said in candidates if (words := memory.own_words(text, said.text)))
        source, words = next(quoted, (message, None))
        note = Note(kind="instruction" if words else "note", text=words or text, repo=scope, source=source.id)

        def apply(key: str) -> str:
            kept = memory.keep(self._store, key, note, self._services.settings.config.budget.memory_tokens)
            what = (
                f"an instruction: {kept.text}" if words else "a note and no instruction, since it is not their words."
            )
            return f"{kept.id} is remembered {scope_of(self._store, kept)}, as {what}"

        return Change(apply)

    async def propose(self, command: str, request: str = "") -> Change:
        """Put a `sagent` command line in the feed, for the person to confirm with one key. It runs where the request
        was typed. Nothing happens until they do."""
        message = self._authority.request(request)
        origin = message.origin
        assert origin
        proposal, text = await proposals.prepare(self._services, command, origin)
        text = f"The member {member} asks for this. {text}" if (member := message.member) else text
        item = FeedItem(kind="approval", text=text, repo=origin.repo, proposal=proposal)

        def apply(_: str) -> str:
            asking = self._store.feed.open(f"proposal:{proposal}", item)
            if message.place:
                tell_owner(self._store, asking, [message.place])
            return f"{asking.id} asks the person:\n{text}"

        return Change(apply)

    async def end_turn(self) -> Change:
        """Make no further call. Not for messages from the terminal."""

        def apply(_: str) -> str:
            if self.to_be_read > 1:
                raise SagentError("Not yet: read the other results first.")
            if not all(message.place for message in self._store.messages.unanswered("read")):
                raise SagentError("Not yet: reply to the terminal, in plain text.")
            if unserved := self.unserved():
                raise SagentError(f"Not yet: {', '.join(unserved)} has had no answer.", "Use `reply`, or say nothing.")
            return "Ended."

        return Change(apply, ends_run=True)

    def _result(self, said: str, remark: str = "") -> str:
        if not remark:
            self.to_be_read -= 1
        return said + remark

    def _attach(self, task: Task, message: Message) -> Task:
        """The message may only answer a question about an earlier one, which had the files."""
        tasks, recent = self._store.tasks, self._store.messages.before(message, _RECENT_MESSAGES)
        theirs = (each for each in recent if (each.sender, each.via) == (message.sender, message.via))
        left = [file for each in theirs for file in each.attachments if not tasks.has_attachment(file)]
        files = tuple(dict.fromkeys([*task.attachments, *left, *message.attachments]))
        return task if files == task.attachments else tasks.update(task.id, attachments=files)

    def _set_going(self, task: Task, message: Message) -> str:
        self.acted_for.add(message.id)
        if message.member or not (item := leave_to_start(self._services, task, self._authority.members())):
            return ""
        self._control.hold(task.id, f"start:{task.id}", item)
        return " It waits for the person's yes, in the feed."

    def _task(self, id: str, message: Message, stopping: bool = False) -> Task:
        task = self._store.tasks.get(id)
        if task.is_on_trial and not stopping:
            raise SagentError(f"{task.id} is a monitor's, and has proved nothing.", "Only the person can take it up.")
        require_shared(self._store, task, message)
        return task

    def _source(self, id: str, message: Message) -> str:
        """A task whose report a new one is to be given."""
        task = self._task(id, message)
        if message.is_shared and not (task.member or task.is_shared):
            raise SagentError(f"{task.id} is private, and others read that thread.", "Leave it out.")
        return task.id

    def _origin(self, repo: str, typed_at: Origin) -> Origin:
        named = repo.strip()
        if named.startswith("~/"):
            named = typed_at.shell["HOME"] + named[1:]
        path = self._store.repos.path_of(named) or os.path.join(typed_at.folder, named)
        origin = dispatch.locate(self._services.home, path, {}) if os.path.isdir(path) else None
        if origin is None or origin.repo is None:
            known = ", ".join(self._store.repos.newest(30)) or "none"
            raise SagentError(f"{repo} is not a repository.", f"The known ones: {known}. Otherwise ask for its path.")
        return typed_at if origin.folder == typed_at.repo else replace(origin, shell=typed_at.shell)


def _threads(known: tuple[str, ...], message: Message, repo: str | None) -> tuple[str, ...]:
    """A Worker may read what was typed in its own repository, and not what was typed in another."""
    is_there = message.origin and message.origin.repo == repo
    return (*known, message.thread) if is_there and message.thread not in known else known

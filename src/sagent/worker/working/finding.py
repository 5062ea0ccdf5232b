"""The pair of tools through which a Worker reaches any number of the owner's own. Docstrings are what it sees."""

import asyncio
import hashlib
import json
import re
from typing import Any

from sagent.agent.tools import Tool
from sagent.entries import Pictured
from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.people import tiers
from sagent.records.feed import Action, FeedItem
from sagent.records.servers import Server, ServerTool
from sagent.records.tasks import Task
from sagent.store import Store
from sagent.text import clip, counted, fitting, one_line
from sagent.worker.run import SHOWN_OUTPUT, Run
from sagent.worker.working import pictures

_MOST_DESCRIBED, _DESCRIBED_TOKENS, _NAMED_TOKENS, _OVERVIEW_TOKENS = 5, 2500, 500, 100
_LONGEST_ASKED = 20_000
_STEM = 5
_STILL_RUNNING = "[still running: go on, and you are told its result. Do not call it again]"


def servers_of(store: Store, task: Task) -> list[Server]:
    return [] if task.monitor else store.servers.applying_to(repo_scope(task.repo))


def overview(store: Store, task: Task) -> str:
    named = fitting((f"{each.name} ({len(each.tools)})" for each in servers_of(store, task)), _OVERVIEW_TOKENS)
    return f"The person's own tools, through `find_tools`: {', '.join(named)}." if named else ""


class Finding:
    def __init__(self, run: Run) -> None:
        self._run = run

    def all(self) -> list[Tool]:
        return [Tool(self.find_tools, acts=False, looks=True), Tool(self.use_tool)] if self._catalogue() else []

    async def find_tools(self, query: str) -> str:
        """Search the person's own tools, which run outside the sandbox, by what they do."""
        catalogue, asked = self._catalogue(), _stems(query)
        scores = {
            name: 3 * len(asked & _stems(name))
            + len(asked & _stems(tool.description))
            + (100 if name == query.strip() else 0)
            for name, (_, tool) in catalogue.items()
        }
        ranked = sorted(scores, key=lambda name: -scores[name])
        best = [name for name in ranked[:_MOST_DESCRIBED] if scores[name]]
        described = [self._described(name, *catalogue[name]) for name in best]
        described = [*described[:1], *fitting(described[1:], _DESCRIBED_TOKENS)]
        others = fitting(ranked[len(described) :], _NAMED_TOKENS)
        rest = counted(len(ranked) - len(described), "other")
        return "\n\n".join([*described, *([f"{rest}, to ask for by name: {', '.join(others)}"] if others else [])])

    async def use_tool(self, name: str, arguments: str | dict[str, Any] = "{}") -> Pictured:
        """Call one that find_tools showed. arguments: a JSON object."""
        run, given = self._run, _parsed(arguments)
        if (name := name.strip()) not in (catalogue := self._catalogue()):
            raise SagentError(f"There is no tool {name[:80]}.", "Use a whole name from find_tools.")
        server, tool = catalogue[name]
        exact = f"{name} {json.dumps(given, ensure_ascii=False, sort_keys=True)}"
        tiers.require_possible(run.store, run.task, exact)
        if tiers.may_call(run.store, run.task, server, name):
            tiers.record(run.store, "call", one_line(exact, 200), "a grant", run.task, "sent")
        else:
            await run.gate.approval(self._request_for(name, tool, exact))
        run.doing(f"using {name}")
        return await self._unless_steered(asyncio.create_task(self._call(server, tool, given, exact)), exact)

    async def _unless_steered(self, calling: asyncio.Task[Pictured], exact: str) -> Pictured:
        try:
            await self._run.unless_steered(calling)
        except asyncio.CancelledError:
            calling.cancel()
            raise
        if calling.done():
            return calling.result()
        self._run.services.servers.see_out(asyncio.create_task(self._tell_end(calling, exact)))
        return Pictured(_STILL_RUNNING, ())

    async def _tell_end(self, calling: asyncio.Task[Pictured], exact: str) -> None:
        run = self._run
        try:
            text = (await calling).text
        except SagentError as error:
            text = f"Error: {error}"
        news = run.services.access.mask(f"The call `{one_line(exact, 200)}` has ended:\n{text}")
        run.store.letters.post(run.id, "news", news)

    async def _call(self, server: Server, tool: ServerTool, given: dict[str, Any], exact: str) -> Pictured:
        run = self._run
        result = await run.services.servers.call(server, tool.name, given)
        text = run.services.access.mask(result.text)
        whole = run.store.spills.add("output", run.id, one_line(exact, 200), text or "Nothing.").id
        return Pictured(clip(text, SHOWN_OUTPUT, f"recall or search {whole}"), pictures.showable(result.pictures))

    def _catalogue(self) -> dict[str, tuple[Server, ServerTool]]:
        servers = servers_of(self._run.store, self._run.task)
        return {server.name_of(tool): (server, tool) for server in servers for tool in server.tools}

    def _described(self, name: str, server: Server, tool: ServerTool) -> str:
        asks = (
            " (the person is asked each time)"
            if not tiers.may_call(self._run.store, self._run.task, server, name)
            else ""
        )
        schema = {key: value for key, value in tool.arguments.items() if key not in ("$schema", "type", "title")}
        return f"{name}{asks}: {clip(tool.description, 1500)}\n{clip(json.dumps(schema, separators=(',', ':')), 5000)}"

    def _request_for(self, name: str, tool: ServerTool, exact: str) -> FeedItem:
        task = self._run.task
        if len(exact) > _LONGEST_ASKED:
            raise SagentError(f"Nobody can be asked to approve over {_LONGEST_ASKED:,} characters.", "Do it in parts.")
        hint = "\nIts server says that it only reads." if tool.says_read_only else ""
        text = f"{tiers.asker_of(task, '')}, asks to call this, outside the sandbox:\n    {exact}{hint}"
        rules = (name,) if task.is_the_owners_alone else ()
        action = Action("call", one_line(exact, 200), hashlib.sha256(exact.encode()).hexdigest(), rules)
        return tiers.asking(task, text, action)


def _parsed(arguments: str | dict[str, Any]) -> dict[str, Any]:
    try:
        given = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    except ValueError as error:
        raise SagentError(f"The arguments are not valid JSON ({error}).") from None
    if not isinstance(given, dict):
        raise SagentError("The arguments must be a JSON object.")
    return given


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:2000]).lower())
    return {word.removesuffix("s")[:_STEM] for word in words if len(word.encode()) > 2}

"""What an outside agent is given: its program and its login, and leave for whatever it asks to do."""

import hashlib
import os
import shlex
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sagent.errors import SagentError
from sagent.paths import is_within
from sagent.people import tiers
from sagent.people.waiting import Parked, wait_on
from sagent.records.feed import Action, FeedItem
from sagent.records.grants import Rule
from sagent.text import clip, one_line
from sagent.worker.agents import OutsideAgent
from sagent.worker.run import Run
from sagent.worker.working.acp_session import ToolUse
from sagent.workspace.workspace import Lent

_HARMLESS = ("/usr", "/opt", "/tmp", "/etc", "/dev")


def require_leave(run: Run, agent: OutsideAgent) -> None:
    needs = agent.needs(Path(run.task.origin.shell["HOME"]))
    if needs and Rule(None, "agent", needs) not in run.store.grants.rules():
        text = f"Let {needs}? {run.id} asked first.\nWhatever it runs in its sandbox can then do the same."
        item = FeedItem(kind="approval", text=text, task=run.id, action=Action("agent", needs))
        wait_on(run.store, run.id, f"agent:{needs}", item)
        raise Parked


@contextmanager
def lending(run: Run, agent: OutsideAgent) -> Iterator[tuple[str, Lent]]:
    """Its command, and what its sandbox gets. Files that the command names need not be in sight otherwise."""
    (name, *arguments), origin, shown = shlex.split(agent.command), run.task.origin, run.workspace.shown
    program, home = Path(origin.folder, name).resolve() if "/" in name else None, Path(origin.shell["HOME"])
    files = {each: Path(each).resolve() for each in arguments if os.path.isabs(each) and os.path.isfile(each)}
    words = [program or name, *(files.get(each, each) for each in arguments)]
    lent = Lent(agent.files_in(home, agent.login), agent.files_in(home, agent.settings), program, agent.env)
    run.workspace.shown = [*shown, *files.values()]
    try:
        with run.gate.reaching(agent.hosts):
            yield f"exec {shlex.join(map(str, words))}", lent
    finally:
        run.workspace.shown = shown


async def permit(run: Run, agent: OutsideAgent, use: ToolUse) -> bool:
    """What stays in the sandbox needs nobody's leave. A host is asked for by the proxy, as ever."""
    layout, is_confined = run.workspace.layout, run.workspace.layout.sandbox.confines
    own: list[Path | str] = [layout.root, layout.cache, *_HARMLESS, *layout.toolchains.readable, *run.workspace.shown]
    beyond = [path for path in use.paths if not is_within(Path(os.path.normpath(layout.worktree / path)), own)]
    if is_confined and not beyond:
        return True
    exact = run.services.access.mask(f"{use.title}\n{clip(use.arguments, 4000)}")
    why = f"It names {beyond[0]}, and the sandbox still applies." if is_confined else "The sandbox is off."
    text = f"{agent.name}, in {run.id}, asks for this:\n{textwrap.indent(exact, '    ')}\n{why}"
    action = Action("call", one_line(exact, 200), hashlib.sha256(f"{use.title}{use.arguments}".encode()).hexdigest())
    try:
        (tiers.require_possible if is_confined else tiers.require_possible_outside)(run.store, run.task, exact)
        await run.gate.approval(tiers.asking(run.task, text, action))
    except SagentError:
        return False
    return True

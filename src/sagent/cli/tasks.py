import base64
import sys
import textwrap
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from sagent.cli.shared import (
    AsJson,
    Attach,
    Repo,
    at_terminal,
    connect,
    ensure_set_up,
    has_full_screen,
    message_from,
    new_app,
    open_screen,
    show,
    whole_paths,
)
from sagent.errors import SagentError, UsageError
from sagent.plain import lines, trust
from sagent.protocol import Json
from sagent.text import printable
lazy from sagent.plain.shell import take_over
lazy from sagent.tui.replay_page import page

app = new_app()

Id = Annotated[str, typer.Argument(metavar="ID", help="A task, such as t12.")]
Text = Annotated[list[str], typer.Argument(metavar="TEXT", help="The text; - reads standard input.")]


@app.callback(invoke_without_command=True)
def tasks(context: typer.Context, repo: Repo = None, as_json: AsJson = False) -> None:
    """The dashboard of all repositories; a table when piped."""
    if context.invoked_subcommand is None:
        if has_full_screen() and not (as_json or repo):
            open_screen(connect(), "dashboard")
        list_tasks(repo, as_json)


@app.command("list")
def list_tasks(repo: Repo = None, as_json: AsJson = False) -> None:
    """List the tasks; with --repo, those of one repository."""
    show(connect(repo).call("tasks.every", here=bool(repo)), as_json, lines.task_table)


@app.command()
def start(
    text: Text,
    check: Annotated[str | None, typer.Option(metavar="CMD", help="The command that must pass.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Only look, at the files as they are now.")] = False,
    uncommitted: Annotated[
        bool, typer.Option("--uncommitted", help="Start from your edits, and land as edits.")
    ] = False,
    after: Annotated[str | None, typer.Option(metavar="ID", help="Start from that task's result.")] = None,
    model: Annotated[str, typer.Option(metavar="ID", help="Another model of the Workers' provider.")] = "",
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="claude, codex, gemini, opencode, any ACP command; or sagent.")
    ] = "",
    on: Annotated[str, typer.Option(metavar="MACHINE", help="A machine's name or label; or here.")] = "",
    attach: Attach = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Start a task without the Router. The first line is its title."""
    client, message = connect(repo), message_from(text)
    if not as_json:
        ensure_set_up(client)
    task = client.call(
        "tasks.start",
        text=message,
        check=check,
        read_only=read_only,
        uncommitted=uncommitted,
        model=model,
        after=after,
        agent=agent,
        on=on,
        attach=whole_paths(attach),
    )
    show(task, as_json, lines.started)


@app.command("show")
def show_task(id: Id, as_json: AsJson = False) -> None:
    """Show a task's state, result and evidence."""
    show(connect().call("tasks.show", id=id), as_json, _described)


@app.command()
def wait(
    id: Id,
    timeout: Annotated[float | None, typer.Option(metavar="S", min=0, help="Give up after so many seconds.")] = None,
    as_json: AsJson = False,
) -> None:
    """Wait until a task is neither queued nor working. Exits 0 for ready, merged and done."""
    task = connect().call("tasks.wait", id=id, timeout=timeout)
    show(task, as_json, _described)
    if task["state"] in ("queued", "working"):
        raise SagentError(f"{task['id']} is still {task['state']}.", "Wait again, or give a longer --timeout.")
    if task["state"] not in ("ready", "merged", "done"):
        raise typer.Exit(1)


@app.command()
def log(id: Id, as_json: AsJson = False) -> None:
    """Show a Worker's transcript."""
    show(connect().call("tasks.log", id=id), as_json, lambda entries: "\n".join(map(_entry, entries)) or "Nothing yet.")


@app.command()
def diff(id: Id, as_json: AsJson = False) -> None:
    """Show the changes of a task's commit. Piped, it is a patch for `git apply`."""
    found = connect().call("tasks.diff", id=id)
    patch = base64.b64decode(found.pop("patch"))
    if not (patch or as_json):
        print(f"{found['id']} is {found['state']}, and has no commit.", file=sys.stderr)
    elif as_json or sys.stdout.isatty():
        show(found | {"diff": patch.decode(errors="replace")}, as_json, lambda shown: shown["diff"].rstrip("\n"))
    else:
        sys.stdout.buffer.write(patch)


@app.command()
def tell(id: Id, text: Text, as_json: AsJson = False) -> None:
    """Steer a Worker, or follow up on a finished task."""
    show(connect().call("tasks.tell", id=id, text=message_from(text)), as_json, lambda task: lines.told(task, id))


@app.command()
def stop(id: Id, as_json: AsJson = False) -> None:
    """Stop a task and its commands. Its work is kept."""
    show(connect().call("tasks.stop", id=id), as_json, lines.ended)


@app.command()
def resume(id: Id, as_json: AsJson = False) -> None:
    """Let a stopped, failed or unproven task go on."""
    show(connect().call("tasks.resume", id=id), as_json, lines.ended)


@app.command()
def merge(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Several go as a queue.")] = None,
    ready: Annotated[bool, typer.Option("--ready", help="All that is ready in this repository.")] = False,
    anyway: Annotated[bool, typer.Option("--anyway", help="Land work that no passing check stands behind.")] = False,
    commit: Annotated[str | None, typer.Option(metavar="SHA", help="Only if it still offers this commit.")] = None,
    as_json: AsJson = False,
) -> None:
    """Land a task on today's tip of its base branch, checking it again if that has moved."""
    if bool(ids) == ready or (commit and len(ids or ()) != 1):
        raise UsageError(
            "Name the tasks, or give --ready; --commit is for one task.", "See `sagent tasks merge --help`."
        )
    if ids and len(ids) == 1:
        return show(connect().call("tasks.merge", id=ids[0], anyway=anyway, commit=commit), as_json, lines.merged)
    tell = partial(show, as_json=False, in_words=(lambda _: "") if as_json else lines.queued_merge)
    outcomes = connect().call("tasks.queue", ids=ids or [], anyway=anyway, on_event=tell)
    show(outcomes, as_json, lambda _: "" if outcomes else "Nothing is ready.")
    if refused := [task["id"] for task in outcomes if task["refusal"]]:
        raise SagentError(
            f"Not merged: {', '.join(refused)}.", f"`sagent tasks why {refused[0]}` says where it stands."
        )
    return None


@app.command()
def undo(
    id: Id,
    to: Annotated[
        int | None, typer.Option(metavar="STEP", min=0, help="Rewind files and transcript to this step.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take back landed or published work; or with --to, rewind a task."""
    client, seen = connect(), None
    if to is None and not yes:
        seen = client.call("steps.effects", id=id)
        typer.echo(printable("\n".join(seen)), err=True)
        if not (at_terminal() and typer.confirm("Undo it?", err=True)):
            raise SagentError("Nothing was undone.", "Add --yes to go ahead.")
    if to is None:
        undone = client.call("steps.revert", id=id, seen=seen)
    else:
        undone = client.call("steps.rewind", id=id, step=to)
    unseen = undone.get("effects", []) if yes else []
    show(undone, as_json, lambda _: "\n".join([*unseen, undone["said"]]))


@app.command()
def steps(id: Id, as_json: AsJson = False) -> None:
    """List a task's steps, and which of them changed files."""
    show(connect().call("steps.every", id=id), as_json, trust.step_table)


@app.command()
def why(id: Id, as_json: AsJson = False) -> None:
    """Explain a task's state from its record."""
    show(connect().call("steps.why", id=id), as_json, "{0[text]}".format)


@app.command()
def take(id: Id, as_json: AsJson = False) -> None:
    """Pause the Worker and open your shell in its worktree. When you leave, it goes on, told what you changed."""
    show(take_over(connect(), id), as_json, lines.handed_back)


@app.command()
def drop(id: Id, as_json: AsJson = False) -> None:
    """Give a task up and remove its worktree. Its changes stay on its branch."""
    show(connect().call("tasks.drop", id=id), as_json, lines.ended)


@app.command()
def pr(id: Id, as_json: AsJson = False) -> None:
    """Open a pull request, and see it through. With no channel: push as you, and print the link that opens one."""
    show(connect().call("tasks.pr", id=id), as_json, lines.pushed)


@app.command()
def replay(
    id: Id,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as one self-contained page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Step through a task: what people saw on the left, and what the agent did on the right."""
    client = connect()
    story = client.call("replay.steps", id=id)
    if html:
        html.write_bytes(page(story).encode())
    elif has_full_screen() and not as_json:
        open_screen(client, "", story)
    steps = (
        f"{s['at'][11:19]} {s['side']}: {s['label']}\n{textwrap.indent(s['text'], '    ')}".rstrip()
        for s in story["steps"]
    )
    show(story, as_json, lambda _: "" if html else "\n".join(steps))


def _described(task: Json) -> str:
    names = ("branch", "worktree", "machine") if task["worktree"] else ()
    places = [f"{name.capitalize()}: {task[name]}" for name in names if task[name]]
    if task["awaits_machine"]:
        places.append(f"It waits for {task['awaits_machine']}, which is away.")
    return "\n".join([task["text"], *places, *(lines.feed_item(item, "sagent ") for item in task["waiting_on"])])


def _entry(entry: Json) -> str:
    calls = [f"{call['name']} {call['arguments']}" for call in entry.get("calls", ())]
    speaker = {"said": "sagent", "reply": "Worker", "result": "result"}[entry["kind"]]
    body = "\n".join(filter(None, [entry["text"], *calls])).replace("\n", "\n    ")
    return f"{entry['at'][11:19]} {speaker}\n    {body}"

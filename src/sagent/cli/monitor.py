from typing import Annotated, Literal

import typer

from sagent.cli.shared import AsJson, Branch, DryRun, Repo, connect, new_app, show
from sagent.plain import watching

app = new_app()

Name = Annotated[str, typer.Argument(metavar="NAME")]
Policy = Annotated[str, typer.Option(metavar="TEXT", help="What is worth a task, in prose.")]
Mode = Literal["off", "observe", "auto"]


@app.callback(invoke_without_command=True)
def monitor(context: typer.Context, as_json: AsJson = False) -> None:
    """Judge messages that nobody addressed to sagent, and silently fix the bugs in them."""
    if context.invoked_subcommand is None:
        list_monitors(as_json)


@app.command()
def add(
    name: Name,
    source: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="As in `sagent emit`; * for all. NAME if left out.")
    ] = None,
    policy: Policy = "",
    mode: Annotated[Mode, typer.Option(help="observe records what it would have done; auto does it.")] = "observe",
    match: Annotated[str, typer.Option(metavar="REGEX", help="Only messages that hold this.")] = "",
    sender: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only from this sender; may be repeated.")
    ] = None,
    people_only: Annotated[bool, typer.Option("--people-only", help="Not from bots or logs.")] = False,
    new_threads: Annotated[bool, typer.Option("--new-threads", help="Only the first message of a thread.")] = False,
    rate: Annotated[str, typer.Option(metavar="60/h", help="The most that the model is shown.")] = "60/h",
    max_lines: Annotated[int, typer.Option(metavar="N", min=1, help="The largest fix that you want to hear of.")] = 100,
    branch: Branch = None,
    dry_run: DryRun = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Add a monitor for this repository."""
    added = connect(repo).call(
        "monitor.add",
        name=name,
        source=source or name,
        policy=policy,
        mode=mode,
        max_lines=max_lines,
        branch=branch,
        dry_run=dry_run,
        match=match,
        senders=sender,
        people_only=people_only,
        new_threads=new_threads,
        rate=rate,
    )
    show(added, as_json, watching.monitor_text)


@app.command("list")
def list_monitors(as_json: AsJson = False) -> None:
    """List the monitors."""
    show(connect().call("monitor.every"), as_json, watching.monitor_table)


@app.command("show")
def show_monitor(name: Name, as_json: AsJson = False) -> None:
    """Show a monitor and its latest verdicts."""
    show(connect().call("monitor.show", id=name), as_json, watching.monitor_text)


@app.command("try")
def try_policy(
    name: Name,
    policy: Policy = "",
    last: Annotated[int, typer.Option(metavar="N", min=1, max=500, help="How many messages to judge.")] = 40,
    as_json: AsJson = False,
) -> None:
    """Show what it would have picked up of the stored messages, by its policy or by another. It starts nothing."""
    show(connect().call("monitor.rehearse", id=name, policy=policy, most=last), as_json, watching.rehearsal_text)


@app.command("mode")
def set_mode(
    name: Name, mode: Annotated[Mode, typer.Argument(metavar="off|observe|auto")], as_json: AsJson = False
) -> None:
    """Turn a monitor off, let it only record what it would do, or let it act."""
    show(connect().call("monitor.mode", id=name, mode=mode), as_json, "{0[name]} is set to {0[mode]}.".format)


@app.command()
def remove(name: Name, as_json: AsJson = False) -> None:
    """Remove a monitor. Its tasks stay."""
    show(connect().call("monitor.remove", id=name), as_json, "{0[name]} is removed.".format)

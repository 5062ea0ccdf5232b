import os
import shlex
from functools import partial
from typing import Annotated, Any, Literal

import typer
lazy import tzlocal

from sagent.cli.shared import AsJson, Branch, DryRun, Repo, at_terminal, connect, new_app, show
from sagent.errors import SagentError, UsageError
from sagent.plain import watching
from sagent.protocol import Json

app = new_app()

Name = Annotated[str, typer.Argument(metavar="NAME")]


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@app.callback(invoke_without_command=True)
def schedule(context: typer.Context, as_json: AsJson = False) -> None:
    """Run a cheap check at set times or on file changes, and wake a Worker only when it has news."""
    if context.invoked_subcommand is None:
        list_schedules(as_json)


@app.command()
def add(
    name: Name,
    cron: Annotated[str | None, _option("EXPR", 'Such as "0 9 * * 1-5", "mon-fri 9am" or @daily.')] = None,
    every: Annotated[str | None, _option("10m", "An interval.")] = None,
    at: Annotated[str | None, _option("TIME", 'Once: 9am, "tomorrow 17:30", "2030-03-01 09:00" or 90m.')] = None,
    watch: Annotated[str | None, _option("PATH", "When this file, or one in this folder, changes.")] = None,
    tz: Annotated[str | None, _option("ZONE", "An IANA zone, if not this machine's.")] = None,
    check: Annotated[str, _option("CMD", "Your own command, run outside the sandbox. No output is nothing new.")] = "",
    on: Annotated[
        Literal["output", "failure"], typer.Option(help="failure: only when the check starts to fail.")
    ] = "output",
    prompt: Annotated[str, _option("TEXT", "What a Worker is to do. With none, the output goes to the feed.")] = "",
    read_only: Annotated[bool, typer.Option("--read-only", help="The Worker can look, and change nothing.")] = False,
    repeat: Annotated[bool, typer.Option("--repeat", help="The same output as last time is news too.")] = False,
    late: Annotated[str | None, _option("2h", "Skip a run that is later than this.")] = None,
    timeout: Annotated[str, _option("5m", "The check's time limit.")] = "5m",
    env: Annotated[list[str] | None, _option("NAME", "A variable of this shell that the check needs.")] = None,
    digest: Annotated[
        bool, typer.Option("--digest", help="Tell me what finished, what waits and what it cost.")
    ] = False,
    trial: Annotated[bool, typer.Option("--trial", help="Try the check first, waking nobody.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Ask nothing.")] = False,
    branch: Branch = None,
    dry_run: DryRun = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Add a schedule, and show its next three runs."""
    if every is not None and at is not None:
        every, at = f"{every} at {at}", None
    whens = {"cron": cron, "every": every, "at": at, "watch": watch and os.path.abspath(os.path.expanduser(watch))}
    given = [(option, when) for option, when in whens.items() if when is not None]
    if digest and not given:
        given = [("cron", "9am")]
    _require(len(given) == 1, "Give exactly one of --cron, --every, --at and --watch.")
    _require(not (digest and (check or prompt or watch)), "--digest takes no --check, --prompt or --watch.")
    _require(bool(check.strip() or prompt.strip() or digest or watch), "Give --check, --prompt or --digest.")
    _require(
        bool(check.strip()) or not (on == "failure" or env or trial), "--on failure, --env and --trial need a --check."
    )
    _require(bool(prompt.strip()) or not read_only, "--read-only is for the Worker of a --prompt.")
    [(option, when)] = given
    ask = partial(
        connect(repo).call,
        "schedule.add",
        name=name,
        option=option,
        when=when,
        tz=tz or _zone(),
        check=check,
        variables=env,
        repeat=repeat,
        prompt=prompt,
        read_only=read_only,
        branch=branch,
        is_digest=digest,
        late=late,
        timeout=f"{timeout}s" if timeout.replace(".", "").isdecimal() else timeout,
    )
    if dry_run:
        return show(ask(on=on, stage="plan"), as_json, watching.schedule_text)
    is_asking, tried = bool(check) and at_terminal() and not (yes or as_json), None
    if is_asking:
        ask(on=on, stage="plan")  # a mistake is shown before any question
    if trial or (is_asking and typer.confirm("Try the check now? It wakes nobody.", default=True)):
        tried = ask(on=on, stage="trial")
        if not as_json:
            show(tried, False, watching.trial_text)
        if is_asking and tried["suggests"] and typer.confirm("Use --on failure?", default=False):
            on = "failure"
        if is_asking and tried["outcome"] == "failed" and not typer.confirm("Add it all the same?", default=False):
            raise SagentError("Nothing was added.", "Mend the check, and add it again.")
    is_untried = check and not (tried or is_asking)
    hint = f"\n`sagent schedule try {shlex.quote(name)}` makes a trial run of the check." if is_untried else ""
    return show(ask(on=on) | {"trial": tried}, as_json, lambda added: watching.schedule_text(added) + hint)


@app.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules."""
    show(connect().call("schedule.every"), as_json, watching.schedule_table)


@app.command("show")
def show_schedule(name: Name, as_json: AsJson = False) -> None:
    """Show a schedule and its latest runs."""
    show(connect().call("schedule.show", id=name), as_json, watching.schedule_text)


@app.command()
def run(name: Name, as_json: AsJson = False) -> None:
    """Run a schedule now, and wait for its check."""
    show(connect().call("schedule.run", id=name), as_json, watching.outcome)


@app.command("try")
def try_check(name: Name, as_json: AsJson = False) -> None:
    """Run only the check, waking nobody, and say what a run would make of it."""
    show(tried := connect().call("schedule.trial", id=name), as_json, watching.trial_text)
    if tried["outcome"] == "failed":
        raise typer.Exit(1)


@app.command()
def runs(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None, as_json: AsJson = False) -> None:
    """List the latest runs of one schedule, or of all."""
    show(connect().call("schedule.runs", id=name), as_json, watching.run_table)


@app.command()
def pause(name: Name, as_json: AsJson = False) -> None:
    """Hold a schedule until it is resumed."""
    show(connect().call("schedule.pause", id=name), as_json, _state)


@app.command()
def resume(name: Name, as_json: AsJson = False) -> None:
    """Let a schedule go on, from now."""
    show(connect().call("schedule.resume", id=name), as_json, _state)


@app.command()
def remove(name: Name, as_json: AsJson = False) -> None:
    """Remove a schedule and the record of its runs. Its tasks stay."""
    show(connect().call("schedule.remove", id=name), as_json, _state)


def _state(view: Json) -> str:
    upcoming = f" Next: {watching.moment(view['next'][0])}." if view["next"] else ""
    return f"{view['name']} is {view['state']}.{upcoming}"


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise UsageError(rule, "See `sagent schedule add --help`.")


def _zone() -> str:
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except LookupError, ValueError:
        raise SagentError("This machine's time zone has no IANA name.", "Give one with --tz.") from None

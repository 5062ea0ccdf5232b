import getpass
import sys
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from sagent.channels.guides import GUIDES, TOKENS, USUAL_URLS
from sagent.cli.shared import AsJson, Repo, connect, message_from, new_app, show
from sagent.errors import SagentError
from sagent.plain.lines import link_state, table
from sagent.protocol import Json
from sagent.text import printable

app = new_app()

Name = Annotated[str, typer.Argument(metavar="NAME", help="Such as slack, or github:me/app.")]


class Kind(StrEnum):
    GITHUB = "github"
    GITEA = "gitea"
    SLACK = "slack"
    DISCORD = "discord"


@app.callback(invoke_without_command=True)
def channel(context: typer.Context, as_json: AsJson = False) -> None:
    """Work where your team does: GitHub, Gitea, Slack and Discord."""
    if context.invoked_subcommand is None:
        list_channels(as_json)


@app.command()
def add(
    kind: Annotated[Kind, typer.Argument(metavar="github|gitea|slack|discord", case_sensitive=False)],
    project: Annotated[str, typer.Argument(metavar="[OWNER/NAME]", help="For a forge.", show_default=False)] = "",
    url: Annotated[str, typer.Option("--url", metavar="SERVER", help="Gitea's, or GitHub Enterprise's.")] = "",
    token_stdin: Annotated[bool, typer.Option("--token-stdin", help="Read the token; for Slack, both.")] = False,
    open_pulls: Annotated[
        bool, typer.Option("--open-pulls", help="Checked work that was asked for in a channel needs no approval.")
    ] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Show how to set a channel up, then try its token and keep it. Run it again to change the token."""
    ask = partial(connect(repo).call, "channel.add", kind=kind, project=project, url=url, open_pulls=open_pulls)
    if not token_stdin:
        server = url or USUAL_URLS.get(kind, "SERVER")
        typer.echo(printable(GUIDES[kind].format(url=server, project=project or "OWNER/NAME")) + "\n", err=True)
        if not sys.stdin.isatty():
            raise SagentError("There is no terminal to ask for the token in.", "Give it with --token-stdin.")
        ask(tokens=None)
    asking = (getpass.getpass(f"{name} (hidden): ") for name in TOKENS.get(kind, ["Token"]))
    tokens = message_from(["-"]) if token_stdin else " ".join(asking)
    show(ask(tokens=tokens), as_json, _added)


@app.command("list")
def list_channels(as_json: AsJson = False) -> None:
    """List the channels, and when each was last heard."""
    channels = connect().call("channel.every")
    rows = [(c["name"], c["account"], c["repo"] or "-", f"{link_state(c)}. {c['trouble'] or ''}") for c in channels]
    show(channels, as_json, lambda _: table([("NAME", "AS", "IN", "STATE"), *rows]) if rows else "No channel yet.")


@app.command()
def post(
    name: Name,
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="An issue's number, or a chat channel's id.")],
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="- reads standard input.")],
    as_json: AsJson = False,
) -> None:
    """Have the agent post your words."""
    queued = connect().call("channel.post", name=name, thread=thread, text=message_from(text))
    show(queued, as_json, "Queued for {0[channel]}.".format)


@app.command()
def remove(name: Name, as_json: AsJson = False) -> None:
    """Remove a channel and its token. What waits to be posted is dropped, and its pull requests stay open."""
    show(connect().call("channel.remove", name=name), as_json, "Removed {0[name]}.".format)


def _added(channel: Json) -> str:
    kind = channel["kind"]
    lines = [
        f"{channel['name']} works, as {channel['account']}. Its token is in {channel['place']}.",
        f"It listens only to members: `sagent member add {kind}:YOU --owner`, then `sagent member add {kind}:NAME`.",
    ]
    if channel["has_relay"] and ":" in channel["name"]:
        lines.append(f"`sagent relay hook {kind}` gives a webhook, with which it hears of everything at once.")
    return "\n".join(lines)

from typing import Annotated

import typer

from sagent.cli.shared import AsJson, Repo, connect, new_app, show
from sagent.plain.lines import table
from sagent.protocol import Json

app = new_app()

Name = Annotated[str, typer.Argument(metavar="SERVICE:NAME", help="Such as github:ana, or slack:U012ABCDEF.")]


@app.callback(invoke_without_command=True)
def member(context: typer.Context, as_json: AsJson = False) -> None:
    """Say who may ask for work in a channel."""
    if context.invoked_subcommand is None:
        list_members(as_json)


@app.command()
def add(
    name: Name,
    owner: Annotated[bool, typer.Option("--owner", help="This is you: it can answer the feed.")] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Share the agent, and this repository, with a person."""
    show(connect(repo).call("member.add", name=name, is_owner=owner), as_json, _added)


@app.command("list")
def list_members(as_json: AsJson = False) -> None:
    """List the members, and what is shared with them."""
    members = connect().call("member.every")
    rows = [(each["name"], each["id"], each["role"], _repos(each)) for each in members]
    show(members, as_json, lambda _: table([("NAME", "ID", "ROLE", "SHARED"), *rows]) if rows else "No member yet.")


@app.command()
def remove(
    name: Name,
    here: Annotated[bool, typer.Option("--here", help="Only from this repository.")] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Make someone a stranger again, and stop the tasks that they asked for."""
    removed = connect(repo).call("member.remove", name=name, here=here or bool(repo))
    show(removed, as_json, lambda _: _added(removed) if removed["repos"] else f"Removed {removed['name']}.")


def _repos(member: Json) -> str:
    if member["role"] == "owner":
        return "everything"
    return ", ".join(repo or "scratch folders" for repo in member["repos"])


def _added(member: Json) -> str:
    if member["role"] != "owner":
        return f"{member['name']} ({member['id']}) can ask for work in {_repos(member)}."
    said = f"{member['name']} ({member['id']}) counts as you."
    if member.get("is_channels_account"):
        said += " The channel uses that account, so it answers to /sagent and not to your name."
    return said

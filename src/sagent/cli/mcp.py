from pathlib import Path
from typing import Annotated

import typer

from sagent.cli.shared import AsJson, Repo, at_terminal, connect, expanded, new_app, show
from sagent.client import Client
from sagent.errors import SagentError, UsageError
from sagent.extras import load_extra
from sagent.paths import checkout_around
from sagent.plain.lines import table
from sagent.protocol import Json
from sagent.text import counted, listed, one_line, printable

app = new_app()

Name = Annotated[str, typer.Argument(metavar="NAME")]
Always = Annotated[bool, typer.Option("--always", "--all", help="For every repository, not only this one.")]


@app.callback(invoke_without_command=True)
def mcp(context: typer.Context, as_json: AsJson = False) -> None:
    """Give Workers your MCP servers; or be one, for an editor or another agent."""
    if context.invoked_subcommand is None:
        list_servers(as_json)


@app.command()
def add(
    name: Name,
    target: Annotated[list[str] | None, typer.Argument(metavar="URL | -- COMMAND...", show_default=False)] = None,
    url: Annotated[str, typer.Option("--url", metavar="URL", help="A Streamable HTTP server.")] = "",
    env: Annotated[
        list[str] | None, typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="With no value: a secret, or yours.")
    ] = None,
    header: Annotated[list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="It may hold ${NAME}.")] = None,
    timeout: Annotated[float, typer.Option(metavar="S", min=0.1, max=3600, help="For its start, and each call.")] = 120,
    always: Always = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Add a server, which runs as you, outside the sandbox. It is started once, to list its tools."""
    command = target or []
    if len(command) == 1 and command[0].startswith(("http://", "https://")) and not url:
        url, command = command[0], []
    if bool(url) == bool(command) or (url and env) or (command and header):
        raise UsageError(
            "Give an address, with any --header; or a command, with any --env.", "See `sagent mcp add --help`."
        )
    if not all(":" in each for each in header or ()):
        raise UsageError("A header has no colon.", "Write it like 'Authorization: Bearer ${TOKEN}'.")
    variables = {
        key: value if given else f"${{{key}}}" for key, given, value in (each.partition("=") for each in env or ())
    }
    headers = {key.strip(): value.strip() for key, _, value in (each.partition(":") for each in header or ())}
    launch = {"command": command, "url": url, "env": variables, "headers": headers}
    client = connect(repo)
    server = client.call("mcp.add", name=name, launch=launch, always=always, timeout=timeout)
    show(server if as_json else _offer_safe(client, server), as_json, _added)


@app.command("import")
def import_file(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="By default, the repository's.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    always: Always = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Add the servers of a .mcp.json, after showing what each would run."""
    client, outcomes = connect(repo), []
    folder = expanded(repo or Path()).resolve()
    path = folder / expanded(file) if file else (checkout_around(folder) or folder) / ".mcp.json"
    entries = client.call("mcp.read", path=str(path.resolve()))
    for entry in entries:
        what = entry.get("shown") or f"skipped, since {entry['skipped']}"
        typer.echo(printable(f"{entry['name']}: {what}"), err=True)
    if not (yes or (at_terminal() and typer.confirm("Run these as you, outside the sandbox?", err=True))):
        raise SagentError("Nothing was added.", "Add --yes to go ahead.")
    for entry in (entry for entry in entries if "launch" in entry):
        try:
            server = client.call("mcp.add", name=entry["name"], launch=entry["launch"], always=always)
            outcomes.append(server if yes else _offer_safe(client, server))
        except SagentError as error:
            outcomes.append({"name": entry["name"], "error": str(error)})
    show(
        outcomes,
        as_json,
        lambda _: "\n".join(f"{o['name']}: {o['error']}" if "error" in o else _added(o) for o in outcomes),
    )
    raise typer.Exit(any("error" in outcome for outcome in outcomes))


@app.command("list")
def list_servers(as_json: AsJson = False) -> None:
    """List the servers."""
    servers = connect().call("mcp.every")
    rows = [(s["name"], str(len(s["tools"])), s["repo"] or "everywhere", s["runs"]) for s in servers]
    show(servers, as_json, lambda _: table([("NAME", "TOOLS", "IN", "RUNS"), *rows]) if rows else "No server yet.")


@app.command()
def tools(name: Name, repo: Repo = None, as_json: AsJson = False) -> None:
    """List a server's tools, and which need no approval."""
    show(connect(repo).call("mcp.show", name=name)["tools"], as_json, _tool_table)


@app.command()
def safe(
    name: Name,
    tools: Annotated[list[str] | None, typer.Argument(metavar="[TOOL]...", show_default=False)] = None,
    suggested: Annotated[bool, typer.Option("--suggested", help="All that the server says only read.")] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Let your tasks call these tools unasked. `sagent grants` lists and revokes that."""
    if not (tools or suggested):
        raise UsageError("No tool is named.", "Name some, or give --suggested.")
    server = connect(repo).call("mcp.mark_safe", name=name, tools=tools or [], suggested=suggested)
    if suggested and not any(tool["read_only"] for tool in server["tools"]):
        typer.echo(f"{server['name']} says of no tool that it only reads. Name those that you trust.", err=True)
    show(server["tools"], as_json, _tool_table)


@app.command()
def remove(name: Name, always: Always = False, repo: Repo = None, as_json: AsJson = False) -> None:
    """Remove a server."""
    show(connect(repo).call("mcp.remove", name=name, always=always), as_json, "Removed {0[name]}.".format)


@app.command()
def serve(repo: Repo = None) -> None:
    """Speak MCP on standard input and output. Whoever connects is a member here, and never the owner."""
    load_extra("sagent.cli.mcp_server", "mcp").serve(connect(repo))


def _suggested(server: Json) -> list[str]:
    """The tools that still ask, though their server says that they only read."""
    return [tool["name"] for tool in server["tools"] if tool["read_only"] and not tool["safe"]]


def _offer_safe(client: Client, server: Json) -> Json:
    hinted = _suggested(server)
    question = printable(
        f"{server['name']} says that these only read: {listed(hinted, 30)}. Let tasks call them unasked?"
    )
    if hinted and at_terminal() and typer.confirm(question, err=True):
        return dict(client.call("mcp.mark_safe", name=server["name"], tools=hinted))
    return server


def _added(server: Json) -> str:
    name, asking = server["name"], sum(not tool["safe"] for tool in server["tools"])
    said = f"{name} has {counted(len(server['tools']), 'tool')}, of which {asking} need your approval."
    if _suggested(server):
        said += f" `sagent mcp safe {name} --suggested` spares you those that it says only read."
    return said


def _tool_table(tools: list[Json]) -> str:
    def tier(tool: Json) -> str:
        return "automatic" if tool["safe"] else "asks (says it only reads)" if tool["read_only"] else "asks"

    return table([("TOOL", "TIER", "DOES"), *((t["name"], tier(t), one_line(t["description"], 70)) for t in tools)])

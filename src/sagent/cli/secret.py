import getpass
import sys
from typing import Annotated

import typer

from sagent.cli.shared import AsJson, Repo, connect, message_from, new_app, show
from sagent.plain import trust

app = new_app()

Name = Annotated[str, typer.Argument(metavar="NAME", help="The variable that stands for it in the sandbox.")]
Always = Annotated[bool, typer.Option("--always", "--all", help="For every repository, not only this one.")]


@app.callback(invoke_without_command=True)
def secret(context: typer.Context, as_json: AsJson = False) -> None:
    """Keep tokens that tasks can use with named hosts, and never see."""
    if context.invoked_subcommand is None:
        list_secrets(as_json)


@app.command("set")
def set_secret(
    name: Name,
    host: Annotated[list[str], typer.Option(metavar="HOST[:PORT]", help="Where it may be sent; may be repeated.")],
    always: Always = False,
    may_change: Annotated[
        bool, typer.Option("--may-change", help="Requests that change things need no approval.")
    ] = False,
    in_body: Annotated[bool, typer.Option("--in-body", help="Put it into request bodies too, as for OAuth.")] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Store a secret, which is asked for or read from standard input, and allow its hosts."""
    client = connect(repo)
    value = getpass.getpass(f"{name} (hidden): ") if sys.stdin.isatty() else message_from(["-"])
    kept = client.call(
        "secret.put", name=name, value=value, hosts=host, always=always, may_change=may_change, in_body=in_body
    )
    where = f"Tasks in {kept['repo'] or 'every repository'} can use ${name} with {', '.join(kept['hosts'])}."
    show(kept, as_json, lambda _: f"{where} It is in {kept['place']}.")


@app.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets, never their values."""
    show(connect().call("secret.every"), as_json, trust.secret_table)


@app.command()
def remove(name: Name, always: Always = False, repo: Repo = None, as_json: AsJson = False) -> None:
    """Remove a secret. Its hosts stay allowed."""
    show(connect(repo).call("secret.remove", name=name, always=always), as_json, "Removed ${0[name]}.".format)

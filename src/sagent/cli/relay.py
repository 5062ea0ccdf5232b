import textwrap
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
lazy import asyncio
lazy import ssl

import typer

from sagent.cli.shared import AsJson, Relay, Repo, connect, device, expanded, message_from, new_app, show
from sagent.errors import SagentError, UsageError
from sagent.network import checked_url, is_loopback
from sagent.plain.lines import table, to_the_minute
from sagent.protocol import Json
from sagent.relay import codes
lazy from sagent.relay import server
lazy from sagent.relay.mailboxes import Limits, Mailboxes

app = new_app("A mailbox on a small server, which holds messages and webhooks while this machine is away.")

Data = Annotated[Path, typer.Option(metavar="DIR", help="The relay's own folder.")]
Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command()
def serve(
    data: Data,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to listen.")] = "127.0.0.1:8787",
    cert: Annotated[Path | None, typer.Option(metavar="FILE", help="Serve TLS itself, with this chain.")] = None,
    cert_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The chain's private key.")] = None,
    behind_tls: Annotated[bool, typer.Option("--behind-tls", help="Only a TLS proxy can reach --listen.")] = False,
    mailbox_mb: Annotated[float, typer.Option(metavar="N", min=0.001, max=1e9, help="The size of each mailbox.")] = 500,
    days: Annotated[float, typer.Option(metavar="N", min=0, help="How long a message is held.")] = 30,
    rate: Annotated[
        int, typer.Option(metavar="N", min=1, help="Messages an hour, for each token or webhook.")
    ] = 10_000,
) -> None:
    """Run the relay, in the foreground."""
    try:
        address = urlsplit(f"//{listen.strip()}")
        host, port = address.hostname or "0.0.0.0", address.port
    except ValueError:
        port = None
    if port is None:
        raise UsageError(f"--listen {listen[:60]} is not a host and a port.", "Write it like 127.0.0.1:8787.")
    if not (is_loopback(host) or cert or behind_tls):
        fix = "Listen on 127.0.0.1 behind a TLS proxy, or give --cert; in a container behind one, --behind-tls."
        raise SagentError(f"Plain HTTP on {host} is refused: it is not loopback.", fix)
    tls = None
    if cert:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            tls.load_cert_chain(cert, cert_key)
        except OSError as error:
            fix = "Give PEM files as --cert and --cert-key."
            raise SagentError(f"{cert} and its key cannot be used: {error}.", fix) from None
    mailboxes = Mailboxes(expanded(data), Limits(int(mailbox_mb * 2**20), days, rate))
    asyncio.run(
        server.serve(mailboxes, host, port, tls, lambda port: print(f"The relay listens on {host}:{port}.", flush=True))
    )


@app.command()
def invite(
    data: Data,
    url: Annotated[str, typer.Option("--url", metavar="URL", help="The relay's address, as others reach it.")],
    as_json: AsJson = False,
) -> None:
    """On the relay's machine: make a code with which one daemon can join, within a day."""
    if not (expanded(data) / "relay.db").exists():
        typer.echo(f"No relay has used {data} yet. This code is for one that is started with that --data.", err=True)
    address, mailboxes = checked_url(url), Mailboxes(expanded(data), Limits())
    code = codes.pack(codes.INVITATION, address, mailboxes.invite())
    mailboxes.close()
    _show_secret({"code": code}, as_json, code, "Give it to `sagent relay connect`, on the machine with the daemon.")


@app.command("connect")
def join(
    code: Annotated[str, typer.Argument(metavar="CODE", help="- reads standard input.")], as_json: AsJson = False
) -> None:
    """Join a relay."""
    joined = connect().call("relay.connect", code=message_from([code]))
    show(joined, as_json, "Joined {0[url]}. `sagent relay pair NAME` makes a token for a device.".format)


@app.command()
def disconnect(as_json: AsJson = False) -> None:
    """Leave the relay. Every token and webhook ends, and what waits in the mailbox is lost."""
    left = connect().call("relay.disconnect")
    untold = "" if left["told"] else " It could not be told, so the mailbox stays there."
    show(left, as_json, lambda _: f"Left {left['url']}.{untold}")


@app.command()
def pair(
    name: Name,
    member: Annotated[
        bool, typer.Option("--member", help="For a colleague, who can ask for work in this repository.")
    ] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Make a token for a device of your own, which can do all that you can in the chat and the feed."""
    made = connect(repo).call("relay.add", name=name, role="member" if member else "owner")
    place = f"in {made['repo']}" if made["repo"] else "outside any repository"
    advice = f"It is shown once. `sagent send --relay TOKEN TEXT` then counts as typed {place}."
    if member:
        advice = f"It is shown once. With it {made['name']} can ask for work {place}, and cannot merge or approve."
    _show_secret(made, as_json, made["token"], advice)


@app.command()
def hook(name: Name, as_json: AsJson = False) -> None:
    """Make an address and a secret for a webhook. Monitors see its messages as from the source NAME."""
    show(connect().call("relay.add", name=name, role="hook"), as_json, _hook_text)


@app.command("list")
def list_senders(as_json: AsJson = False) -> None:
    """List the tokens and webhooks."""
    senders = connect().call("relay.every")
    rows = [(each["name"], each["role"], each["created"][:10], each["repo"] or "-") for each in senders]
    show(
        senders,
        as_json,
        lambda _: table([("NAME", "ROLE", "SINCE", "REPOSITORY"), *rows]) if rows else "No token or webhook yet.",
    )


@app.command()
def revoke(name: Name, as_json: AsJson = False) -> None:
    """End a token or a webhook, and refuse what it has waiting at the relay."""
    show(connect().call("relay.revoke", name=name), as_json, "{0[name]} is revoked.".format)


@app.command()
def replies(
    relay: Relay = None,
    last: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="How many.")] = 10,
    as_json: AsJson = False,
) -> None:
    """On a device: show the latest replies and results for its token."""
    if relay is None:
        raise UsageError("There is no token.", "Give --relay TOKEN, or set SAGENT_RELAY.")
    found = [reply for reply in device(relay).replies(last) if _words_of(reply)]
    show(found, as_json, lambda _: "\n".join(map(_reply_text, found)) or "No reply yet.")


def _words_of(reply: Json) -> str:
    if isinstance(item := reply.get("result"), dict):  # of an answer to the feed
        return f"{item['id']} {item['answer']}."
    return str(reply.get("reply") or " ".join(reply.get("error", ())))


def _reply_text(reply: Json) -> str:
    heading = f"{to_the_minute(reply['at'])}  {reply['to'][:8]}  {reply.get('asked', '')}".rstrip()
    return f"{heading}\n{textwrap.indent(_words_of(reply), '    ')}"


def _show_secret(made: Json, as_json: bool, secret: str, advice: str) -> None:
    """Alone on standard output, so that `$(…)` gets just that."""
    show(made, as_json, lambda _: secret)
    if not as_json:
        typer.echo(advice, err=True)


def _hook_text(made: Json) -> str:
    signature = '$(printf %s "$BODY" | openssl dgst -sha256 -hmac "$SECRET" | sed \'s/.* //\')'
    return (
        f"{table([('address', made['url']), ('secret', made['secret'])])}\n"
        "They are shown once. Give both to GitHub or Gitea; or from a script:\n"
        f'  curl {made["url"]} --data-raw "$BODY" -H "X-Sagent-Signature: {signature}"\n'
        f"The same body counts only once. `sagent monitor add {made['name']}` judges what comes."
    )

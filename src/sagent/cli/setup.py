import sys
from typing import Annotated, Literal

import typer

from sagent.cli.shared import AsJson, at_terminal, connect, new_app, show
from sagent.client import Client
from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.text import printable
lazy from sagent.config.editing import set_value, unset_value

app = new_app()


@app.command()
def setup(
    provider: Annotated[
        str | None, typer.Option(metavar="NAME|URL", help="A preset, or an endpoint's address.")
    ] = None,
    router_model: Annotated[str | None, typer.Option(metavar="ID", help="The light model, which talks.")] = None,
    worker_model: Annotated[str | None, typer.Option(metavar="ID", help="The strong model, which works.")] = None,
    role: Annotated[
        Literal["router", "worker", "fallback"] | None, typer.Option(help="Give this role a provider of its own.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="ID", help="With --role, its model; else every role's.")] = None,
    key_stdin: Annotated[
        bool, typer.Option("--key-stdin", help="Read a key from standard input, and store it.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Take every suggestion, and store a key that is found.")] = False,
    as_json: AsJson = False,
) -> None:
    """Choose a provider and its models, and store its key."""
    asking = at_terminal() and not (yes or as_json or key_stdin)
    guide = _Guide(connect(), asking)
    offer = guide.choose(provider)
    if key_stdin:
        offer = guide.keep_key(offer, sys.stdin.read())
    elif asking or yes:
        offer = guide.settle_key(offer)
    if role:
        named = model or (router_model if role == "router" else worker_model)
        saved = guide.save_role(offer, role, named)
        show(saved, as_json, lambda _: f"The {role} is {saved['model']}, at {_name(saved)}. `sagent doctor` tests it.")
    else:
        show(guide.save(offer, router_model or model, worker_model or model), as_json, _described)


def first_run(client: Client) -> None:
    print("sagent needs a model. This is asked once; `sagent setup` changes it.")
    guide = _Guide(client, asking=True)
    show(guide.save(guide.settle_key(guide.choose(None)), None, None), False, lambda saved: _described(saved) + "\n")


class _Guide:
    def __init__(self, client: Client, asking: bool) -> None:
        self._client, self._asking = client, asking

    def choose(self, provider: str | None) -> Json:
        if provider:
            return dict(self._client.call("setup.describe", provider=provider))
        found = self._client.call("setup.find")
        for offer in found["offers"]:
            what = (
                f"a key for {_name(offer)} in {offer['key_source']}"
                if offer["key_source"]
                else f"the server {offer['base_url']}"
            )
            if not self._asking or typer.confirm(printable(f"Found {what}. Use it?"), default=True):
                return dict(offer)
        if not self._asking:
            raise SagentError(
                "No provider's key or local server was found.", "Give --provider and --key-stdin, or use a terminal."
            )
        print(f"The providers are {', '.join(found['providers'])}; or give an OpenAI-compatible address.")
        while True:
            try:
                return self.choose(typer.prompt("Provider").strip() or "?")
            except SagentError as error:
                print(printable(str(error)))

    def settle_key(self, offer: Json) -> Json:
        source = offer["key_source"]
        if source.startswith("$"):
            wanted = not self._asking or typer.confirm("Store the key, so that it works from any shell?", default=True)
            return self.keep_key(offer, None) if wanted else offer
        if self._asking and (source or not offer["is_local"] or offer["provider"] == "custom" or not offer["strong"]):
            hint = f"Enter keeps the one in {source}" if source else "hidden; Enter for none"
            if typed := typer.prompt(
                f"Key for {_name(offer)} ({hint})", default="", hide_input=True, show_default=False
            ):
                return self.keep_key(offer, typed)
        return offer

    def keep_key(self, offer: Json, value: str | None) -> Json:
        if value is not None and not value.strip():
            raise SagentError("The key is empty.", "Pipe it in, as in `sagent setup --key-stdin < FILE`.")
        self._client.call("setup.keep_key", base_url=offer["base_url"], value=value)
        return self.choose(offer["base_url"])  # with a key, the server may now list its models

    def save(self, offer: Json, router: str | None, worker: str | None) -> Json:
        router = router or self._model("Light model, which talks", offer["light"] or worker)
        worker = worker or self._model("Strong model, which works", offer["strong"] or router)
        file, is_custom = self._client.home.config, offer["provider"] == "custom"
        set_value(file, "models.base_url" if is_custom else "models.provider", _name(offer))
        unset_value(file, "models.provider" if is_custom else "models.base_url")
        for role, model in (("router", router), ("worker", worker)):
            set_value(file, f"models.{role}", model)
            unset_value(file, f"models.{role}_provider")
        self._client.call("status.show")  # parked work goes on
        return offer | {"light": router, "strong": worker}

    def save_role(self, offer: Json, role: str, model: str | None) -> Json:
        model = model or self._model("Model", offer["light" if role == "router" else "strong"])
        set_value(self._client.home.config, f"models.{role}_provider", _name(offer))
        set_value(self._client.home.config, f"models.{role}", model)
        self._client.call("status.show")
        return offer | {"role": role, "model": model}

    def _model(self, question: str, suggestion: str | None) -> str:
        if self._asking:
            return str(typer.prompt(question, default=printable(suggestion) if suggestion else None))
        if not suggestion:
            raise SagentError("The server suggests no model.", "Name one with --model.")
        return suggestion


def _name(offer: Json) -> str:
    return str(offer["base_url"] if offer["provider"] == "custom" else offer["provider"])


def _described(saved: Json) -> str:
    key = f"The key is in {saved['key_source']}." if saved["key_source"] else ""
    using = f"Using {_name(saved)}: {saved['light']} talks, and {saved['strong']} works."
    return "\n".join(filter(None, [using, key, saved["caveat"], "`sagent doctor` tests it."]))

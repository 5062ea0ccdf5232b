import io
import itertools
import sys
from collections.abc import Iterator
from functools import partial
from typing import Annotated, cast

import typer

from sagent.cli.shared import AsJson, connect, message_from, new_app, show
from sagent.errors import SagentError
from sagent.protocol import MAX_MESSAGE_BYTES
from sagent.text import counted, readable_output

app = new_app()

_CHUNK = 1 << 16
_LONGEST_LINE = MAX_MESSAGE_BYTES // 4


@app.command()
def emit(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="One word, such as logs or ci.")],
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="With -, each line of standard input as it comes.")],
    whole: Annotated[bool, typer.Option("--whole", help="All of standard input is one message.")] = False,
    sender: Annotated[str, typer.Option(metavar="NAME", help="The person who wrote it.")] = "",
    bot: Annotated[bool, typer.Option("--bot", help="The sender is no person.")] = False,
    thread: Annotated[str | None, typer.Option(metavar="KEY", help="The conversation that it belongs to.")] = None,
    key: Annotated[
        str | None, typer.Option(metavar="K", help="Emitting again with the same key does nothing new.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Hand in a message that is addressed to nobody. Only monitors see it."""
    client, is_stream = connect(), text == ["-"] and not whole
    batches = _lines() if is_stream else iter([[readable_output(message_from(text))]])
    emit_some = partial(client.call, "monitor.emit", source=source, sender=sender, is_bot=bot, thread=thread)
    count, last = 0, None
    for texts in batches:
        if not (is_stream or texts[0].strip()):
            raise SagentError("The message is empty.", "Give its text after the source.")
        # A call has one key, so lines that each need their own go one by one.
        calls = [(f"{key}:{n}", [line]) for n, line in enumerate(texts, start=count)] if key else [(None, texts)]
        for call_key, some in calls:
            last = emit_some(key=call_key, texts=some)[-1]
        count += len(texts)
    show({"id": last, "count": count}, as_json, lambda _: f"{counted(count, 'line') if is_stream else last} stored.")


def _lines() -> Iterator[list[str]]:
    """Whatever has come so far, so that a slow pipe's lines are not held back. An endless line is cut into several."""
    stream, rest = cast(io.BufferedReader, sys.stdin.buffer), b""
    for chunk in itertools.chain(iter(lambda: stream.read1(_CHUNK), b""), [b"\n"]):
        cut = b"\n" if len(rest) > _LONGEST_LINE else b""
        *lines, rest = (rest + chunk + cut).split(b"\n")
        texts = (readable_output(line.decode("utf-8-sig", errors="replace")) for line in lines)
        if batch := [text for text in texts if text]:
            yield batch

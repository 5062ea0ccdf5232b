from sagent.cli.shared import AsJson, connect, new_app, show
from sagent.plain import trust

app = new_app()


@app.command()
def resume(as_json: AsJson = False) -> None:
    """Let everything go on after `sagent pause`."""
    show(connect().call("trust.pause", paused=False), as_json, trust.pause_text)

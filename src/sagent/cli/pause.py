from sagent.cli.shared import AsJson, connect, new_app, show
from sagent.plain import trust

app = new_app()


@app.command()
def pause(as_json: AsJson = False) -> None:
    """Stop every task, check, schedule and model call at once, until `sagent resume`. Nothing is lost."""
    show(connect().call("trust.pause", paused=True), as_json, trust.pause_text)

from sagent.cli.shared import AsJson, connect, new_app, show
from sagent.protocol import Json
from sagent.tui.lines import table

app = new_app()


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show how the daemon is, and where each setting comes from."""
    show(connect().call("status.show"), as_json, _described)


def _described(status: Json) -> str:
    tasks = ", ".join(f"{count} {state}" for state, count in status["tasks"].items()) or "none"
    facts = [
        (
            "daemon",
            f"sagent {status['version']}, process {status['pid']}, since {status['started'][:16].replace('T', ' ')}",
        ),
        ("tasks", tasks),
        ("feed", f"{status['feed']} open" if status["feed"] else "nothing needs you"),
        ("config", status["config"]),
        ("state", status["state"]),
    ]
    settings = [(key, str(found["value"] or "-"), found["source"]) for key, found in status["settings"].items()]
    return f"{table(facts)}\n\n{table([('SETTING', 'VALUE', 'FROM'), *settings])}"

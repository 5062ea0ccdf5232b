import typer

from sagent.cli.shared import AsJson, connect, new_app, show
from sagent.plain.lines import table
from sagent.protocol import Json

app = new_app()


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Test git, the sandbox, the keyring, the database and each model, and give the fix for what fails."""
    findings = connect().call("doctor.examine")
    show(findings, as_json, _described)
    if not all(finding["ok"] for finding in findings):
        raise typer.Exit(1)


def _described(findings: list[Json]) -> str:
    rows = []
    for finding in findings:
        passed = "note" if finding["fix"] else "ok"
        rows.append((passed if finding["ok"] else "FAIL", finding["name"], finding["detail"]))
        if finding["fix"]:
            rows.append(("", "", f"Fix: {finding['fix']}"))
    return table(rows)

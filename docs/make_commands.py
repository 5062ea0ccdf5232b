"""Write commands.md from the real command line. With --print, print it instead."""

import sys
from pathlib import Path

import typer

from sagent.cli.main import app


def rows(command, path):
    context = typer.Context(command)
    is_group = hasattr(command, "list_commands")
    if len(path) > 1 and (not is_group or command.invoke_without_command):
        words, details = [], []
        for parameter in command.params:
            is_option = parameter.param_type_name == "option"
            name = " ".join(filter(None, [parameter.opts[0], parameter.metavar])) if is_option else parameter.metavar
            words.append(f"[{name}]" if is_option else name)
            if is_option and name not in ("--json", "--repo PATH"):
                details.append(f"`{parameter.opts[0]}`: {parameter.help}")
        usage = " ".join([*path, *words]).replace("|", "\\|")
        yield f"| `{usage}` | {'<br>'.join([command.help, *details])} |"
    for name in command.list_commands(context) if is_group else ():
        yield from rows(command.get_command(context, name), [*path, name])


HEAD = """\
# Commands

<!-- Written by docs/make_commands.py. -->

- `--json` prints one JSON value and nothing else. Lists are arrays, and times are ISO 8601 with an offset.
- A command acts on the repository that it is run in, or on `--repo PATH`.
- The exit status is 0 for done, 1 for failed or refused, and 2 for wrong usage. An error is two lines on standard
  error: the cause, and what to do.
- With no terminal, nothing prompts. `sagent --install-completion` sets up your shell.

| Command | Does |
|---|---|
"""

if __name__ == "__main__":
    page = HEAD + "\n".join(rows(typer.main.get_command(app), ["sagent"])) + "\n"
    sys.stdout.write(page) if "--print" in sys.argv else Path(__file__).with_name("commands.md").write_text(page)

"""The entry point: finding the command, and turning any failure into two lines."""

import gc
import importlib
import io
import os
import re
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sagent import __version__
from sagent.errors import SagentError, UsageError, explained
from sagent.paths import NAMED_PROFILE, Home, for_profile
from sagent.text import printable
lazy from sagent.cli.hosted import enter_copy, run_there

NOUNS = (
    *("chat", "send", "tasks", "feed", "schedule", "monitor", "emit", "search", "recall", "memory"),
    *("channel", "member", "mcp", "relay", "machine"),
    *("allow", "secret", "grants", "audit", "pause", "resume"),
    *("status", "usage", "doctor", "setup", "demo", "config", "backup", "restore", "daemon"),
)


class LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(NOUNS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in NOUNS:
            return None
        command = typer.main.get_command(importlib.import_module(f"sagent.cli.{cmd_name}").app)
        command.name = cmd_name
        return command


app = typer.Typer(cls=LazyGroup, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback(invoke_without_command=True)
def sagent(
    context: typer.Context,
    profile: Annotated[
        str, typer.Option(metavar="NAME", envvar="SAGENT_PROFILE", help="A separate agent, with its own everything.")
    ] = "",
    host: Annotated[
        str, typer.Option(metavar="SSH_TARGET", envvar="SAGENT_HOST", help="Use the daemon of another machine.")
    ] = "",
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """One always-on colleague: hand it many things, and get checked branches back. Start with `sagent chat`."""
    if profile:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,29}", name := profile.strip().lower()):
            raise UsageError(f"{profile[:40]} cannot name a profile.", "Use up to 30 letters, digits and dashes.")
        # From here on it is a home like any other, for this process and its children.
        os.environ["SAGENT_HOME"] = str(Home.locate().data / "profiles" / name)
        if os.environ.pop("SAGENT_PROFILE", None) != profile:
            os.environ[NAMED_PROFILE] = name
    if host:
        words = _words_for_host(context.invoked_subcommand, version)
        if words[:2] != ["machine", "join"]:  # it is this machine that joins
            run_there(host, ["--profile", profile, *words] if profile else words)
    if os.environ.get("SAGENT_COPY"):
        enter_copy()
    if version:
        print(f"sagent {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def _words_for_host(noun: str | None, version: bool) -> list[str]:
    """The command line from its noun on. A host or a profile may have the same name as that."""
    if noun is None:
        return ["--version"] if version else []
    argv = sys.argv
    start = next(n for n, word in enumerate(argv) if word == noun and argv[n - 1] not in ("--host", "--profile"))
    return argv[start:]


def main() -> None:
    gc.freeze()  # else the exit would collect among all that has been imported, for a sixth of a command's time
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        code = app(prog_name="sagent", standalone_mode=False)
        sys.stdout.flush()
    except SagentError as error:
        code = _complain(error.cause, error.fix, 2 if isinstance(error, UsageError) else 1)
    except typer.Abort:
        code = 130
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "sagent")
        dashes = "Put -- before text that starts with a dash. " if " " in getattr(error, "option_name", "") else ""
        code = _complain(error.format_message(), f"{dashes}See `{path} --help`.", error.exit_code)
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except OSError as error:
        code = _complain(explained(error).cause, explained(error).fix, 1)
    sys.exit(code)


def _complain(cause: str, fix: str, code: int) -> int:
    print(printable(for_profile(f"{cause}\n{fix}".strip())), file=sys.stderr)
    return code

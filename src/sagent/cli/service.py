"""The daemon as a service of the person's session: a systemd user unit, or a launchd agent."""

import os
import plistlib
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from sagent.errors import SagentError
from sagent.paths import Home, fingerprint, replace_file
from sagent.text import one_line

# The virtual environment's own path, unresolved: the interpreter behind its link does not have sagent.
_COMMAND = (sys.executable, "-P", "-m", "sagent.daemon", "--service")
_PASSED_ON = re.compile(
    r"PATH|LANG|SSL_CERT_(FILE|DIR)|XDG_(CONFIG|STATE|DATA)_HOME|SAGENT_(BASE_URL|(ROUTER_|WORKER_)?MODEL)|(?i:(https?|no)_proxy)"
)


class Systemd:
    def __init__(self, name: str) -> None:
        self.name = f"{name}.service"
        self.file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user" / self.name
        self.remark = "It stops when you log out, unless you run `loginctl enable-linger`."

    def is_there(self) -> bool:
        return _works("systemctl", "--user", "show-environment")

    def text(self, env: Mapping[str, str]) -> str:
        command = " ".join(_quoted(word.replace("$", "$$")) for word in _COMMAND)
        variables = "".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in env.items())
        # Mixed: the daemon gets the signal alone, and ends its tasks' processes in good order.
        service = f"ExecStart={command}\n{variables}Restart=on-failure\nRestartSec=5\nKillMode=mixed\n"
        return f"[Unit]\nDescription=sagent\n\n[Service]\n{service}\n[Install]\nWantedBy=default.target\n"

    def start(self) -> None:
        for verb in (["daemon-reload"], ["enable", self.name], ["restart", self.name]):
            _run("systemctl", "--user", *verb)

    def stop(self) -> None:
        _works("systemctl", "--user", "disable", "--now", self.name)


class Launchd:
    def __init__(self, name: str) -> None:
        self.name, self._domain = name, f"gui/{os.getuid()}"
        self.file = Path.home() / "Library/LaunchAgents" / f"{name}.plist"
        self.remark = "It starts when you log in."

    def is_there(self) -> bool:
        return _works("launchctl", "print", self._domain)

    def text(self, env: Mapping[str, str]) -> str:
        agent = {"Label": self.name, "ProgramArguments": _COMMAND, "EnvironmentVariables": dict(env)}
        return plistlib.dumps(agent | {"RunAtLoad": True, "KeepAlive": {"SuccessfulExit": False}}).decode()

    def start(self) -> None:
        self.stop()
        _run("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        _works("launchctl", "bootout", f"{self._domain}/{self.name}")


def managers(home: Home) -> list[Systemd | Launchd]:
    name = f"sagent-{fingerprint(home.state)}" if os.environ.get("SAGENT_HOME") else "sagent"
    return [Systemd(name), Launchd(name)]


def write(manager: Systemd | Launchd, home: Home) -> None:
    """An address with a login in it is a secret, and stays out of the file."""
    env = {
        name: value
        for name, value in os.environ.items()
        if _PASSED_ON.fullmatch(name) and "@" not in value.partition("://")[2]
    }
    env |= {"SAGENT_HOME": str(home.data)} if os.environ.get("SAGENT_HOME") else {}
    replace_file(manager.file, manager.text(dict(sorted(env.items()))))


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'


def _run(*argv: str) -> None:
    try:
        subprocess.run(argv, check=True, capture_output=True, errors="replace", stdin=subprocess.DEVNULL, timeout=60)
    except subprocess.SubprocessError as error:
        said = one_line(str(getattr(error, "stderr", None) or error), 300)
        raise SagentError(
            f"`{' '.join(argv)}` failed: {said}", "Until that is mended, commands start the daemon."
        ) from None


def _works(*argv: str) -> bool:
    try:
        _run(*argv)
    except SagentError, FileNotFoundError:
        return False
    return True

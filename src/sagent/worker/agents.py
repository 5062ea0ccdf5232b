"""The outside agents that can be Workers: how each is started, and what of the owner's it needs."""

import importlib.util
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from sagent.config.schema import Workers
from sagent.errors import SagentError
from sagent.extras import missing_extra
from sagent.records.tasks import Task


@dataclass(frozen=True)
class OutsideAgent:
    name: str
    command: str
    install: str = ""
    login: tuple[str, ...] = ()  # files in the home folder, which it rewrites when it renews a token
    settings: tuple[str, ...] = ()  # likewise, but only to be read: they can name programs to run
    hosts: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)

    def files_in(self, home: Path, names: tuple[str, ...]) -> dict[str, Path]:
        return {name: (home / name).resolve() for name in names if (home / name).is_file()}

    def needs(self, home: Path) -> str:
        """What the owner is asked for, and what their grant is bound to. Empty if it is nothing."""
        files = [f"~/{name}" for name in self.files_in(home, (*self.login, *self.settings))]
        wanted = {"use": files, "reach": self.hosts}
        parts = [f"{verb} {', '.join(things)}" for verb, things in wanted.items() if things]
        return f"{self.name} {' and '.join(parts)}" if parts else ""


_PRESETS = (
    OutsideAgent(
        "claude",
        "claude-agent-acp",
        "@agentclientprotocol/claude-agent-acp",
        login=(".claude/.credentials.json",),
        hosts=("api.anthropic.com", "platform.claude.com", "console.anthropic.com"),
        env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    ),
    OutsideAgent(
        "codex",
        "codex-acp",
        "@agentclientprotocol/codex-acp",
        login=(".codex/auth.json",),
        settings=(".codex/config.toml",),
        hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
    ),
    OutsideAgent(
        "gemini",
        "gemini --acp",
        "@google/gemini-cli",
        login=(".gemini/oauth_creds.json",),
        settings=(".gemini/settings.json", ".gemini/google_accounts.json"),
        hosts=tuple(f"{name}.googleapis.com" for name in ("generativelanguage", "cloudcode-pa", "oauth2")),
    ),
    OutsideAgent(
        "opencode",
        "opencode acp",
        "opencode-ai",
        login=(".local/share/opencode/auth.json",),
        settings=(".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"),
        env={f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE")},
    ),
)
OWN = "sagent"


def agent_named(wish: str, workers: Workers) -> OutsideAgent:
    """A preset, or else a command."""
    preset = next((agent for agent in _PRESETS if agent.name == wish.lower()), None)
    return preset or OutsideAgent(f"`{wish}`", wish, login=tuple(workers.agent_login))


def chosen_for(task: Task, workers: Workers) -> str:
    """Empty for sagent's own Worker. An outside agent has the owner's login, so it works only for the owner."""
    is_default_fit = task.is_the_owners and not (task.schedule or task.model)
    wish = (task.agent or (workers.agent if is_default_fit else "")).strip()
    if wish.lower() in ("", OWN):
        return ""
    if not task.is_the_owners or task.model:
        raise SagentError(
            "An outside agent works only for the owner, and with its own model.", "Leave one of them out."
        )
    agent = agent_named(wish, workers)
    try:
        program = shlex.split(agent.command)[0]
    except ValueError as error:
        raise SagentError(f"The agent's command cannot be read: {error}.", "Mend its quotes.") from None
    if not shutil.which(
        Path(task.origin.folder, program) if "/" in program else program, path=task.origin.shell["PATH"]
    ):
        presets = f"Give a command that speaks ACP, or one of {', '.join(each.name for each in _PRESETS)}."
        raise SagentError(
            f"{program} is not installed.", f"Run `npm install -g {agent.install}`." if agent.install else presets
        )
    if not importlib.util.find_spec("acp"):
        raise missing_extra("acp")
    return wish

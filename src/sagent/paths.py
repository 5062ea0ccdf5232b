"""Where things are on disk."""

import os
import stat
import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

lazy import platformdirs

# macOS allows 104 bytes for a socket's path, Linux 108.
_LONGEST_SOCKET_PATH = 100
NAMED_PROFILE = "SAGENT_NAMED_PROFILE"  # as --profile gave it


@dataclass(frozen=True)
class Home:
    """The folders of one daemon. No sandbox ever sees `config` or `state`."""

    config: Path
    state: Path
    data: Path

    @classmethod
    def locate(cls) -> Home:
        if chosen := os.environ.get("SAGENT_HOME"):
            root = Path(os.path.expanduser(chosen)).resolve()
            return cls(root / "config.toml", root / "state", root)
        # macOS's own data folder has a space in its name, which breaks many build scripts.
        data = (
            Path.home() / ".local/share/sagent" if sys.platform == "darwin" else platformdirs.user_data_path("sagent")
        )
        config = platformdirs.user_config_path("sagent").resolve() / "config.toml"
        return cls(config, platformdirs.user_state_path("sagent").resolve() / "state", data.resolve())

    @property
    def database(self) -> Path:
        return self.state / "sagent.db"

    @property
    def lock(self) -> Path:
        return self.state / "daemon.lock"

    @property
    def log(self) -> Path:
        return self.state / "daemon.log"

    @property
    def crash_log(self) -> Path:
        return self.state / "daemon.stderr"

    @property
    def work(self) -> Path:
        return self.data / "work"

    @property
    def copies(self) -> Path:
        """Of other machines' checkouts: under each one's name, by their paths there."""
        return self.data / "copies"

    @property
    def membership(self) -> Path:
        return self.state / "machine.json"

    @property
    def socket(self) -> Path:
        beside_state = self.state / "daemon.sock"
        if len(bytes(beside_state)) <= _LONGEST_SOCKET_PATH:
            return beside_state
        return private_folder(Path(f"/tmp/sagent-{os.getuid()}")) / f"{fingerprint(self.state)}.sock"


def for_profile(text: str) -> str:
    """A command that is pasted from it must not act on another agent's t1 or f1."""
    if name := os.environ.get(NAMED_PROFILE):
        for noun in ("feed", "tasks"):
            text = text.replace(f"sagent {noun}", f"sagent --profile {name} {noun}")
    return text


def fingerprint(path: Path) -> str:
    """A short name that stands for a path."""
    return f"{zlib.crc32(bytes(path)):08x}{zlib.adler32(bytes(path)):08x}"


def is_within(path: Path, roots: Iterable[Path | str]) -> bool:
    return f"{path}/".startswith(tuple(f"{root}/" for root in roots))


def private_folder(path: Path) -> Path:
    """Make a folder that only its owner can enter."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = path.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise PermissionError(f"{path} is not a folder of your own")
    if found.st_mode & 0o077:
        path.chmod(0o700)
    return path


def replace_file(path: Path, content: str, mode: int = 0o600) -> None:
    """Write a whole file or nothing, through any symbolic link."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content.encode())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(target)


def checkout_around(folder: Path) -> Path | None:
    """The top of the git checkout that holds a folder. Starting git would cost more than a whole `send`."""
    return next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)


def main_checkout(checkout: Path) -> Path:
    """The checkout that names a repository, so that its linked worktrees share settings and grants."""
    pointer = checkout / ".git"
    if not pointer.is_file():
        return checkout
    git_dir = (checkout / os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()).resolve()
    return git_dir.parents[2] if git_dir.parts[-3:-1] == (".git", "worktrees") else checkout


def repo_scope(checkout: str | None) -> str:
    """What grants and notes for "this repository" are kept under. Tasks with no repository share one."""
    return str(main_checkout(Path(checkout))) if checkout else "scratch"

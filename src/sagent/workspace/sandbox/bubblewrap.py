"""The Linux sandbox."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from sagent.errors import SagentError
from sagent.paths import is_within
from sagent.workspace.sandbox.view import View

_SYSTEM = [Path("/", name) for name in ("usr", "etc", "opt", "bin", "sbin", "lib", "lib32", "lib64", "libx32")]
_SYSTEM += [Path("/nix/store"), Path("/gnu/store"), Path("/snap"), Path("/sys/devices/system/cpu")]
_TMP = Path("/tmp")
_INSTALL = "Run ./install.sh, or install the package bubblewrap."
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Bubblewrap:
    confines = isolates = True

    def wrap(self, argv: Sequence[str], view: View) -> list[str]:
        program = shutil.which("bwrap") or shutil.which("bwrap", path=os.defpath)
        if program is None:
            raise SagentError("There is no sandbox: bubblewrap is not installed.", _INSTALL)
        mounts = sorted(_mounts(view), key=lambda mount: len(Path(mount[-1]).parts))
        for mount in mounts:
            _clear_way(view.temporary, Path(mount[-1]))
        return [
            *(program, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
            # As process 1 the program cannot be signalled from inside, and its end ends all the rest.
            *("--as-pid-1", "--proc", "/proc", "--dev", "/dev"),
            # Root may write these through its user id alone, with no capability.
            *(
                part
                for name in ("sys", "sysrq-trigger")
                for part in ("--ro-bind-try", f"/proc/{name}", f"/proc/{name}")
            ),
            *(str(part) for mount in mounts for part in mount),
            *("--remount-ro", "/", "--chdir", str(view.folder), "--", *argv),
        ]

    def fix(self, error: str) -> str:
        if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
            return "AppArmor keeps bubblewrap from making namespaces: run ./install.sh, which adds a profile for it."
        if "namespace" in error or "not permitted" in error:
            return (
                "Allow unprivileged user namespaces here (in a container, start it with them allowed; WSL needs WSL 2)."
            )
        return _INSTALL


def _mounts(view: View) -> Iterator[tuple[str | Path, ...]]:
    system = [path for path in _SYSTEM if path.exists()]
    shown = [path for path in system if not path.is_symlink()]
    yield from (("--symlink", os.readlink(path), path) for path in system if path.is_symlink())
    yield "--bind", view.temporary, _TMP
    hidden = [*view.hidden, *_private_parts_of_etc(), *_host_sockets()]
    for path in sorted({*view.readable}, key=lambda path: len(path.parts)):
        if path.exists() and (not is_within(path, [*system, *shown]) or is_within(path, hidden)):
            shown.append(path)
    yield from (("--ro-bind", path, path) for path in shown)
    yield from (("--bind", path, path) for path in view.writable)
    yield from (("--ro-bind", source, path) for path, source in view.replaced.items())
    is_shown = dict.fromkeys(shown, True)
    for path in sorted({*hidden}, key=lambda path: len(path.parts)):
        is_visible = next((is_shown[parent] for parent in path.parents if parent in is_shown), False)
        if is_visible and os.path.exists(path) and not path.is_symlink():
            is_shown.setdefault(path, False)
            yield ("--tmpfs", path) if path.is_dir() else ("--dev-bind", "/dev/null", path)


def _private_parts_of_etc() -> Iterator[Path]:
    """What only root may read must stay unreadable when sagent runs as root."""
    yield from map(Path, ("/etc/environment", "/etc/ssh", "/etc/ssl/private", "/etc/apt/auth.conf.d"))
    for entry in os.scandir("/etc"):
        if not entry.stat(follow_symlinks=False).st_mode & stat.S_IROTH:
            yield Path(entry.path)


def _host_sockets() -> Iterator[Path]:
    """A read-only mount does not stop a connection to a socket in it."""
    for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n"):
        if (path := line.split(None, 7)[-1] if line else "").startswith("/"):
            yield Path(path)


def _clear_way(temporary: Path, target: Path) -> None:
    """Mount points under /tmp are made in a folder that the task can write, where a link must not lead bwrap astray."""
    if target.is_relative_to(_TMP):
        for part in target.relative_to(_TMP).parts:
            temporary /= part
            if temporary.is_symlink():
                temporary.unlink()

"""Laying out the git folders that sandboxes use. They borrow the repository's objects, and nothing else of it."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sagent.workspace.layout import Layout
from sagent.workspace.repository import LITTER, Repository

_CARRIED = r"^(user\.(name|email)|core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|excludesfile))$"
_LFS = '[filter "lfs"]\nprocess = git-lfs filter-process\nrequired = true\n[lfs]\nskipDownloadErrors = true\n'


async def carried_from(repo: Repository, common: Path) -> tuple[dict[str, str], bytes]:
    """The few settings of the person's that a task's git needs, and what they have git ignore."""
    listing = os.fsdecode((await repo.git.attempt("config", "-z", "--get-regexp", _CARRIED)).output)
    settings = {key: value or "true" for key, _, value in (item.partition("\n") for item in listing.split("\0")[:-1])}
    home = repo.git.env["HOME"]
    default = f"{repo.git.env.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/ignore"
    own_excludes = repo.root / re.sub(r"^~(?=/)", lambda _: home, settings.pop("core.excludesfile", default))
    return settings, b"\n".join(file.read_bytes() for file in (own_excludes, common / "info/exclude") if file.is_file())


async def lay_out(layout: Layout, repo: Repository, common: Path, branch: str | None, base: str) -> None:
    settings, excludes = await carried_from(repo, common)
    refs = await repo.git.output(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"
    )
    (layout.given / "exclude").write_bytes(b"\n".join([*map(str.encode, LITTER), excludes, b""]))

    identity = {"user.name": "sagent", "user.email": "sagent@localhost"}
    identity = {key: settings.pop(key, stand_in) for key, stand_in in identity.items()}
    for home in (layout.home, layout.agents_home):
        (home / ".gitconfig").write_bytes(_config(identity))
    settings |= {"core.excludesfile": str(layout.given / "exclude"), "core.bare": "false", "gc.auto": "0"}
    if len(base) > 40:
        settings |= {"core.repositoryformatversion": "1", "extensions.objectformat": "sha256"}

    for git_dir in (layout.keepers_git, layout.workers_git):
        for folder in ("objects/info", "refs/heads/sagent", "info"):
            (git_dir / folder).mkdir(parents=True)
        (git_dir / "objects/info/alternates").write_bytes(bytes(common / "objects") + b"\n")
        (git_dir / "config").write_bytes(_config(settings) + (_LFS.encode() if layout.settings.lfs else b""))
        (git_dir / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{branch}\n" if branch else f"{base}\n"))
        if branch:
            (git_dir / "refs/heads" / branch).write_text(f"{base}\n")
        if (common / "shallow").exists():
            (git_dir / "shallow").write_bytes((common / "shallow").read_bytes())
    others = (line for line in refs.splitlines(keepends=True) if b" refs/heads/sagent/" not in line)
    (layout.workers_git / "packed-refs").write_bytes(b"".join(others))
    (layout.given / "git-pointer").write_bytes(b"gitdir: " + bytes(layout.workers_git) + b"\n")


def exclude(layout: Layout, paths: Sequence[str]) -> None:
    """Keep these paths out of every commit."""
    patterns = ("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") + "\n" for path in paths)
    with (layout.given / "exclude").open("ab") as file:
        file.write(os.fsencode("".join(patterns)))


def object_stores(objects: Path) -> Iterator[Path]:
    """A store of objects, and those that it borrows from in turn."""
    pending, seen = [objects], set()
    while pending:
        if (store := pending.pop()) not in seen:
            seen.add(store)
            yield from (store, store.parent / "lfs/objects")
            if (alternates := store / "info/alternates").is_file():
                lines = os.fsdecode(alternates.read_bytes()).splitlines()
                pending += [Path(os.path.normpath(store / line)) for line in lines if line and line[0] != "#"]


def _config(settings: dict[str, str]) -> bytes:
    def quoted(value: str) -> str:
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    return os.fsencode(
        "".join("[{}]\n{} = {}\n".format(*key.split("."), quoted(value)) for key, value in settings.items())
    )

"""Files that the person hands over with a message. They are copied at once, since the originals may change."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sagent.errors import SagentError
from sagent.paths import Home, fingerprint
from sagent.text import printable, storable
from sagent.worker.run import Run

_MOST, _LARGEST = 10, 25 << 20


def keep(home: Home, key: str, paths: Sequence[str], mask: Callable[[str], str]) -> tuple[str, ...]:
    if len(paths) > _MOST:
        raise SagentError(f"That is more than {_MOST} files.", "Attach an archive of them.")
    for path in map(Path, paths):
        if not path.is_file() or path.stat().st_size > _LARGEST:
            what = f"is over {_LARGEST >> 20} MB" if path.is_file() else "is not a file"
            raise SagentError(f"{path} {what}.", "Nothing was sent.")
    kept = []
    for number, path in enumerate(map(Path, paths)):
        folder = home.data / "files" / f"attached-{fingerprint(Path(f'{key}-{number}'))}"
        folder.mkdir(parents=True, exist_ok=True)
        content = path.read_bytes()
        with suppress(UnicodeDecodeError):
            content = mask(content.decode()).encode()
        (copy := folder / (" ".join(printable(storable(path.name)).split()) or "file")).write_bytes(content)
        kept.append(str(copy))
    return tuple(kept)


def hand_to(run: Run) -> list[Path]:
    """Put them where its sandbox can read them, even a running one."""
    files = (Path(file) for file in run.task.attachments if Path(file).exists())
    return [run.workspace.share(f"{file.parent.name}/{file.name}", file) for file in files]

"""The settings as a running daemon sees them."""

from collections.abc import Mapping
from pathlib import Path

from sagent.config.reading import ConfigError, load
from sagent.config.schema import Config, RepoSettings
from sagent.paths import main_checkout


class Settings:
    """The file is read again whenever it has changed, and clients' variables are held in memory only."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.env: dict[str, str] = {}
        self._stamp = self._look()
        self._config = load(file)
        self._error: ConfigError | None = None

    @property
    def config(self) -> Config:
        """The last good settings: a slip in the editor must not end running work."""
        self._refresh()
        return self._config

    @property
    def error(self) -> ConfigError | None:
        self._refresh()
        return self._error

    def for_repo(self, checkout: str | None) -> RepoSettings:
        return self.config.repos.get(str(main_checkout(Path(checkout))) if checkout else "", RepoSettings())

    def hand_over(self, env: Mapping[str, str]) -> None:
        self.env.update((name, value.strip()) for name, value in env.items() if value.strip())

    def _refresh(self) -> None:
        if (stamp := self._look()) == self._stamp:
            return
        self._stamp = stamp
        try:
            self._config, self._error = load(self.file), None
        except ConfigError as error:
            self._error = error

    def _look(self) -> tuple[int, ...]:
        try:
            found = self.file.stat()
        except FileNotFoundError:
            return ()
        return found.st_ino, found.st_mtime_ns, found.st_size

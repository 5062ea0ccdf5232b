"""Which parts of the machine hold the person's toolchains, and which files in them hold credentials."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sagent.paths import is_within

# A version manager is shown whole: with only its shims, pyenv silently runs the system's Python.
_MANAGERS = (
    *(".pyenv", ".rbenv", ".rvm", ".nodenv", ".goenv", ".jenv", ".nvm", ".fnm", ".volta", ".bun/bin", ".deno/bin"),
    *(".asdf", ".sdkman", ".rustup", ".ghcup", ".opam", ".tool-versions", ".python-version", ".local/pipx"),
    *(f".local/share/{name}" for name in ("mise", "fnm", "pipx", "pnpm", "uv/python", "uv/tools", "pypoetry/venv")),
)
ROOT_VARIABLES = (
    *("PYENV_ROOT", "RBENV_ROOT", "NVM_DIR", "VOLTA_HOME", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "RUSTUP_HOME"),
    *("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "ANDROID_HOME", "SDKMAN_DIR"),
)
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"),
)
_MARKS_OF_A_TOOLCHAIN = ("pyvenv.cfg", "conda-meta", "jmods", "pkg/tool", "Cellar")
_PARTS_OF_A_PREFIX = ("lib", "lib64", "libexec", "include", "share")
_CREDENTIALS = (
    *("credentials", "credentials.toml", "credentials.json", "auth.json", "auth.toml", ".env", ".netrc"),
    *(".npmrc", "etc/npmrc", ".condarc", "pip.conf", ".pypirc", ".git-credentials", "conf/settings.xml"),
)
_SYSTEM = ("/usr", "/bin", "/sbin", "/nix/store")


@dataclass(frozen=True)
class Toolchains:
    readable: list[Path]
    credentials: list[Path]
    in_home: list[Path]  # linked into the task's own home, where their programs look for them


def find_toolchains(shell: Mapping[str, str], off_limits: Sequence[Path]) -> Toolchains:
    """`off_limits` are the person's checkout and sagent's own folders, whatever PATH says."""
    home = Path(shell["HOME"])
    too_wide = {*home.resolve().parents, *map(Path, ("/tmp", "/run", "/var"))}
    too_wide |= {home.resolve() / name for name in ("", ".config", ".local", ".local/share", ".ssh")}
    found: list[Path] = []

    def show(paths: Iterable[Path]) -> None:
        for path in filter(os.path.exists, paths):
            if (real := path.resolve()) not in too_wide and not is_within(real, off_limits):
                found.extend({path, real})

    managers = [home / name for name in _MANAGERS]
    show(managers)
    show(Path(shell[name]) for name in (*ROOT_VARIABLES, *CERTIFICATE_VARIABLES) if shell.get(name, "")[:1] == "/")
    for entry in map(Path, shell["PATH"].split(":")):
        if is_within(entry, [*_SYSTEM, *found]) or not (os.access(entry, os.R_OK | os.X_OK) and entry.is_dir()):
            continue
        show(_around(entry, home))
        links = [link for link in entry.iterdir() if link.is_symlink()] if entry in found else []
        for link in (link for link in links if os.path.isfile(link) and os.access(link, os.X_OK)):
            for program in _hops_from(link):
                if not is_within(program, [*_SYSTEM, *found]):
                    show(_around(program.parent, home) if program.parent.name == "bin" else [program])
    roots = [*found, *home.glob(".nvm/versions/node/*")]
    credentials = [path for root in roots for name in _CREDENTIALS if os.path.isfile(path := root / name)]
    in_home = [path for path in (*managers, home / ".local/lib") if path in found]
    return Toolchains([*found, *_around(own_python().parent, home)], credentials, in_home)


def own_python() -> Path:
    """The interpreter behind sagent's virtual environment, which also runs the runner."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def _hops_from(link: Path) -> Iterator[Path]:
    """Each link on the way to its file, which must exist."""
    while link.is_symlink():
        target = link.parent / link.readlink()
        yield (link := target.parent.resolve() / target.name)


def _around(programs: Path, home: Path) -> Iterator[Path]:
    """A folder of programs, and what they need beside it; but not the whole of a project that has a `bin`."""
    prefix = programs.parent
    yield programs
    if programs.name not in ("bin", "sbin", "condabin") or prefix == home:
        return
    if prefix == home / ".local":  # its `share` holds the keyring
        yield prefix / "lib"
    elif any(os.path.exists(prefix / mark) for mark in _MARKS_OF_A_TOOLCHAIN):
        yield prefix
    else:
        yield from (prefix / part for part in _PARTS_OF_A_PREFIX)

"""The variables that a task's commands get: an allow-list from the shell that asked, and the sandbox's own."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sagent.paths import is_within
from sagent.text import storable
from sagent.workspace.toolchains import CERTIFICATE_VARIABLES, ROOT_VARIABLES

GIT_LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_FOR_THE_HOST = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_FOR_DOCKER = ("DOCKER_HOST", "DOCKER_CONTEXT", "XDG_RUNTIME_DIR")
_KEPT = {
    *(*ROOT_VARIABLES, *CERTIFICATE_VARIABLES, *_FOR_THE_HOST, *_FOR_DOCKER),
    *("USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "EMAIL"),
    *(f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")),
    *("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "GOFLAGS", "CC", "CXX", "PKG_CONFIG_PATH"),
    *("LD_LIBRARY_PATH", "SDKROOT", "DEVELOPER_DIR", "UV_NATIVE_TLS"),
    *("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY", "npm_config_registry", "GOPROXY"),
}
_URL_WITH_LOGIN = re.compile(r"://[^/]*@")
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("NO_COLOR", "PIP_NO_INPUT", "PIP_DISABLE_PIP_VERSION_CHECK", "PYTHONUNBUFFERED"), "1"),
    "TERM": "dumb",
    "CI": "true",  # turns off test runners' watch modes
    "GIT_TERMINAL_PROMPT": "0",
    "npm_config_update_notifier": "false",
    # Python trusts bytecode whose source has the same size and second, so a quick edit could be checked unseen.
    "PYTHONDONTWRITEBYTECODE": "1",
}
_CACHES = {
    "XDG_CACHE_HOME": "",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go-modules",
    "GRADLE_USER_HOME": "gradle",
}


def capture_shell(env: Mapping[str, str]) -> dict[str, str]:
    """What is kept of a client's environment, with the task. It holds no secret."""
    kept = {name: env[name] for name in _KEPT & env.keys() if not _URL_WITH_LOGIN.search(env[name])}
    own = f"{sys.prefix}/bin" if sys.prefix != sys.base_prefix else None  # a task must not install into sagent
    entries = (os.path.normpath(entry) for entry in f"{env.get('PATH', '')}:/usr/local/bin:{os.defpath}".split(":"))
    path = ":".join(dict.fromkeys(entry for entry in entries if entry.startswith("/") and entry != own))
    home = env.get("HOME") or str(Path.home())
    return {name: storable(value) for name, value in sorted((kept | {"PATH": path, "HOME": home}).items())}


def unconfined_env(shell: Mapping[str, str], checkout: Path | None, worktree: Path) -> dict[str, str]:
    """A path in the checkout (its `.venv`, say) must mean the worktree's, or the wrong code is tested."""
    entries = map(Path, shell["PATH"].split(":"))
    path = (worktree / e.relative_to(checkout) if checkout and e.is_relative_to(checkout) else e for e in entries)
    env = {"LANG": "C.UTF-8", **shell, **_UNATTENDED, "PATH": ":".join(map(str, path))}
    if checkout and (editable := _editable_installs(shell, checkout)):
        env["PYTHONPATH"] = ":".join(str(worktree / folder) for folder in editable)
    return env


def _editable_installs(shell: Mapping[str, str], checkout: Path) -> list[str]:
    """The checkout's folders that a Python outside it imports from, as after `poetry install` or `pip install -e`."""
    prefixes = {
        Path(entry).parent
        for entry in shell["PATH"].split(":")
        if not is_within(Path(entry), [checkout, "/usr", "/bin"])
    }
    prefixes |= {version for prefix in prefixes for version in prefix.glob("versions/*")}  # behind pyenv's shims
    inside, found = re.escape(str(checkout)), []
    for packages in sorted(folder for prefix in prefixes for folder in prefix.glob("lib/python3*/site-packages")):
        for file in (*packages.glob("*.pth"), *packages.glob("__editable__*finder.py")):
            with suppress(OSError):
                text = file.read_text(errors="replace")
                found += re.findall(rf"^{inside}(?:/(.*))?$", text, re.MULTILINE)
                found += re.findall(rf"': '{inside}/(?:([^']*)/)?[^/']+'", text)  # a package, so its parent
    return list(dict.fromkeys(found))


def confined_env(env: Mapping[str, str], home: Path, temporary: Path, cache: Path, proxy_port: int) -> dict[str, str]:
    proxy, exempt = f"http://127.0.0.1:{proxy_port}", "localhost,127.0.0.1,0.0.0.0,::1"
    java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={proxy_port}" for scheme in ("http", "https"))
    return {
        **{name: value for name, value in env.items() if name not in (*_FOR_THE_HOST, *_FOR_DOCKER)},
        **{name: str(cache / folder) for name, folder in _CACHES.items()},
        **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), proxy),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), exempt),
        "GRADLE_OPTS": java,
        "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true -Dmaven.repo.local={cache}/maven",
        "UV_LINK_MODE": "copy",  # the cache is another mount
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "PATH": f"{env['PATH']}:{home}/.local/bin",
    }

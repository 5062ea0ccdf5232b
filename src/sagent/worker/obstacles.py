"""Recognising what the sandbox blocked, and saying what would allow it."""

import re
import sys
from collections.abc import Iterator, Sequence

_REFUSED = re.compile(
    r"connection refused|ECONNREFUSED|connect EPERM|(failed|n't|not|unable) (to )?connect", re.IGNORECASE
)
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1\]?)['\")]*(?::|,? port[ =]|, )(\d{2,5})\b")
_DATABASE_SOCKET = re.compile(r"\.s\.PGSQL\.(\d+)|mysqld?\.sock")
_DOCKER = re.compile(r"docker\.sock|connect to the Docker daemon")
_NO_LOOKUP = re.compile(r"Temporary failure in name resolution|Could not resolve host|EAI_AGAIN|Network is unreachable")
_NO_WRITING = re.compile("Read-only file system" + ("|Operation not permitted" if sys.platform == "darwin" else ""))
_SANDBOX_OFF = "`sagent config set --here sandbox off`"


def explain(output: str, forwarded: Sequence[int], read_only: bool) -> Iterator[str]:
    refusals = "\n".join(line for line in output.splitlines() if _REFUSED.search(line))
    ports = list(dict.fromkeys(_LOCAL_PORT.findall(refusals))) or (["PORT"] if "[Errno 111]" in refusals else [])
    for port in [port for port in ports if port not in map(str, forwarded)][:2]:
        yield (
            f"The sandbox has a loopback of its own. If port {port} is a service on the person's machine, "
            f"they can run `sagent allow localhost:{port}`, which forwards it to all of this repository's tasks."
        )
    if found := _DATABASE_SOCKET.search(output):
        port = found[1] or "3306"
        allow = "" if int(port) in forwarded else f", which `sagent allow localhost:{port}` forwards"
        yield f"The machine's Unix sockets are hidden from the sandbox. Connect to 127.0.0.1:{port} instead{allow}."
    if _DOCKER.search(output):
        yield f"Docker cannot be reached from the sandbox. {_SANDBOX_OFF} lets this repository's tasks use it."
    if _NO_LOOKUP.search(output):
        yield f"The sandbox reaches the network only through the HTTP proxy in $HTTPS_PROXY. For more, {_SANDBOX_OFF}."
    if _NO_WRITING.search(output) and not read_only:
        yield f"The sandbox can write only the worktree, $HOME and /tmp, so install there. For more, {_SANDBOX_OFF}."


def private_address(host: str, port: int) -> str:
    name = f"[{host}]" if ":" in host else host
    return f"{host} is a private address, which the sandbox refuses. `sagent allow {name}:{port}` allows it."


def denied_host(host: str) -> str:
    return f"The person has refused {host}. `sagent allow {host}` would allow it."

"""A sandbox's only way to the network: an HTTP proxy, and raw forwards of single ports."""

import asyncio
import base64
import ipaddress
import re
import socket
import zlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote, urlsplit

import h11

from sagent.network import Address, as_address, is_loopback, users_proxy
from sagent.workspace.injection import Known, Refused, Sending, exchange, failure
from sagent.workspace.stream import CHUNK, Stream, next_event
lazy from sagent.web import trust_of
lazy from sagent.workspace.authority import posing_as

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter

_CONNECT_SECONDS = 30
MOST_CONNECTIONS = 256  # for each task, so that none can use up the daemon's descriptors
_HOP_HEADERS = (b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive", b"upgrade")
_REQUEST_LINE = re.compile(rb"[A-Z]{3,9} /")
_HOST_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,20}")
# Spelled out, because `is_private` also covers test ranges, in which VPN clients and gateways put public names.
_PRIVATE = [
    ipaddress.ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *(
            "192.0.0.0/24",
            "192.168.0.0/16",
            "224.0.0.0/3",
            "::/96",
            "64:ff9b:1::/48",
            "fc00::/7",
            "fe80::/9",
            "ff00::/8",
        ),
    )
]
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Gate(Protocol):
    """The owner's say over one task's network."""

    def forwarded_ports(self) -> list[int]: ...

    def names_exactly(self, host: str, port: int) -> bool:
        """Whether the owner allowed this very host and port, which holds even for a private address."""

    async def admit(self, host: str, port: int) -> None:
        """Return once the host is allowed, or raise `Refused`."""

    def refuse_private(self, host: str, port: int) -> Refused: ...

    def placeholders(self) -> dict[str, str]:
        """The variables that stand for secrets."""

    async def secrets_for(self, host: str, port: int) -> list[Known]: ...

    async def permit(self, sending: Sending) -> None:
        """Return once a request that holds a secret may go out, or raise `Refused`."""


class Outlet(ABC):
    """Where a sandbox's connections go."""

    def __init__(self) -> None:
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket, forward_to: int | None = None) -> None:
        self._servers.append(await asyncio.start_server(partial(self.accept, forward_to), sock=listener))

    def close(self) -> None:
        for server in self._servers:
            server.close()
        for connection in self._connections:
            connection.cancel()

    def accept(self, forward_to: int | None, reader: Reader, writer: Writer) -> None:
        if len(self._connections) == MOST_CONNECTIONS:
            return writer.close()
        self._connections.add(connection := self._take(forward_to, reader, writer))
        return connection.add_done_callback(self._connections.discard)

    @abstractmethod
    def _take(self, forward_to: int | None, reader: Reader, writer: Writer) -> asyncio.Task[None]: ...


def is_private(address: Address) -> bool:
    if address in _NAT64:
        address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    if any(address in network for network in _PRIVATE):
        return True
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((str(address), 0))  # works only for this machine's own addresses
        return True
    return False


def spells_private_address(host: str) -> bool:
    """In any of the forms that resolvers accept: `127.1` and `0x7f000001` too."""
    with suppress(OSError):
        host = socket.inet_ntoa(socket.inet_aton(host))
    return (address := as_address(host)) is not None and is_private(address)


def is_host(name: str) -> bool:
    return bool(_HOST_NAME.fullmatch(name)) or ("%" not in name and as_address(name) is not None)


class Proxy(Outlet):
    def __init__(self, gate: Gate, env: Mapping[str, str], private: Path) -> None:
        super().__init__()
        self._gate, self._env, self._private = gate, env, private

    def _take(self, forward_to: int | None, reader: Reader, writer: Writer) -> asyncio.Task[None]:
        handle = partial(self._forward, forward_to) if forward_to else self._proxy

        async def serve() -> None:
            with ExitStack() as closing, suppress(OSError, h11.ProtocolError, asyncio.IncompleteReadError, zlib.error):
                closing.callback(writer.close)
                await handle(reader, writer, closing)

        return asyncio.create_task(serve())

    async def _forward(self, port: int, reader: Reader, writer: Writer, closing: ExitStack) -> None:
        if port in self._gate.forwarded_ports():
            dial = partial(asyncio.open_connection, "localhost", port)
            await self._carry(Stream(reader, writer), "localhost", port, dial, closing)

    async def _proxy(self, reader: Reader, writer: Writer, closing: ExitStack) -> None:
        client = h11.Connection(h11.SERVER)
        request = await next_event(client, partial(reader.read, CHUNK))
        if not isinstance(request, h11.Request):
            return None
        tunnel = request.method == b"CONNECT"
        try:
            host, port, path = _destination(request)
            upstream = users_proxy(self._env, "https" if tunnel else "http", host)
            addresses = await self._permit(host, port, resolve=not upstream)
            authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            async with asyncio.timeout(_CONNECT_SECONDS):
                far_reader, far_writer = await (_dial_proxy(upstream) if upstream else _dial(addresses, port))
        except (Refused, OSError, ValueError) as error:
            return writer.write(failure(error))
        closing.callback(far_writer.close)
        login = _login(upstream) if upstream else []
        if not tunnel:
            name = authority.removesuffix(":80")
            headers = [(key, value) for key, value in request.headers.raw_items() if key.lower() not in _HOP_HEADERS]
            headers += [(b"Host", name.encode()), (b"Connection", b"close"), *login]
            onward = h11.Request(
                method=request.method, target=f"http://{name}{path}" if upstream else path, headers=headers
            )
            return await _join(_relay_one(onward, client, reader, far_writer), _pipe(far_reader, writer))
        if upstream:
            connect = h11.Request(method="CONNECT", target=authority, headers=[(b"Host", authority.encode()), *login])
            far_writer.write(h11.Connection(h11.CLIENT).send(connect))
            status = (await far_reader.readuntil(b"\r\n\r\n"))[9:12]
            if not status.startswith(b"2"):
                return writer.write(failure(OSError(f"your own proxy answered {status.decode('latin-1')}.")))
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")

        async def dialled() -> tuple[Reader, Writer]:
            return far_reader, far_writer

        return await self._carry(Stream(reader, writer, client.trailing_data[0]), host, port, dialled, closing)

    async def _carry(
        self,
        near: Stream,
        host: str,
        port: int,
        dial: Callable[[], Awaitable[tuple[Reader, Writer]]],
        closing: ExitStack,
    ) -> None:
        """As raw bytes, unless the host is a secret's. Without TLS a secret goes only to this machine."""
        known = await self._gate.secrets_for("localhost" if is_loopback(host) else host, port)
        opening = await near.peek() if known else b""
        is_secure = opening.startswith(b"\x16\x03")
        if not (is_secure or (is_loopback(host) and _REQUEST_LINE.match(opening))):
            far_reader, far_writer = await dial()
            closing.callback(far_writer.close)
            far_writer.write(near.early)
            return await _join(_pipe(near.reader, far_writer), _pipe(far_reader, near.writer))

        async def connect(claimed: bytes) -> tuple[Reader, Writer]:
            async with asyncio.timeout(_CONNECT_SECONDS):
                far_reader, far_writer = await dial()
                if is_secure:
                    name = "127.0.0.1" if is_loopback(host) and claimed.startswith(b"127.0.0.1") else host
                    await far_writer.start_tls(trust_of(self._env), server_hostname=name)
            return far_reader, far_writer

        if is_secure:
            near.secure(
                posing_as((host, "localhost", "127.0.0.1", "::1") if is_loopback(host) else (host,), self._private)
            )
        closing.callback(near.close)
        site = f"{'https' if is_secure else 'http'}://{f'[{host}]' if ':' in host else host}:{port}".removesuffix(
            ":443"
        )
        return await exchange(near, site, "localhost" if is_loopback(host) else host, known, self._gate.permit, connect)

    async def _permit(self, host: str, port: int, resolve: bool) -> list[str]:
        """The addresses to dial. A name is looked up only once it is allowed, since a lookup can carry data out."""
        exact = self._gate.names_exactly(host, port)
        if not exact:
            if is_loopback(host) or spells_private_address(host):
                raise self._gate.refuse_private(host, port)
            await self._gate.admit(host, port)
        if not resolve:
            return []
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(address[0]) for *_, address in found]
        if not exact and any(map(spells_private_address, addresses)):
            raise self._gate.refuse_private(host, port)
        return addresses


def _destination(request: h11.Request) -> tuple[str, int, str]:
    tunnel = request.method == b"CONNECT"
    url = urlsplit(("//" if tunnel else "") + request.target.decode())
    host = (url.hostname or "").removesuffix(".")
    if not is_host(host) or not (tunnel or url.scheme == "http"):
        raise Refused("This is a proxy: ask it for an http:// address, or to CONNECT to a host.")
    return host, url.port or (443 if tunnel else 80), (url.path or "/") + (f"?{url.query}" if url.query else "")


async def _dial(addresses: list[str], port: int) -> tuple[Reader, Writer]:
    """The very addresses that were checked, IPv4 first: a second lookup might give others."""
    *others, last = sorted(addresses, key=lambda address: ":" in address)
    for address in others:
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS / 6):
                return await asyncio.open_connection(address, port)
    return await asyncio.open_connection(last, port)


async def _dial_proxy(url: str) -> tuple[Reader, Writer]:
    proxy = urlsplit(url)
    if proxy.scheme not in ("http", "https"):
        raise ValueError(f"your own proxy is {proxy.scheme}, and only http and https proxies are supported")
    secure = proxy.scheme == "https"
    return await asyncio.open_connection(proxy.hostname, proxy.port or (443 if secure else 80), ssl=secure or None)


def _login(url: str) -> list[tuple[bytes, bytes]]:
    proxy = urlsplit(url)
    pair = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}".encode()
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(pair))] if proxy.username else []


async def _relay_one(request: h11.Request, client: h11.Connection, reader: Reader, writer: Writer) -> None:
    """One request and no more, since a second on the same connection could name another host."""
    onward = h11.Connection(h11.CLIENT)
    event: object = request
    while isinstance(event, h11.Request | h11.Data | h11.EndOfMessage):
        writer.write(onward.send(event) or b"")
        await writer.drain()
        event = None if isinstance(event, h11.EndOfMessage) else await next_event(client, partial(reader.read, CHUNK))


async def _pipe(reader: Reader, writer: Writer) -> None:
    while data := await reader.read(CHUNK):
        writer.write(data)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()


async def _join(outward: Awaitable[None], inward: Awaitable[None]) -> None:
    """Both directions, until the far side has finished."""

    async def send() -> None:
        with suppress(OSError, h11.ProtocolError):
            await outward

    sending = asyncio.create_task(send())
    try:
        await inward
    finally:
        sending.cancel()

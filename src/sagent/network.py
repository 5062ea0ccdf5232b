"""Facts about hosts, shared by model calls and the sandbox's proxy."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit
lazy import urllib.request

from sagent.errors import SagentError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def as_address(host: str) -> Address | None:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost" or host.endswith(".localhost")


def users_proxy(env: Mapping[str, str], scheme: str, host: str) -> str | None:
    """The proxy that the user's own environment names for a host."""

    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper(), "")

    url = variable(f"{scheme}_proxy") or variable("all_proxy")
    exempt = urllib.request.proxy_bypass_environment(host, {"no": variable("no_proxy")})  # type: ignore[attr-defined]
    if not url or exempt or is_loopback(host):
        return None
    return url if "://" in url else f"http://{url}"


def checked_url(typed: str, whose: str = "a relay's") -> str:
    url = typed.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        is_sound = False
    if not is_sound or not parts.hostname or parts.username or parts.query or parts.fragment:
        raise SagentError(f"{url[:80]} is not {whose} address.", "Write it like https://example.com.")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise SagentError(f"{url} is plain HTTP, which is refused except on loopback.", "Put it behind TLS.")
    return url

"""Facts about hosts, shared by model calls and the sandbox's proxy."""

import ipaddress
from collections.abc import Mapping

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
    import urllib.request

    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper(), "")

    url = variable(f"{scheme}_proxy") or variable("all_proxy")
    exempt = urllib.request.proxy_bypass_environment(host, {"no": variable("no_proxy")})  # type: ignore[attr-defined]
    if not url or exempt or is_loopback(host):
        return None
    return url if "://" in url else f"http://{url}"

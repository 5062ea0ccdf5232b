"""An HTTP client with the person's proxy and certificates. Redirects stay off, so that a secret goes to one address."""

import functools
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

import httpx2

from sagent.errors import SagentError
from sagent.network import users_proxy


def http_client(url: str, env: Mapping[str, str]) -> httpx2.AsyncClient:
    address = urlsplit(url)
    proxy = users_proxy(env, address.scheme, address.hostname or "")
    try:
        trust = trust_of(env) if address.scheme == "https" else _trust_nobody()
        return httpx2.AsyncClient(verify=trust, proxy=proxy, trust_env=False)
    except (OSError, ValueError, ImportError) as error:
        fix = "Mend SSL_CERT_FILE or HTTPS_PROXY, then run `sagent daemon restart`."
        raise SagentError(f"The certificate or proxy settings cannot be used: {error}", fix) from None


async def download(url: str, env: Mapping[str, str], headers: Mapping[str, str]) -> bytes:
    try:
        async with http_client(url, env) as client:
            return (await client.get(url, headers=headers, timeout=30)).raise_for_status().content
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise OSError(type(error).__name__) from None  # its own words hold the address, which may be signed


def trust_of(env: Mapping[str, str]) -> ssl.SSLContext:
    return _trust(env.get("SSL_CERT_FILE") or env.get("REQUESTS_CA_BUNDLE"), env.get("SSL_CERT_DIR"))


@functools.cache
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    if file or folder:
        return ssl.create_default_context(cafile=file, capath=folder)
    return httpx2.create_ssl_context(trust_env=False)


@functools.cache
def _trust_nobody() -> ssl.SSLContext:
    """Plain HTTP needs no certificates, and loading them costs 30 ms."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

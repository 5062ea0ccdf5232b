"""A certificate authority that only sandboxes trust. Its key lives in the daemon's memory, and ends with it."""

import ssl
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from sagent.network import as_address

_PEM = serialization.Encoding.PEM
_NAME = x509.Name.from_rfc4514_string("CN=sagent sandbox authority")
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


def bundle(shell: Mapping[str, str]) -> str:
    """What the person's own programs trust, and this authority."""
    files = filter(None, (shell.get("SSL_CERT_FILE"), ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES))
    extras = filter(None, (shell.get(name) for name in ("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")))
    usual = [*[path for path in map(Path, files) if path.is_file()][:1], *filter(Path.is_file, map(Path, extras))]
    key = _key()
    usage = dict.fromkeys(
        (
            "content_commitment",
            "key_encipherment",
            "data_encipherment",
            "key_agreement",
            "encipher_only",
            "decipher_only",
        ),
        False,
    )
    own = (
        _certificate(_NAME, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(digital_signature=True, key_cert_sign=True, crl_sign=True, **usage), critical=True)
    )
    return "\n".join(
        [
            *(path.read_text(errors="replace") for path in usual),
            own.sign(key, hashes.SHA256()).public_bytes(_PEM).decode(),
        ]
    )


def posing_as(names: tuple[str, ...], private: Path) -> ssl.SSLContext:
    """`private` is a folder that no sandbox sees: OpenSSL takes a key only from a file."""
    key = ec.generate_private_key(ec.SECP256R1())
    others = [x509.IPAddress(address) if (address := as_address(name)) else x509.DNSName(name) for name in names]
    leaf = (
        _certificate(x509.Name.from_rfc4514_string("CN=sagent proxy"), key)
        .add_extension(x509.SubjectAlternativeName(others), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(_key().public_key()), critical=False)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile(dir=private) as file:
        file.write(leaf.sign(_key(), hashes.SHA256()).public_bytes(_PEM))
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        file.flush()
        context.load_cert_chain(file.name)
    return context


@cache
def _key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _certificate(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        _NAME, subject, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(365)
    )
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)

"""The federation's private certificate authority, and the keys by which the server knows a node."""

import ipaddress
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA384
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
    load_ssh_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedchronos_common.errors import FedChronosError
from fedchronos_common.network.address import LOOPBACK
from fedchronos_common.storage import SECRET, write_atomically

AUTHORITY_DAYS, SERVER_DAYS = 3650, 825
_AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "FedChronos federation authority")])
_SERVER = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "FedChronos server")])
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


def make_key(path: Path, form: PrivateFormat = PrivateFormat.PKCS8) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP384R1())
    write_atomically(path, key.private_bytes(Encoding.PEM, form, NoEncryption()), SECRET)
    return key


def read_key(path: Path, load: Callable[..., object] = load_pem_private_key) -> ec.EllipticCurvePrivateKey:
    try:
        key = load(path.read_bytes(), None)
    except ValueError:
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise FedChronosError(f"the key {path} is damaged")
    return key


# Flower reads a node's key in OpenSSH's form.
make_node_key = partial(make_key, form=PrivateFormat.OpenSSH)
read_node_key = partial(read_key, load=load_ssh_private_key)


def public_text(key: ec.EllipticCurvePublicKey) -> str:
    """Spell a public key as Flower's SuperLink stores it."""
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(
            _AUTHORITY,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(1),
            now + timedelta(days),
        )
        .add_extension(x509.BasicConstraints(subject == _AUTHORITY, None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def authority_certificate(authority: ec.EllipticCurvePrivateKey) -> bytes:
    """Certify the authority. With the same key, an earlier certificate stays good for all that it signs."""
    draft = _draft(_AUTHORITY, authority, AUTHORITY_DAYS).add_extension(_SIGNS_CERTIFICATES, critical=True)
    return draft.sign(authority, SHA384()).public_bytes(Encoding.PEM)


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def server_certificate(authority: ec.EllipticCurvePrivateKey, key: ec.EllipticCurvePrivateKey, host: str) -> bytes:
    names = [_name(name) for name in sorted({host, LOOPBACK, "localhost"})]  # nginx can only check a name
    draft = (
        _draft(_SERVER, key, SERVER_DAYS)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
    )
    return draft.sign(authority, SHA384()).public_bytes(Encoding.PEM)


def days_left(certificate: Path) -> int:
    try:
        return (x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc - datetime.now(UTC)).days
    except ValueError as error:
        raise FedChronosError(f"the certificate {certificate} is damaged") from error

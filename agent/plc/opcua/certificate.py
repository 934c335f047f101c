"""The certificate by which OPC UA knows the station, as a server and as a client."""

import socket
import threading
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.x509.oid import ExtendedKeyUsageOID

from depthgate.models.errors import InputError
from depthgate.models.recipe import write_whole

from ...config.plc.opcua import OwnCertificate

VALID_DAYS = 20 * 365  # a line must not stop because nobody renewed it

_making = threading.Lock()  # the server and the client may start together


class Identity(NamedTuple):
    certificate: bytes  # DER
    key: bytes  # DER
    uri: str  # the application's, as the certificate states it


def application_uri(station: str) -> str:
    return f"urn:depthgate:{quote(station)}"


def identity_files(settings: OwnCertificate, state_dir: Path) -> tuple[Path, Path]:
    """The certificate and its key."""
    if settings.cert_file and settings.key_file:
        return settings.cert_file, settings.key_file
    return state_dir / "opcua" / "certificate.der", state_dir / "opcua" / "private" / "key.pem"


def own_identity(settings: OwnCertificate, station: str, state_dir: Path) -> Identity:
    """From the station file, or else from the state folder, where it is made once."""
    cert_file, key_file = identity_files(settings, state_dir)
    with _making:
        if not (settings.cert_file or cert_file.exists()):
            _make(cert_file, key_file, station)
    return read_identity(cert_file, key_file)


def read_certificate(path: Path) -> bytes:
    """As DER."""
    return _load_certificate(path).public_bytes(serialization.Encoding.DER)


def read_identity(cert_file: Path, key_file: Path) -> Identity:
    certificate = _load_certificate(cert_file)
    try:
        key = serialization.load_pem_private_key(_read(key_file), password=None)
    except (ValueError, TypeError):
        raise InputError(f"{key_file}: not a PEM key without a passphrase") from None
    if not isinstance(key, RSAPrivateKey) or key.public_key() != certificate.public_key():
        raise InputError(f"{key_file}: not the RSA key of {cert_file}")
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
    except (x509.ExtensionNotFound, IndexError):
        raise InputError(f"{cert_file}: OPC UA needs a URI among its subject's alternative names") from None
    der = serialization.Encoding.DER
    key_der = key.private_bytes(der, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Identity(certificate.public_bytes(der), key_der, uri)


def _load_certificate(path: Path) -> x509.Certificate:
    is_pem = path.suffix.lower() in (".pem", ".crt")
    try:
        return (x509.load_pem_x509_certificate if is_pem else x509.load_der_x509_certificate)(_read(path))
    except ValueError:
        raise InputError(f"{path}: not a certificate; .pem and .crt are read as PEM, and others as DER") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _make(cert_file: Path, key_file: Path, station: str) -> None:
    key = cert_gen.generate_private_key()
    names = [x509.UniformResourceIdentifier(application_uri(station)), x509.DNSName(socket.gethostname())]
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    subject = {"organizationName": "depthgate"}
    certificate = cert_gen.generate_self_signed_app_certificate(key, station, subject, names, uses, VALID_DAYS)
    key_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(key_file, cert_gen.dump_private_key_as_pem(key))
    key_file.chmod(0o600)
    write_whole(cert_file, certificate.public_bytes(serialization.Encoding.DER))  # last, as it says that both are there

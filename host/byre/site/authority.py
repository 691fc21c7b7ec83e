"""The site's certificate authority, and the broker's certificate."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from byre.errors import ByreError
from byre.system.files import write_private

# Nodes check for this name, wherever the broker is: mbedTLS can't be relied on to match an IP address.
BROKER_NAME = "broker.byre.internal"
RENEW_WITHIN = timedelta(days=180)
AUTHORITY_RENEWS_WITHIN = timedelta(days=5 * 365)
# A board that has lost its clock wakes in the year 2000, and must still connect to learn the time.
_VALID_FROM = datetime(1999, 12, 31, tzinfo=UTC)
_AUTHORITY_LIFE = timedelta(days=20 * 365)
_BROKER_LIFE = timedelta(days=2 * 365)
_PEM = serialization.Encoding.PEM


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ByreError(
            f"{path} is missing or is not a PEM certificate; restore it from a backup."
        ) from error


class Authority:
    def __init__(self, site_folder: Path) -> None:
        self.certificate = site_folder / "ca.pem"
        self.key = site_folder / "secrets" / "ca.key"
        self.broker_certificate = site_folder / "broker" / "broker.pem"
        self.broker_key = site_folder / "secrets" / "broker.key"

    def create(self) -> None:
        self._certify_self(_name(f"Byre site {secrets.token_hex(4)}"), _new_key(self.key))

    def renew(self) -> bool:
        """Near its end, sign it afresh. The name and key stay, so nodes with the old one connect."""
        held = read_certificate(self.certificate)
        if held.not_valid_after_utc > datetime.now(UTC) + AUTHORITY_RENEWS_WITHIN:
            return False
        self._certify_self(held.subject, self._signer(held))
        return True

    def check(self) -> None:
        self._signer(read_certificate(self.certificate))

    def _signer(self, issuer: x509.Certificate) -> ec.EllipticCurvePrivateKey:
        signer = _read_key(self.key)
        if signer is None or signer.public_key() != issuer.public_key():
            raise ByreError(f"{self.key} is not the key of {self.certificate}; restore both from a backup.")
        return signer

    def _certify_self(self, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> None:
        usage = x509.KeyUsage(
            False, False, False, False, False, True, True, False, False
        )  # signs certificates
        builder = _builder(name, name, key, _AUTHORITY_LIFE)
        builder = builder.add_extension(x509.BasicConstraints(True, 0), True).add_extension(usage, True)
        write_private(self.certificate, builder.sign(key, hashes.SHA256()).public_bytes(_PEM))
        self.certificate.chmod(0o644)

    def certify_broker(self, address: str, within: timedelta = timedelta()) -> bool:
        """Issue the broker's certificate, unless it has one for `address` that outlasts `within`."""
        hosts = dict.fromkeys((BROKER_NAME, "localhost", "127.0.0.1", address))
        names = x509.SubjectAlternativeName([_alternative_name(host) for host in hosts])
        issuer = read_certificate(self.certificate)
        if self._broker_is_certified(issuer, names, within):
            return False
        signer = self._signer(issuer)
        builder = _builder(_name(BROKER_NAME), issuer.subject, _new_key(self.broker_key), _BROKER_LIFE)
        for extension in (
            names,
            x509.BasicConstraints(False, None),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        ):
            builder = builder.add_extension(extension, False)
        write_private(self.broker_certificate, builder.sign(signer, hashes.SHA256()).public_bytes(_PEM))
        return True

    def _broker_is_certified(
        self, issuer: x509.Certificate, names: x509.SubjectAlternativeName, within: timedelta
    ) -> bool:
        try:
            held = read_certificate(self.broker_certificate)
        except ByreError:
            return False
        key = _read_key(self.broker_key)
        return (
            key is not None
            and key.public_key() == held.public_key()
            and held.issuer == issuer.subject
            and any(extension.value == names for extension in held.extensions)
            and held.not_valid_after_utc > datetime.now(UTC) + within
        )


def _new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    """P-256, whose handshake takes a board far less RAM than RSA's."""
    key = ec.generate_private_key(ec.SECP256R1())
    write_private(
        path, key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return key


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey | None:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return key if isinstance(key, ec.EllipticCurvePrivateKey) else None


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta
) -> x509.CertificateBuilder:
    public = key.public_key()
    builder = x509.CertificateBuilder(
        issuer, subject, public, x509.random_serial_number(), _VALID_FROM, datetime.now(UTC) + life
    )
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)

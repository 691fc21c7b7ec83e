"""The site's signing key, without which no node takes new code, a new task or new permissions.

`byre serve` never reads it, so it may be moved off the server. The site keeps its fingerprint, which is all
that a board is given.
"""

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from filelock import FileLock

from byre.errors import ByreError
from byre.site.folder import Site
from byre.system.files import read_text, write_private
from byre_node.updates import seal

KEY = Path("secrets", "signing.pem")
FINGERPRINT = Path("secrets", "signer.txt")
_MOST_BYTES = 16384  # of a key's file


class SigningKey:
    """Read from `path`, or else from the site."""

    def __init__(self, site: Site, path: Path | None = None) -> None:
        expected = fingerprint(site)
        if not path and not (site.folder / KEY).exists():
            raise ByreError(
                f"The signing key is not in {site.folder / KEY}; give --key FILE, or --network-only, "
                "which needs none."
            )
        self._key = _read(path or site.folder / KEY)
        if _fingerprint(self._key) != expected:
            raise ByreError(
                f"{path or site.folder / KEY} is not this site's signing key; give the right one."
            )

    def sign(self, message: bytes) -> bytes:
        """The content of an update's signature file."""
        return _modulus(self._key) + self._key.sign(message, padding.PKCS1v15(), hashes.SHA256())


def fingerprint(site: Site) -> str:
    """Of the site's key, which is made if the site has never had one."""
    noted, kept = site.folder / FINGERPRINT, site.folder / KEY
    with FileLock(site.folder / "signing.lock"):
        if not noted.exists():
            if not kept.exists():
                key = rsa.generate_private_key(seal.EXPONENT, 8 * seal.MODULUS_BYTES)
                form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
                write_private(kept, key.private_bytes(*form, serialization.NoEncryption()))
            write_private(noted, _fingerprint(_read(kept)) + "\n")
    return read_text(noted).strip()


def _read(path: Path) -> rsa.RSAPrivateKey:
    with path.open("rb") as file:
        try:
            key = serialization.load_pem_private_key(file.read(_MOST_BYTES), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
    if not (isinstance(key, rsa.RSAPrivateKey) and key.key_size == 8 * seal.MODULUS_BYTES):
        raise ByreError(f"{path} is not a signing key; give the file that was {KEY} in the site.")
    return key


def _modulus(key: rsa.RSAPrivateKey) -> bytes:
    return key.public_key().public_numbers().n.to_bytes(seal.MODULUS_BYTES)


def _fingerprint(key: rsa.RSAPrivateKey) -> str:
    return seal.fingerprint(_modulus(key))

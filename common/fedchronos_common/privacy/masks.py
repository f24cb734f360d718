"""Pairwise masks that cancel in the sum of a cohort (Bonawitz et al.), from X25519, HKDF and ChaCha20."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedchronos_common.errors import FedChronosError
from fedchronos_common.storage import SECRET, write_atomically


class MaskKey:
    def __init__(self, secret: X25519PrivateKey | None = None) -> None:
        self._secret = secret or X25519PrivateKey.generate()
        self._shared: dict[str, bytes] = {}
        self.public = self._secret.public_key().public_bytes_raw().hex()

    @classmethod
    def from_secret(cls, secret: bytes) -> "MaskKey":
        return cls(X25519PrivateKey.from_private_bytes(secret))

    @classmethod
    def read(cls, path: Path) -> "MaskKey":
        try:
            return cls.from_secret(path.read_bytes())
        except ValueError as error:
            raise FedChronosError(f"the mask key {path} is damaged") from error

    def write(self, path: Path) -> None:
        write_atomically(path, self._secret.private_bytes_raw(), SECRET)

    def _stream(self, peer: str, digest: bytes, size: int) -> np.ndarray:
        if peer not in self._shared:
            self._shared[peer] = self._secret.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(peer)))
        key = HKDF(SHA256(), length=32, salt=digest, info=b"fedchronos mask 1").derive(self._shared[peer])
        # The key serves one pair and one request, so a fixed nonce is never repeated under it.
        return np.frombuffer(Cipher(ChaCha20(key, bytes(16)), None).encryptor().update(bytes(8 * size)), dtype="<u8")

    def mask(self, peers: Sequence[str], digest: bytes, size: int) -> np.ndarray:
        """Return this site's mask modulo 2**64: of each pair, one adds their stream and the other subtracts it."""
        mask = np.zeros(size, dtype=np.uint64)
        for peer in peers:
            if peer > self.public:
                mask += self._stream(peer, digest, size)
            elif peer < self.public:
                mask -= self._stream(peer, digest, size)
        return mask

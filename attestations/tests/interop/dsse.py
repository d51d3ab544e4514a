"""Signs and verifies DSSE envelopes with securesystemslib."""

import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.dsse import Envelope
from securesystemslib.signer import CryptoSigner, SSlibKey


def verify(key_file: str, keyid: str, envelope_file: str) -> None:
    public = serialization.load_pem_public_key(Path(key_file).read_bytes())
    envelope = Envelope.from_dict(json.loads(Path(envelope_file).read_bytes()))
    envelope.verify([SSlibKey.from_crypto(public, keyid)], 1)


def sign(statement_file: str, key_file: str) -> None:
    private = Ed25519PrivateKey.generate()
    spki = serialization.PublicFormat.SubjectPublicKeyInfo
    Path(key_file).write_bytes(private.public_key().public_bytes(serialization.Encoding.PEM, spki))
    envelope = Envelope(Path(statement_file).read_bytes(), "application/vnd.in-toto+json", {})
    envelope.sign(CryptoSigner(private))
    print(json.dumps(envelope.to_dict()))


{"verify": verify, "sign": sign}[sys.argv[1]](*sys.argv[2:])

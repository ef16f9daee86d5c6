"""Machine code on disk. A file that is damaged or cannot be written is no error."""

import hashlib
from contextlib import suppress
from pathlib import Path

import llvmlite

from jaxbandits.kernel.target import Target
from jaxbandits.version import __version__

_CHECKSUM_BYTES = 32


def machine_code(text: str, target: Target, folder: Path | None) -> bytes:
    """Compile a module, or read what was compiled from it for this very processor."""
    if folder is None:
        return target.compile(text)
    name = hashlib.sha256(f"{__version__} {llvmlite.__version__} {target} {text}".encode())

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(name.digest() + code).digest()

    file = folder / name.hexdigest()
    with suppress(OSError):
        stored = file.read_bytes()
        if checksum(stored[_CHECKSUM_BYTES:]) == stored[:_CHECKSUM_BYTES]:
            return stored[_CHECKSUM_BYTES:]
    code = target.compile(text)
    with suppress(OSError):  # a reader that meets half a file finds its checksum wrong
        folder.mkdir(parents=True, exist_ok=True)
        file.write_bytes(checksum(code) + code)
    return code

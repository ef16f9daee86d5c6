"""What is kept on disk between processes. A file that is damaged or cannot be written is no error.

Machine code is run as it is read, so only files and folders that no other user can write are used.
"""

import hashlib
import os
import pkgutil
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import llvmlite

from jaxbandits.kernel import target as targets

MOST_BYTES, MOST_FILES = 2**27, 2048
"""The limits on each folder. The files that were used longest ago make room."""

_CHECKSUM_BYTES = 32
_OWN_NAME = re.compile(r"[0-9a-f]{64}(\.\w+)?")
"""An entry, or a draft of one. Nothing else is ever deleted."""


def home() -> Path | None:
    """The folder that holds the caches, or None if they are turned off."""
    with suppress(RuntimeError):  # a container's user may have no home
        for variable in ("JAXBANDITS_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"):
            if (chosen := os.environ.get(variable)) is not None and "://" not in chosen:
                return Path(chosen).expanduser() if chosen else None
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxbandits")
    return None


def folder(name: str) -> Path | None:
    """Make a folder of the cache. Return None if there can be none that is the user's alone."""
    if (parent := home()) is None:
        return None
    try:
        parent.mkdir(0o700, parents=True, exist_ok=True)
        (parent / name).mkdir(0o700, exist_ok=True)
        status = (parent / name).stat()
        if _is_owned(status) and not _is_private(status):
            (parent / name).chmod(0o700)
        return parent / name if _is_private((parent / name).stat()) else None
    except OSError:
        return None


def machine_code(text: str, target: targets.Target, folder: Path | None) -> bytes:
    """Compile a module, or read what was compiled from it for this very processor."""
    name = name_of_code(text, target)
    if (code := read(folder, name)) is None:
        write(folder, name, code := target.compile(text))
    return code


def name_of_code(text: str, target: targets.Target) -> str:
    return name_of(llvmlite.__version__, _BACK_END, repr(target), text)


def name_of(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()


def read(folder: Path | None, name: str) -> bytes | None:
    """Return what was written under this name, if it is whole."""
    if folder is None:
        return None
    try:
        with (folder / name).open("rb") as file:
            stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(name, content):
        return None
    with suppress(OSError):
        os.utime(folder / name)
    return content


def write(folder: Path | None, name: str, content: bytes) -> None:
    """Keep `content` if there is room. A reader meets either the whole file or none."""
    if folder is None or len(content) > MOST_BYTES // 8:
        return
    with suppress(OSError):
        descriptor, draft = tempfile.mkstemp(prefix=f"{name}.", dir=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_checksum(name, content) + content)
            Path(draft).replace(folder / name)
        finally:
            Path(draft).unlink(missing_ok=True)
        _make_room(folder)


def _make_room(folder: Path) -> None:
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # another process is making room too
                if _OWN_NAME.fullmatch(entry.name):
                    files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.name))
    total = 0
    for count, (_, size, name) in enumerate(sorted(files, reverse=True), 1):
        total += size
        if total > MOST_BYTES or count > MOST_FILES:
            (folder / name).unlink(missing_ok=True)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _is_owned(status: os.stat_result) -> bool:
    """On Windows, where no kernel runs, everything has the owner 0 and no modes to speak of."""
    return os.name != "posix" or status.st_uid == os.geteuid()


def _is_private(status: os.stat_result) -> bool:
    return _is_owned(status) and (os.name != "posix" or not status.st_mode & 0o022)


_BACK_END = hashlib.sha256(pkgutil.get_data(__name__, "target.py") or b"").hexdigest()
"""The entry point and LLVM's options are not in a module's text. So this digests their source."""

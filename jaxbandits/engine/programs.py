"""Compiled programs: shared between threads, and kept on disk between processes.

JAX's persistent cache spares the compiler, but it is looked up by the traced program, and tracing
takes a third of the time. So where that cache is on, the traced programs are kept beside it.
"""

import dataclasses
import functools
import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from jaxbandits.engine import devices, fingerprint, lapack
from jaxbandits.results.files import replacing

_CHECKSUM_BYTES = 32


@dataclasses.dataclass
class _Slot:
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    program: Any = None


_slots_lock = threading.Lock()


@functools.lru_cache(maxsize=40)  # each program takes up to a thousand of the 65,530 memory maps
def _slot(signature: Any) -> _Slot:
    return _Slot()


def compiled(
    function: functools.partial[Any], arguments: Any, device: Any, quick: bool
) -> tuple[Any, float]:
    """The program, which takes the leaves of `arguments`, and the seconds spent on it now.
    `function` must return plain dicts of arrays."""
    leaves, definition = jax.tree.flatten(arguments)
    types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    with _slots_lock:
        slot = _slot((definition, types, tuple(function.keywords.items()), device, quick))
    with slot.lock:
        if slot.program is not None:
            return slot.program, 0.0
        start = time.perf_counter()

        def of_leaves(*leaves: Any) -> Any:
            return function(*jax.tree.unflatten(definition, leaves))

        if device.platform == "cpu":
            of_leaves = lapack.in_small_batches(of_leaves)
        file = _file(function, arguments, device)
        traced = of_leaves if file is None else _kept(of_leaves, leaves, file)
        jitted = jax.jit(traced, compiler_options=devices.compiler_options(device, quick))
        slot.program = jitted.lower(*leaves).compile()
        return slot.program, time.perf_counter() - start


def _file(function: functools.partial[Any], arguments: Any, device: Any) -> Path | None:
    """None for a user's own class, whose code may change in modules that are not tracked."""
    folder = jax.config.values["jax_compilation_cache_dir"]
    outline = jax.tree.map(lambda leaf: f"{leaf.dtype}{leaf.shape}", arguments)
    if not folder or "://" in folder or not fingerprint.is_built_in(outline):
        return None
    context = fingerprint.product(), device.platform, jax.config.values
    return Path(folder, "traced", fingerprint.digest(function.keywords, outline, context))


def _kept(function: Callable[..., Any], leaves: list[Any], file: Path) -> Callable[..., Any]:
    """`function`, from its StableHLO in `file`. That is written anew if missing or damaged."""
    with suppress(OSError):
        stored = file.read_bytes()
        checksum, body = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(body).digest() == checksum:
            return jax.export.deserialize(bytearray(body)).call
    # Export vouches only for calls that will outlive this version of JAX, as the file need not.
    allowed = [jax.export.DisabledSafetyCheck.custom_call("LayoutConstraint")]
    try:
        exported = jax.export.export(jax.jit(function), disabled_checks=allowed)(*leaves)
    except ValueError:  # another such call, on some other device
        return function
    body = bytes(exported.serialize())
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write_bytes(hashlib.sha256(body).digest() + body)
    return jax.export.deserialize(bytearray(body)).call  # as the next process will have it

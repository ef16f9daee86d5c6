"""Finished chunks, each a NumPy archive named after all that determines it."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbandits.store.files import replacing

SETTING = "setting."
"""Before the name of a constant or setting that was in force."""
RECORD = "record."
"""Before the name of recorded detail."""


@dataclasses.dataclass(frozen=True)
class Part:
    arrays: dict[str, NDArray[Any]]
    """Each on (config, trial, ...)."""
    device: str
    compile_seconds: float
    run_seconds: float
    backend: str = "xla"


@dataclasses.dataclass(frozen=True)
class Parts:
    """A cache: a part that is missing, damaged or under another's name is computed again."""

    path: Path

    def write(self, key: str, part: Part) -> None:
        about = vars(part) | {"key": key, "arrays": list(part.arrays)}
        members: dict[str, Any] = {"about": np.array(json.dumps(about)), **part.arrays}
        self.path.mkdir(exist_ok=True)
        with replacing(self.path / f"{key}.npz") as draft:
            np.savez(draft, **members)

    def read(self, key: str) -> Part:
        file = self.path / f"{key}.npz"
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.testzip() is not None:
                    raise ValueError("its checksum is wrong")
            with np.load(file, allow_pickle=False) as archive:
                about = json.loads(archive["about"].item())
                if about.pop("key") != key:
                    raise ValueError("it holds another chunk")
                return Part(**about | {"arrays": {name: archive[name] for name in about["arrays"]}})
        except Exception as error:  # damage surfaces as almost any type, from zipfile or NumPy
            raise OSError(f"cannot read {file}: {error}") from error

    def has(self, key: str) -> bool:
        try:
            self.read(key)
        except OSError:
            return False
        return True

    def clear(self) -> None:
        for file in self.path.glob("[0-9a-f]" * 32 + ".npz"):
            file.unlink(missing_ok=True)

"""The tables of an experiment file whose keys are fixed."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field

from jaxbandits.errors import InputError, suggest
from jaxbandits.store.storable import check_text

MAX_TRIALS = 1_000_000
MAX_CHECKPOINTS = 1_000_000
MAX_POINTS = 100_000
"""The most points in the grid of the environment, or of one policy."""
MAX_CONFIGS = 1_000_000


class Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        strict=True, extra="forbid", allow_inf_nan=False, frozen=True
    )

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Self:
        """Raises `InputError` with every mistake."""
        try:
            return cls.model_validate(dict(table))
        except pydantic.ValidationError as error:
            raise InputError(*(cls._explain(dict(fault)) for fault in error.errors())) from None

    @classmethod
    def _explain(cls, error: dict[str, Any]) -> str:
        key = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            return f"{key} is not a key. {suggest(key, keys)}"
        if error["type"] == "missing":
            return f"{key} is required"
        return f"{key} = {error['input']!r} {error['msg'].replace('Input should', 'must')}"


class TopLevel(Table):
    horizon: Any = None
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    dtype: Literal["auto", "float32", "float64"] = "auto"
    backend: Literal["auto", "kernel", "xla"] = "auto"
    checkpoints: Any = 200
    record: list[str] = []
    folder: str = "."
    environment: Any = None
    policy: Any = None
    scaling: Any = None


def check_label(label: Any) -> str | None:
    if label is not None and not (isinstance(label, str) and label.strip()):
        raise InputError(f"label = {label!r} must be some text")
    check_text("label =", label)
    return label


class Range(Table):
    """`count` values from `from` to `to`, both included."""

    start: float = Field(alias="from")
    to: float
    count: Annotated[int, Field(ge=1, le=MAX_POINTS)]
    scale: Literal["linear", "log", "discount"] = "linear"

    def values(self) -> list[float]:
        ends = self.start, self.to
        if self.scale == "linear":
            values = np.linspace(*ends, self.count)
        elif self.scale == "log":
            if min(ends) <= 0:
                raise InputError("scale = 'log' needs both ends above 0")
            values = np.geomspace(*ends, self.count)
        else:
            if max(ends) >= 1:
                raise InputError(
                    "scale = 'discount' is even in log(1 - γ), so both ends must be below 1"
                )
            values = 1 - np.geomspace(1 - self.start, 1 - self.to, self.count)
        return [float(f"{value:.14g}") for value in values]  # so that 0.99 is 0.99


class Follow(Table):
    """`times` · `of`^`power`."""

    of: str
    power: Annotated[float, Field(ge=-10, le=10)] = 1.0
    times: float = 1.0

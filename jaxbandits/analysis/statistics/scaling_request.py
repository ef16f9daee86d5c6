"""What a scaling fit is asked for, and whether a sweep can give that."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from jaxbandits.errors import InputError, Mistakes, suggest

INVERSE_C_MU = "inverse_c_mu"
"""The axis 1/c_μ, which no column holds."""


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `Result.scaling`, which are also the keys of a `[scaling]` table."""

    tune: tuple[str, ...] = ()
    worst: tuple[str, ...] = ()
    along: tuple[str, ...] = ()

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Self:
        """Take a name or a list of names for each key."""
        keys, mistakes, fields = [field.name for field in dataclasses.fields(cls)], Mistakes(), {}
        for key, given in table.items():
            with mistakes.collect():
                if key not in keys:
                    raise InputError(f"{key} is not a key. {suggest(key, keys)}")
                fields[key] = _names(key, given)
        mistakes.raise_any()
        return cls(**fields)

    def __bool__(self) -> bool:
        return bool(self.tune or self.worst or self.along)

    def check(
        self,
        of_worlds: Sequence[str],
        of_policies: Sequence[str],
        measured: Collection[str],
        trials: int,
    ) -> None:
        """Raise `InputError` unless the experiment has all that this names.

        Args:
            of_worlds: the settings that any world sweeps, and "world" if there are several.
            of_policies: the settings that any policy sweeps.
            measured: the numbers that the results have for each config.
            trials: the number of trials.
        """
        mistakes, swept = Mistakes(), dict.fromkeys([*of_worlds, *of_policies])
        for key, owner, own, other in (
            ("tune", "policy", of_policies, "worst"),
            ("worst", "world", of_worlds, "tune"),
        ):
            for name in (name for name in getattr(self, key) if name not in own):
                hint = f"Did you mean {other}? " if name in swept else ""
                mistakes.add(f"{key}: no {owner} sweeps {name!r}. {hint}{suggest(name, own)}")
            if getattr(self, key) and trials < 2:
                mistakes.add(f"{key} needs at least 2 trials: half choose, and half measure")
        axes = [name for name in {**swept, **dict.fromkeys(measured)} if name != "world"]
        axes += [INVERSE_C_MU] if "c_mu" in measured else []
        for name in self.along:
            if name not in axes:
                mistakes.add(
                    f"along: {name!r} is neither swept nor measured. {suggest(name, axes)}"
                )
            elif name in (*self.tune, *self.worst):
                key = "tune" if name in self.tune else "worst"
                mistakes.add(f"along: {name!r} cannot be the axis, since {key} chooses it")
        mistakes.raise_any()
        if swept and swept.keys() <= {*self.tune, *self.worst}:
            raise InputError(
                f"{'worst' if self.worst else 'tune'} leaves no axis, since all that is swept is "
                f"chosen: {', '.join(swept)}. Sweep another setting too, such as horizon"
            )


def _names(key: str, given: Any) -> tuple[str, ...]:
    is_several = isinstance(given, Collection) and not isinstance(given, str | Mapping)
    names = list(given) if is_several else [] if given is None else [given]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{key} = {given!r} must be the name of a setting, or a list of names")
    return tuple(dict.fromkeys(names))

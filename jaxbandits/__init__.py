"""A simulator for non-stationary linear, generalized linear and self-concordant bandits.

`__init__.pyi` lists the public names. They load on first use, so that opening results or asking
for `--help` does not wait for JAX. Importing the package changes no JAX setting.
"""

import lazy_loader

from jaxbandits.garbage import collected_later

_listed, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Find a listed name, or else the class of a registered policy."""
    if name not in __all__ and name[:1].isupper():
        from jaxbandits.policies.registry import ALGORITHMS, WRAPPERS

        for cls in (ALGORITHMS | WRAPPERS).values():
            if cls.__name__ == name:
                return cls
    with collected_later():
        return _listed(name)

import os

import hypothesis
import jax
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")

jax.config.update("jax_numpy_rank_promotion", "raise")
# The tests are nearly all compile time. Child processes, and the kernel, compile as they ship.
jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    """Commands that the tests start keep their compilations here, not in the user's home."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="module")
def _forget_programs():
    """Compiled code takes memory maps, of which a process may have only so many."""
    yield
    jax.clear_caches()


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield

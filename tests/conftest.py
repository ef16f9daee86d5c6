import gc
import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import jax
import pytest
import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be limited)
from threadpoolctl import threadpool_limits

from jaxbandits.backends import dispatch, host, on_xla, probation
from jaxbandits.kernel.nvptx import Card
from jaxbandits.run import execute
from tests.kernel.emulator import Emulator

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")

jax.config.update("jax_numpy_rank_promotion", "raise")
# The tests are nearly all compile time. Child processes, and the kernel, compile as they ship.
jax.config.update("jax_disable_most_optimizations", True)
gc.set_threshold(100_000)  # tracing makes many objects, and little garbage
threadpool_limits(1, user_api="blas")  # each core has a worker, and an idle BLAS thread spins


def pytest_configure(config):
    """The tests, and the processes that they start, keep their compilations beside pytest's own
    cache and not in the user's. So they share them, within a run and from one run to the next."""
    own = config.cache.mkdir("jaxbandits") if hasattr(config, "cache") else tempfile.mkdtemp()
    os.environ["XDG_CACHE_HOME"] = str(own)
    for variable in ("JAXBANDITS_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"):
        os.environ.pop(variable, None)
    if "PYTEST_XDIST_WORKER" not in os.environ and (of_host := host.cache_folder()):
        shutil.rmtree(of_host)  # a card's verdict must be on the code as it now is


@pytest.fixture(autouse=True, scope="module")
def _forget_programs():
    """XLA's compiled code takes memory maps, of which a Linux process may have only 65,530."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 20_000:
        jax.clear_caches()
        on_xla.executable.cache_clear()


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def computed(monkeypatch):
    """The chunks that this process computes."""
    chunks, compute = [], execute.compute
    monkeypatch.setattr(execute, "compute", lambda one, *a: chunks.append(one) or compute(one, *a))
    return chunks


@pytest.fixture
def card(monkeypatch, tmp_path):
    """JAX's CPU poses as a new NVIDIA GPU that an `Emulator` runs, or the class given later."""

    def pose_as(kind):
        monkeypatch.setattr(Card, "of", lambda device: kind("sm_80"))
        probation._has_passed.cache_clear()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(dispatch, "_failures", {})
    monkeypatch.setattr(dispatch, "_too_large", set())
    pose_as(Emulator)
    yield pose_as
    probation._has_passed.cache_clear()

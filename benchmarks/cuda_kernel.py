"""The ceiling on a GPU: `kernel.cu`, which does lb-weight-ucb over γ."""

import shutil
import subprocess
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.work import Runner, Work
from jaxbandits.kernel.nvptx import BLOCK, Card

_CARD = Card("sm_80")


def prepare(work: Work) -> Runner:
    program = jax.jit(regrets(work)).lower(np.uint32(0)).compile()
    return lambda: np.asarray(program(np.uint32(0)), float)


def regrets(work: Work) -> Callable[[jax.Array], jax.Array]:
    """Return the function of a seed that draws the trials, and gives (setting, trial) regrets."""
    assert (work.policy, work.swept, work.runs % BLOCK) == ("lb-weight-ucb", "gamma", 0)
    code, thetas = ptx(work), work.thetas(work.values[0])[:, :2].astype(np.float32)

    def run(seed: jax.Array) -> jax.Array:
        arms_key, noise_key = jax.random.split(jax.random.key(seed))
        arms = jax.random.normal(arms_key, (work.trials, work.arms, work.dim), jnp.float32)
        arms /= jnp.linalg.norm(arms, axis=2, keepdims=True)
        noise = jax.random.normal(noise_key, (work.trials, work.horizon), jnp.float32)
        inputs = [jnp.array(work.gammas, jnp.float32), jnp.asarray(thetas), noise, arms]
        (raw,) = _CARD.launch(code, work.runs, inputs, [4 * work.runs])
        means = sum(arms[:, None, :, i] * thetas[None, :, None, i] for i in range(2))
        best = jnp.max(means, axis=2).sum(axis=1)
        return best[None] - raw.view(jnp.float32).reshape(work.trials, work.settings).T

    return run


def ptx(work: Work) -> str:
    sizes = {"DIM": work.dim, "ARMS": work.arms, "SETTINGS": work.settings, "BLOCK": BLOCK}
    flags = [f"-D{name}={size}" for name, size in (sizes | {"HORIZON": work.horizon}).items()]
    source = Path(__file__).with_name("kernel.cu")
    command = [str(nvcc()), "-O3", "--ptx", f"-arch={_CARD.architecture}", *flags, str(source)]
    return subprocess.check_output([*command, "-o", "/dev/stdout"], text=True)


def nvcc() -> str | None:
    """CUDA's compiler: the one that the `cuda13` extra installs, or else one on the path."""
    packages = find_spec("nvidia")
    folders = (packages and packages.submodule_search_locations) or ()
    found = (shutil.which("nvcc", path=Path(folder, "cu13/bin")) for folder in folders)
    return next(filter(None, found), shutil.which("nvcc"))

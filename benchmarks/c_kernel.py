"""The ceiling: lb-weight-ucb over γ in C, by `kernel.c` at d = 2 and by `tiled.c` above it."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.work import Floats, Runner, Work

_FLAGS = ["-O3", "-march=native", "-ffast-math", "-fopenmp-simd", "-shared", "-fPIC"]


def prepare(work: Work) -> Runner:
    assert (work.policy, work.swept) == ("lb-weight-ucb", "gamma")
    kernel, gammas = _compile(work), np.array(work.gammas)
    counts = (1 - gammas ** (2 * np.arange(work.horizon)[:, None])) / (1 - gammas**2)
    radii, thetas = work.bonus_scale(np)(counts), work.thetas(work.values[0])[:, :2]
    shared = [np.ascontiguousarray(one, np.float32) for one in (gammas, radii, thetas)]

    def run() -> Floats:
        rng, regrets = np.random.default_rng(0), np.zeros((work.trials, work.settings), np.float32)
        for regret in regrets:
            arms = np.ascontiguousarray(work.draw_arms(rng).T, np.float32)
            noise = rng.standard_normal(work.horizon, np.float32)
            kernel.trial(work.horizon, work.ridge, *shared, noise, arms, regret)
        return regrets.T.astype(float)

    return run


def _compile(work: Work) -> ctypes.CDLL:
    sizes = f"-DLANES={work.settings}", f"-DARMS={work.arms}", f"-DDIM={work.dim}"
    source = Path(__file__).with_name("kernel.c" if work.dim == 2 else "tiled.c")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")
        subprocess.run(["cc", *_FLAGS, *sizes, source, "-o", library], check=True)
        kernel = ctypes.CDLL(str(library))
    floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
    kernel.trial.argtypes = [ctypes.c_int, ctypes.c_float, *[floats] * 6]
    kernel.trial.restype = None
    return kernel

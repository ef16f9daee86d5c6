"""Whether the kernel is right on this card: a short comparison with XLA, made once."""

import functools
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import llvmlite
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from jaxbandits.backends import devices, fingerprint, host, on_card, on_xla
from jaxbandits.backends.batch import SETTING, Batch
from jaxbandits.backends.program import Program
from jaxbandits.environments.arms import Cube
from jaxbandits.environments.drifts import Rotation
from jaxbandits.environments.playing import trial_problem
from jaxbandits.environments.rewards import Bernoulli
from jaxbandits.environments.synthetic import Synthetic
from jaxbandits.kernel.nvptx import Card
from jaxbandits.kernel.runtime import Monitor
from jaxbandits.numerics.pytree import cast
from jaxbandits.policies.published import GLBWeightUCB
from jaxbandits.simulation.checkpoints import Checkpoints
from jaxbandits.simulation.rollout import play, trial_key

LEAST_AGREEMENT = 0.8
"""Rounding tips a near tie in a few runs, and those go their own way. An error of one part in a
thousand, such as TF32 makes, changes most of them."""

_lock = threading.Lock()


def has_passed() -> bool:
    with _lock:
        return _has_passed(jax.local_devices()[0])


def remember(has_passed: bool) -> None:
    """Replace the verdict on this card."""
    with suppress(OSError):
        _file(jax.local_devices()[0]).write_text("passed" if has_passed else "failed")
    _has_passed.cache_clear()


def agreement(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The share of runs whose curves, on the last axis, are the same but for rounding."""
    return float(np.isclose(actual, expected, rtol=1e-4, atol=1e-4).all(axis=-1).mean())


@functools.cache
def _has_passed(device: Any) -> bool:
    if Card.of(device) is None:
        return False
    try:
        file = _file(device)
        with FileLock(file.with_suffix(".lock")):
            fault = _remembered_fault(file, device)
    except OSError:  # without a cache, each process compares for itself
        fault = _fault(device)
    if fault:
        warnings.warn(
            f"the kernel failed on the {device.device_kind} ({fault}), so XLA runs without it. "
            "`jaxbandits selftest` tries it again",
            stacklevel=1,
        )
    return not fault


def _remembered_fault(file: Path, device: Any) -> str | None:
    """A comparison that never ended was interrupted or has crashed, and gets one more try."""
    verdict = file.read_text() if file.exists() else ""
    if verdict in ("passed", "failed"):
        return None if verdict == "passed" else "in an earlier comparison"
    file.write_text("failed" if verdict == "begun" else "begun")
    fault = _fault(device)
    is_card_full = fault is not None and devices.is_out_of_memory(fault)
    file.write_text("" if is_card_full else "failed" if fault else "passed")
    return fault


def _fault(device: Any) -> str | None:
    """The runs fill more than one block and end within a warp, and take more than one launch."""
    settings = Batch.stack(list(1 - np.geomspace(0.1, 1e-3, 37)), SETTING)
    batch = Batch.join(settings, Batch.of_trials(0, range(5))).cast("float32")
    program = Program.of(_regret, batch.first, x64=False)
    try:
        with devices.turn(device):
            expected, actual = (
                executable(program, batch, batch.shape, device)(batch, Monitor())[0]
                for executable in (on_xla.executable, on_card.executable)
            )
    except Exception as error:
        return repr(error)[:500]
    share = agreement(actual, expected)
    return None if share >= LEAST_AGREEMENT else f"only {share:.0%} of its runs agree with XLA's"


def _regret(gamma: jax.Array, trial: tuple[jax.Array, jax.Array]) -> jax.Array:
    environment = Synthetic(reward=Bernoulli(), arms=Cube(count=10), drift=Rotation())
    environment, policy = cast((environment, GLBWeightUCB(gamma=gamma)), np.float32)
    key = trial_key(*trial)
    problem = trial_problem(environment, key, 200)
    return play(environment, policy, problem, key, Checkpoints(), record=()).regret


def _file(device: Any) -> Path:
    """A verdict holds for one kind of card, and for these versions."""
    versions = fingerprint.product(), llvmlite.__version__, device.client.platform_version
    if (folder := host.cache_folder()) is None:
        raise OSError("there is no cache")
    (folder / "cards").mkdir(exist_ok=True)
    return folder / "cards" / fingerprint.digest(device.device_kind, versions)

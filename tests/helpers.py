import functools
import os
import subprocess
import sys
from pathlib import Path

import jaxbandits
from jaxbandits.engine.devices import Machine
from jaxbandits.policies.registry import ALGORITHMS

ROOT = Path(__file__).parent.parent
NAMES = list(ALGORITHMS)
CPU = Machine("cpu", 2**34)
COMMAND = [sys.executable, "-m", "jaxbandits"]

simulate = functools.partial(jaxbandits.simulate, progress=False)


def final(result):
    """(config, trial)."""
    return result.data["regret"].values[:, :, -1]


def environ(**variables):
    """For a child process that can import the tests' own policies."""
    return os.environ | {"PYTHONPATH": str(ROOT)} | variables


def command(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=environ(), **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environ(**variables)
    )
    assert done.returncode == 0, done.stderr
    return done.stdout

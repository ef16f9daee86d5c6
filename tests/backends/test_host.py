"""Behaving on a shared machine."""

import os
import warnings
from types import SimpleNamespace

import jax
import pytest

from jaxbandits.backends import devices, host
from tests.helpers import python, simulate
from tests.own import Always

GIB = 2**30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """One with 64 cores and 256 GiB, whose files are written by calling this."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(host, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(host.psutil, "virtual_memory", lambda: SimpleNamespace(total=256 * GIB))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    host.memory.cache_clear(), host._quotas.cache_clear()
    yield write
    host.memory.cache_clear(), host._quotas.cache_clear()


@pytest.mark.parametrize(
    ("groups", "files", "cores", "gibibytes"),
    [
        (None, {}, 64, 256),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 256),
        ("0::/", {"cpu.max": "250000 100000", "memory.max": 4 * GIB}, 3, 4),
        (
            "0::/slurm/job_7/step_0",
            {"slurm/job_7/memory.max": 8 * GIB, "slurm/job_7/step_0/memory.max": "max"},
            64,
            8,
        ),
        (
            "5:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n1:name=systemd:/docker/1f",
            {
                "cpu/cpu.cfs_quota_us": 50_000,
                "cpu/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": 2 * GIB,
            },
            1,
            2,
        ),
        (
            "5:memory:/\n3:cpu,cpuacct:/",
            {
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": 9223372036854771712,
            },
            64,
            256,
        ),
    ],
    ids=["no cgroups", "v2 unlimited", "v2 container", "v2 Slurm", "v1 container", "v1 unlimited"],
)
def test_the_limits_of_a_control_group(machine, groups, files, cores, gibibytes):
    machine({f"sys/fs/cgroup/{name}": text for name, text in files.items()})
    machine({"proc/self/cgroup": groups} if groups else {})
    assert (devices.default_workers(), devices.describe().memory) == (cores, gibibytes * GIB)


@pytest.mark.parametrize(
    ("variables", "cores", "gibibytes"),
    [
        ({"CPUS_PER_TASK": 4, "CPUS_ON_NODE": 16, "MEM_PER_CPU": 2048}, 4, 8),
        ({"CPUS_ON_NODE": 16, "MEM_PER_NODE": 3072}, 16, 3),
        ({"CPUS_ON_NODE": 128, "MEM_PER_NODE": 0}, 64, 256),
    ],
)
def test_the_limits_of_a_slurm_job(machine, monkeypatch, variables, cores, gibibytes):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (host.cores(), host.memory()) == (cores, gibibytes * GIB)


def test_a_card_without_a_plugin_gets_one_line(machine, monkeypatch):
    def messages(plugin=None, platforms=None):
        monkeypatch.setattr(devices, "find_spec", lambda name: name == plugin)
        monkeypatch.setattr(type(jax.config), "values", values | {"jax_platforms": platforms})
        with warnings.catch_warnings(record=True, action="always") as caught:
            simulate({}, Always, horizon=3, trials=1)
        return [str(one.message) for one in caught]

    values = jax.config.values
    assert messages() == []
    machine({"dev/nvidiactl": ""})
    (message,) = messages()
    assert 'pip install "jax[cuda13]"' in message
    assert "\n" not in message
    assert messages(plugin="jax_cuda12_plugin") == messages(platforms="cpu") == []


@pytest.mark.parametrize(
    ("variables", "preallocates"),
    [
        ({}, "False"),
        pytest.param({"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "True", marks=pytest.mark.slow),
        pytest.param({"XLA_CLIENT_MEM_FRACTION": "0.2"}, "None", marks=pytest.mark.slow),
    ],
)
def test_a_worker_takes_only_the_memory_that_it_needs(monkeypatch, variables, preallocates):
    """A worker imports this module to unpickle its first task. CUDA's plugin asks for the rest."""
    code = """
import jaxbandits.plan.chunk, jax._src.xla_bridge, jaxlib.xla_client
assert not jax._src.xla_bridge.backends_are_initialized()
print(jaxlib.xla_client.generate_pjrt_gpu_plugin_options().get("preallocate"))
"""
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    assert python(code, **variables).strip() == preallocates


@pytest.mark.slow
def test_an_agent_works_where_jax_has_no_cpu(tmp_path):
    """As under JAX_PLATFORMS=cuda, the only platform has another name."""
    code = f"""
import jax, jax.extend.backend, jaxlib.xla_client, numpy as np, pytest
jax.extend.backend.register_backend_factory("other", jaxlib.xla_client.make_cpu_client)
if jax.config.jax_platforms == "other":
    pytest.raises(RuntimeError, jax.local_devices, backend="cpu")
import jaxbandits as jb
agent = jb.Agent({{"name": "glb-weight-ucb", "gamma": 0.9}}, dim=3, link="logistic")
for arms in np.random.default_rng(0).uniform(-0.5, 0.5, (20, 4, 3)):
    print(index := agent.select(arms))
    agent.update(arms[index], float(arms[index, 0] > 0))
    agent.save({str(tmp_path / "agent")!r})
    agent = jb.Agent.load({str(tmp_path / "agent")!r})
"""
    assert python(code, JAX_PLATFORMS="other") == python(code, JAX_PLATFORMS="cpu")

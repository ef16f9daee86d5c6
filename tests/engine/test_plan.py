import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbandits as jb
from jaxbandits.engine import backends, budget, chunk, devices, on_xla, plan
from jaxbandits.engine.grids import find_grids
from jaxbandits.engine.job import Job
from jaxbandits.experiments import reading
from tests.helpers import NAMES, final, simulate
from tests.own import Greedy

CPU = devices.Layout(2**20, 2**27, 1024)


def experiment(environment, policy, **top):
    table = {"environment": environment, "policy": policy, "horizon": 6000} | top
    return reading.from_table(table, Path())


@pytest.fixture(scope="module")
def mixed():
    policies = [{"name": "lb-weight-ucb", "ridge": [1e-4, 1, 2, 3, 4]}, {"name": "oful"}]
    one = experiment({"drift": {"path_length": [0, 1, 9]}, "arms": {"count": [3, 4]}}, policies)
    return one, find_grids(one)


@given(st.integers(1, 200), st.sets(st.integers(1, 40), min_size=1, max_size=3))
def test_every_run_is_in_exactly_one_chunk(mixed, runs, stages):
    tasks = plan.cut(*mixed, dataclasses.replace(CPU, runs=runs), sorted(stages), "cpu")
    seen = np.zeros((mixed[0].configs, max(stages)), int)
    for task in tasks:
        assert np.prod(task.chunk.shape) <= runs
        seen[np.ix_(task.configs, task.chunk.trials)] += 1
    assert (seen == 1).all()
    assert len({task.key("kernel") for task in tasks}) == len(tasks)


@pytest.mark.parametrize("backend", ["kernel", pytest.param("xla", marks=pytest.mark.slow)])
def test_a_grid_with_ragged_chunks_is_one_compilation(monkeypatch, backend):
    world = {"noise": [0.5, 1, 2], "drift": {"path_length": [1, 3, 5]}}
    policy = {"name": Greedy, "epsilon": [0, 0.1, 0.2], "step": [0.1, 0.2, 0.3]}
    options = {"horizon": 31, "trials": 3, "dtype": "float64", "backend": backend}
    whole = simulate(world, policy, **options)

    used, executable = [], backends._COMPILERS[backend]

    def spy(program, batch, usual):
        found = executable(program, batch, usual)
        used.extend([id(found.args[0])] if isinstance(program.outputs, dict) else [])
        return found

    monkeypatch.setitem(backends._COMPILERS, backend, spy)
    for runs, chunks in ((5, 54), (18, 18), (54, 5)):  # ragged in settings, trials, environments
        monkeypatch.setattr(
            devices, "layout", lambda runs=runs: dataclasses.replace(CPU, runs=runs)
        )
        used.clear()
        np.testing.assert_allclose(final(simulate(world, policy, **options)), final(whole))
        assert (len(used), len(set(used))) == (chunks, 1)


def test_a_gpu_gets_chunks_as_wide_as_its_memory_allows(monkeypatch):
    def widest(gigabytes):
        card = SimpleNamespace(
            platform="gpu", memory_stats=lambda: {"bytes_limit": gigabytes * 1e9}
        )
        monkeypatch.setattr(jax, "local_devices", lambda: [card] * 4)
        assert devices.default_workers() == 4
        tasks = plan.cut(sweep, grids, devices.layout(), [100], "gpu")
        assert {task.chunk.backends[0] for task in tasks} == {"xla"}
        assert max(task.nbytes for task in tasks) < gigabytes * 1e9 / 2
        return max(np.prod(task.chunk.shape) for task in tasks)

    sweep = reading.from_file("gamma-path-length")
    grids = find_grids(sweep)
    assert 1024 < widest(0.5) < widest(60) == 64 * 32 * 100


@pytest.mark.parametrize(
    ("environment", "policy", "horizon", "dtypes"),
    [
        ({}, {"name": "lb-weight-ucb", "gamma": [0.999, 0.99999]}, 10**6, [32, 64]),
        ({}, {"name": "oful"}, [20_000, 20_001], [32, 64]),
        ({}, {"name": "oful", "ridge": [1, 0.1]}, 6000, [32, 64]),
        ({}, {"name": "lb-weight-ucb", "gamma": 0.99, "ridge": [1e4, 1e8]}, 3000, [32, 64]),
        ({"arms": 1e-4 * np.eye(2), "radius": 1e4}, {"name": "lb-weight-ucb"}, 3000, [64]),
        ({"reward": "bernoulli", "radius": 5}, {"name": "glb-weight-ucb"}, 6000, [32]),
        ({}, {"name": "restart-ucb"}, 10**6, [32]),
        ({"radius": 50}, {"name": "oful"}, 6000, [32]),
        ({"reward": "bernoulli", "radius": [5, 5.1]}, {"name": "glm-ucb"}, 6000, [32, 64]),
        ({"radius": 9}, {"name": "glm-ucb", "link": "logistic"}, 100, [64]),
        ({"reward": "bernoulli"}, {"name": "glm-ucb", "assume": {"radius": [2, 9]}}, 99, [32, 64]),
    ],
)
def test_auto_picks_the_float_type_config_by_config(environment, policy, horizon, dtypes):
    grids = find_grids(experiment(environment, policy, horizon=horizon))
    chosen = {config: grid.recipe.dtype for grid in grids for config in grid.configs.ravel()}
    assert [chosen[config] for config in sorted(chosen)] == [f"float{bits}" for bits in dtypes]


@pytest.mark.parametrize("policy", ["sw-ucb", "glb-weight-ucb"])
def test_a_rounds_arrays_do_not_grow_with_the_horizon(policy):
    setting = {"window": 300} if policy == "sw-ucb" else {"gamma": 0.99}
    for fresh in (False, True):
        world = {"arms": {"fresh": fresh}}
        long = experiment(world, {"name": policy} | setting, horizon=[10**4, 10**7])
        short, long = find_grids(long)
        assert short.working_bytes == long.working_bytes


@pytest.mark.slow
def test_a_ring_grows_for_trials_that_need_a_longer_one():
    world, options = (
        {"drift": "line"},
        {"horizon": 400, "trials": 12, "seed": 1, "dtype": "float64"},
    )
    data = simulate(world, "sw-ucb", **options).data
    longest = int(data.window[0].argmax("trial"))
    assert data.window[0, longest] > data.window[0, 0]
    alone = simulate(world, {"name": "sw-ucb", "window": int(data.window.max())}, **options).data
    np.testing.assert_allclose(data.regret[0, longest], alone.regret[0, longest])


@pytest.mark.parametrize(
    ("environment", "top", "message"),
    [
        (
            {"arms": {"fresh": True, "count": 10**5}},
            {"horizon": 10**8, "record": ["arm_features"]},
            "one run needs",
        ),
        (
            {"radius": range(1, 1000)},
            {"trials": 10**6, "horizon": 10**5, "record": ["action"]},
            "record would take",
        ),
        ({"radius": range(1, 1000)}, {"trials": 10**6}, "pass `out` so that they go to disk"),
    ],
)
def test_what_cannot_fit_is_refused_with_what_to_reduce(environment, top, message):
    with pytest.raises(jb.InputError, match=f"{message}.*reduce"):
        simulate(environment, "oful", **{"horizon": 6000} | top)


def test_a_disk_that_is_too_small_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(budget.shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(jb.InputError, match=r"1\.0 kB free"):
        simulate({}, "oful", horizon=100, out=tmp_path / "new")


def test_a_worker_with_another_version_refuses():
    with ThreadPoolExecutor(1) as threads:
        (task,) = Job(experiment({}, "oful"), threads, None).tasks()
    recipe = dataclasses.replace(task.chunk.recipe, product="jaxbandits 0.0")
    with pytest.raises(jb.InputError, match="same versions"):
        chunk.compute(dataclasses.replace(task.chunk, recipe=recipe))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "environment"),
    [
        *((name, {"reward": "bernoulli"}) for name in NAMES),
        ("scb-weight-ucb", {"reward": "poisson", "dim": 9, "arms": {"fresh": True}}),
    ],
    ids=str,
)
def test_every_policy_lowers_for_cuda(name, environment):
    one = experiment(environment, name, trials=2)
    (task,) = plan.cut(one, find_grids(one), CPU, [2], "gpu")
    _, program, batch = chunk.prepare(task.chunk)
    function = jax.jit(on_xla.mapped(program, batch.axes, batch.shape))
    exported = jax.export.export(function, platforms=["cuda"])(
        *on_xla.arguments(batch, batch.shape)
    )
    assert (2, 200) in [one.shape for one in exported.out_avals]
    assert "lapack" not in exported.mlir_module()

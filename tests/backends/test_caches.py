"""What is kept between processes: that it is used, that it is never stale, and that it is safe."""

import functools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.backends import on_kernel, on_xla, program, stored_traces
from jaxbandits.experiments import reading
from jaxbandits.kernel import cache, codegen, provenance
from jaxbandits.kernel.ir import Processor
from jaxbandits.plan import chunk, run_constants
from jaxbandits.plan.grids import find_grids
from jaxbandits.policies import rules, uniform
from jaxbandits.policies.registry import ALGORITHMS, WRAPPERS
from jaxbandits.simulation import rollout
from tests.helpers import ROOT, environ, simulate

NAME, OTHER, THIRD = (cache.name_of(text) for text in "abc")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBANDITS_CACHE_DIR", str(tmp_path / "cache"))
    return cache.folder("kernels")


@pytest.fixture
def traces(folder, monkeypatch):
    """The names of the functions that are traced. The cache on disk starts empty."""
    names, trace = [], program._trace

    def counted(function, *rest, **named):
        names.append(function.func.__name__)
        return trace(function, *rest, **named)

    monkeypatch.setattr(program, "_trace", counted)
    forget()
    return names


def forget():
    """Be as a new process is."""
    for function in (program._program, program._trace_of, on_kernel.kernel, on_xla.executable):
        function.cache_clear()


def actions(policy="uniform", **options):
    result = simulate({}, policy, horizon=4, trials=2, record="action", workers=1, **options)
    return result.data.action.values.ravel().tolist()


def test_where_it_is_and_how_it_is_turned_off(tmp_path, monkeypatch):
    assert Path.home() / ".cache" not in cache.home().parents  # no test touches the user's own
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache.home() == tmp_path / ".cache/jaxbandits"
    for variable, value, expected in [
        ("XDG_CACHE_HOME", "/x", Path("/x/jaxbandits")),
        ("JAX_COMPILATION_CACHE_DIR", "gs://bucket", Path("/x/jaxbandits")),
        ("JAX_COMPILATION_CACHE_DIR", "/j", Path("/j")),
        ("JAXBANDITS_CACHE_DIR", "~/own", tmp_path / "own"),
        ("JAXBANDITS_CACHE_DIR", "", None),
    ]:
        monkeypatch.setenv(variable, value)
        assert cache.home() == expected
    forget()
    assert len(actions()) == 8
    assert list(tmp_path.iterdir()) == []


def test_only_what_nobody_else_could_write_is_read(folder, monkeypatch):
    cache.write(folder, NAME, b"code")
    assert [path.stat().st_mode & 0o777 for path in (folder, folder / NAME)] == [0o700, 0o600]
    (folder / NAME).chmod(0o666)
    assert cache.read(folder, NAME) is None
    folder.chmod(0o777)
    assert cache.folder("kernels").stat().st_mode & 0o777 == 0o700
    cache.write(folder, NAME, b"code")
    assert cache.read(folder, NAME) == b"code"
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert (cache.folder("kernels"), cache.read(folder, NAME)) == (None, None)


@pytest.mark.parametrize(("limit", "value"), [("MOST_FILES", 2), ("MOST_BYTES", 2 * 36)])
def test_what_was_used_longest_ago_makes_room(folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    (folder / "notes.txt").write_text("not the cache's")
    for age, name in enumerate([NAME, OTHER]):
        cache.write(folder, name, b"code")
        os.utime(folder / name, (age, age))
    cache.read(folder, NAME)
    cache.write(folder, THIRD, b"code")
    assert {file.name for file in folder.iterdir()} == {NAME, THIRD, "notes.txt"}


def test_a_full_or_unwritable_disk_is_no_error(folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    cache.write(folder, NAME, b"old")
    monkeypatch.setattr(Path, "replace", full)
    monkeypatch.setattr(os, "utime", full)
    cache.write(folder, NAME, b"new")
    assert (cache.read(folder, NAME), list(folder.iterdir())) == (b"old", [folder / NAME])
    monkeypatch.setenv("JAXBANDITS_CACHE_DIR", str(folder / NAME / "within a file"))
    assert cache.folder("kernels") is None


def test_a_reader_never_meets_half_a_file(folder):
    versions = [bytes([number]) * 200_000 for number in range(4)]

    def write_and_read(content):
        cache.write(folder, NAME, content)
        return cache.read(folder, NAME)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, versions * 20)) <= set(versions)


def test_all_built_in_code_has_a_digest():
    classes = (*ALGORITHMS.values(), *WRAPPERS.values(), type(jb.make_environment()))
    assert provenance.digest(classes, chunk._outcomes, run_constants._constants, codegen.generate)
    assert provenance.digest(jb.OFUL) != provenance.digest(jb.SWUCB)


def test_each_kind_of_patch_changes_the_digest(monkeypatch):
    def digest():
        return provenance.digest(jb.OFUL, chunk._outcomes)

    select, original = rules.Bonus.select, digest()

    @functools.wraps(select)
    def disguised(*arguments):
        return select(*arguments)

    patches = [
        (rules.Bonus, "select", disguised, False),
        (rules.Bonus, "select", jax.jit(disguised), False),
        (jb.OFUL, "update", lambda *_: None, False),  # which it only inherits
        (jnp, "sqrt", lambda x: x, False),
        (jnp, "sqrt", jnp.cbrt, True),
        (jax.random, "fold_in", jax.random.split, True),
        (rules.Bonus, "select", uniform.Uniform.select, True),
        (
            select,
            "__code__",
            select.__code__.replace(co_consts=(*select.__code__.co_consts, 1)),
            True,
        ),
        (rollout.play, "__defaults__", (0,), True),
        (chunk, "OUTCOMES", {}, True),
    ]
    for *patch, is_ours in patches:
        with monkeypatch.context() as patching:
            patching.setattr(*patch)
            assert digest() != original
            assert (digest() is not None) == is_ours
        assert digest() == original
    monkeypatch.setitem(chunk.OUTCOMES, "more", None)
    assert digest() not in (original, None)


def test_built_in_code_is_traced_once_and_a_users_every_time(traces, folder, monkeypatch):
    expected, both = actions(), ["_constants", "_outcomes"]
    forget()
    assert (actions(), traces) == (expected, both)
    assert (actions(backend="xla"), traces[2:]) == (expected, ["_outcomes"])

    arm, select = [3], uniform.Uniform.select

    def fixed(*arguments):
        return jnp.int32(arm[0]), *select(*arguments)[1:]

    class Mine(uniform.Uniform):
        select = fixed

    for policy in (Mine, "uniform"):
        with monkeypatch.context() as patching:
            if policy == "uniform":
                patching.setattr(uniform.Uniform, "select", fixed)
            for arm[0] in (3, 5):
                assert actions(policy) == arm * 8

    traces.clear()
    forget()
    assert (actions(), traces) == (expected, [])
    for file in (folder.parent / "traces").iterdir():
        file.write_bytes(file.read_bytes().replace(b"add", b"sub"))
    forget()
    assert (actions(), traces) == (expected, both)


def test_a_setting_of_jaxs_that_changes_the_trace_is_not_missed(traces):
    def digest():
        table = {"environment": {}, "policy": "uniform", "horizon": 4}
        return find_grids(reading.from_table(table, Path()))[0].recipe.program.digest

    usual = digest()
    with jax.threefry_partitionable(False):
        other = digest()
    jax.config.update("jax_threefry_partitionable", False)
    try:
        forget()
        assert digest() == other != usual
    finally:
        jax.config.update("jax_threefry_partitionable", True)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["auto-ucb", "master-glm-ucb", "d-lin-ts"])
def test_a_stored_trace_compiles_to_the_same_text(policy, traces):
    table = {"environment": {"reward": "bernoulli", "delay": 2}, "policy": policy, "horizon": 50}
    recipe = find_grids(reading.from_table(table, Path()))[0].recipe
    for made in (recipe.program, recipe.finder.program):
        graph = made.trace.graph
        stored_traces.write(NAME, stored_traces.Stored(graph, made.outputs, made.digest))
        found = stored_traces.read(NAME)
        assert jax.tree.flatten(found.outputs) == jax.tree.flatten(made.outputs)
        assert found.graph.digest() == made.digest
        rest = [True] * len(graph.inputs), 8, Processor()
        assert codegen.generate(found.graph, *rest) == codegen.generate(graph, *rest)


WATCHED = """
import json, sys, threading, jax, jaxbandits as jb
work, DEAR = [], {"program.py:_trace", "codegen.py:generate", "target.py:compile"}
def watch(frame, *_):
    if (name := f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_code.co_name}") in DEAR:
        work.append(name.partition(":")[2])
jb.simulate
threading.settrace(watch), sys.settrace(watch)
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: "backend_compile" in event and work.append("xla")
)
result = jb.simulate({}, "oful", horizon=20, trials=2, record="bonus", progress=False)
print(json.dumps([sorted(work), float(result.data.bonus.values.flat[0])]))
"""


@pytest.mark.slow
def test_a_new_process_traces_and_compiles_nothing_until_the_source_is_edited(tmp_path, folder):
    def run():
        options = {"cwd": tmp_path, "env": environ(PYTHONPATH=""), "check": True}
        done = subprocess.run([sys.executable, "-c", WATCHED], stdout=subprocess.PIPE, **options)
        return json.loads(done.stdout)

    shutil.copytree(ROOT / "jaxbandits", tmp_path / "jaxbandits")
    work, bonus = run()
    assert work == sorted(["_trace", "generate", "compile"] * 2)
    assert run() == [[], bonus]

    file = tmp_path / "jaxbandits/policies/rules.py"
    source = file.read_text()
    file.write_text(source.replace("self.exploration *", "2 * self.exploration *"))
    work, doubled = run()
    np.testing.assert_allclose(doubled, 2 * bonus, rtol=1e-6)
    assert work.count("compile") == 1  # the constants' program has the same text as before

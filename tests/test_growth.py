"""The benchmark of growth goes by what a policy declares. No time is measured here."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import jaxbandits as jb
from benchmarks import growth
from jaxbandits.backends import on_kernel
from tests.kernel.counting import counting, iterations


@pytest.mark.slow
def test_only_growth_that_a_policy_does_not_declare_is_listed(monkeypatch, capsys):
    """Every round here costs as much as the whole horizon, which only an endless history needs."""
    monkeypatch.setattr(growth, "process", ThreadPoolExecutor)
    monkeypatch.setattr(growth, "seconds_per_round", lambda case, horizon: 1e-9 * horizon)
    assert growth.growth(["oful", "glm-ucb", "sw-glm-ucb"])
    everything, excessive = capsys.readouterr().out.split("7 of these")
    assert (everything.count("| fixed |"), everything.count("| fresh |")) == (6, 2)
    listed = {tuple(line.replace("|", "").split()[:2]) for line in excessive.splitlines()[4:-1]}
    fixed = {(f"`{name}`", "fixed") for name in ("oful", "glm-ucb", "sw-glm-ucb")}
    assert listed == fixed | {("`sw-glm-ucb`", "fresh")}


@pytest.mark.slow
def test_a_round_of_dal_does_not_grow_with_the_horizon():
    """The longer run wraps its ring. Its rewards are late, which must not copy the ring either."""
    world, work = {"delay": 1, "drift": {"kind": "piecewise", "changes": 1}}, []
    for horizon in (1000, 30_000):
        options = {"horizon": horizon, "trials": 4, "backend": "kernel", "workers": 1}
        on_kernel.kernel.cache_clear()
        with counting():
            work.append(
                iterations(jb.simulate, world, "dal-oful", progress=False, **options)[1] / horizon
            )
    on_kernel.kernel.cache_clear()
    assert work[1] < 1.2 * work[0]

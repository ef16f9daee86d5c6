"""The change detector against a search of every split, round by round."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy.special import rel_entr

from jaxbandits.estimators import detector as module
from jaxbandits.estimators.detector import DIVERGENCES, Detector
from jaxbandits.live import migration
from jaxbandits.live.keys import keyed
from tests import reference
from tests.kernel.harness import kernel_jit
from tests.policies.harness import problem_of

ROUNDS, ARMS, NOISE = 600, 3, 0.3
CONSTANTS = reference.Constants(
    2, T=ROUNDS, L=1, S=1, P=1, changes=1, R=NOISE, m=1, link="identity"
)


def sequences():
    """The arms and the rewards (sequences, rounds). Each kind meets one arm, and three."""
    rng, t = np.random.default_rng(0), np.arange(ROUNDS) / ROUNDS
    jumps = np.repeat(rng.uniform(0, 1, 12), ROUNDS // 12)

    def normal(size):
        return size * rng.normal(size=ROUNDS)

    def clicks(chance):
        return rng.random(ROUNDS) < chance

    kinds = [
        *(0.5 + normal(NOISE), jumps + normal(NOISE), 100 + jumps + normal(NOISE)),
        *(clicks(0.3), clicks(jumps), clicks(t), clicks(0.01 + 0.1 * (t > 0.7)), clicks(1 - t**8)),
        # Without noise every point is a corner of one hull, or all lie on a line.
        *(0.3 + 0.4 * t, 0.9 - 0.8 * t**2, 0.5 + 0.3 * np.sin(20 * t), 0 * t, 0 * t + 0.1),
        t * (t < 0.4),  # and here a long hull collapses
        0.3 + 0.25 * (t > 0.3),  # a change that is sure only once it has left a short ring
        np.arange(ROUNDS) % 2,
        # The Bernoulli divergence clips these means.
        *(normal(1), 1 + normal(0.5), 3 * jumps - 1 + normal(0.1), rng.poisson(2 * jumps)),
        *(rng.standard_cauchy(ROUNDS) / 50 + 0.5, np.where(t < 0.02, -3, 0.2 + 0.3 * clicks(t))),
    ]
    arms = [np.zeros(ROUNDS, int), rng.choice(ARMS, ROUNDS, p=[0.7, 0.29, 0.01])]
    return np.repeat(arms, len(kinds), axis=0).astype(np.int32), np.array(2 * kinds, float)


def margins(name, rows, arms, rewards, cleared, dtype):
    """By how much each round's strongest recent split exceeds the threshold, and the same for all
    splits. Every arm is forgotten after the rounds that are `cleared`."""
    eps, start, found = np.finfo(dtype).eps, 0, []

    def kl(p, q):
        if name == "gaussian":
            return (p - q) ** 2 / (2 * NOISE**2)
        p, q = np.clip(p, eps, 1 - eps, dtype=float), np.clip(q, eps, 1 - eps, dtype=float)
        return rel_entr(p, q) + rel_entr(1 - p, 1 - q)

    for t, arm in enumerate(arms):
        own = start + np.flatnonzero(arms[start : t + 1] == arm)
        sums, n = np.cumsum(rewards[own], dtype=dtype).astype(float), len(own)
        j, mean = np.arange(1, n), sums[-1] / n
        evidence = j * kl(sums[:-1] / j, mean) + (n - j) * kl(
            (sums[-1] - sums[:-1]) / (n - j), mean
        )
        excess = evidence - np.log(n**1.5 * np.sqrt(ROUNDS))
        found.append([excess[t - own[:-1] < rows].max(initial=-9), excess.max(initial=-9)])
        start = t + 1 if cleared[t] else start
    return np.array(found).T


def played(name, detector, arms, rewards, clears):
    problem = problem_of(CONSTANTS, fixed=True, count=ARMS)

    def step(detector, round):
        detector, alarm = detector.add(problem, DIVERGENCES[name], *round)
        return detector.cleared(problem, alarm & clears), alarm

    return lax.scan(step, detector, (arms, rewards))


def empty(rows):
    return Detector.empty(problem_of(CONSTANTS, fixed=True, count=ARMS), rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rows", "dtype"),
    [
        ("gaussian", ROUNDS, np.float32),
        ("gaussian", 70, np.float64),
        ("bernoulli", ROUNDS, np.float64),
        ("bernoulli", 70, np.float32),
    ],
)
def test_the_alarms_are_those_of_a_search_of_every_split(name, rows, dtype):
    """Each sequence is also played with no clearing, so that it crosses the threshold often."""
    arms, rewards = (np.concatenate([array, array]) for array in sequences())
    rewards, clears = rewards.astype(dtype), np.arange(len(arms)) < len(arms) / 2

    def alarms_of(*given):
        return lax.map(lambda one: played(name, empty(rows), *one)[1], given)

    with jax.enable_x64(dtype == np.float64):
        alarms = kernel_jit(alarms_of)(arms, rewards, clears)
    each = zip(arms, rewards, alarms & clears[:, None], strict=True)
    recent, whole = np.stack([margins(name, rows, *one, dtype) for one in each], axis=1)
    is_clear = np.abs(recent) > (1e-2 if dtype == np.float32 else 1e-9)
    assert is_clear.mean() > 0.999
    np.testing.assert_array_equal(alarms[is_clear], recent[is_clear] >= 0)
    assert alarms[clears].sum() > 50
    assert ((whole >= 0) & (recent < 0)).sum() > 500 or rows == ROUNDS


@pytest.mark.parametrize(("name", "rows"), [("gaussian", 20_000), ("bernoulli", 5_000)])
def test_a_round_tries_few_splits_even_once_the_ring_is_full(name, rows, monkeypatch):
    rewards = np.random.default_rng(0).uniform(0, 1, 20_000).astype(np.float32)
    with jax.enable_x64(False):
        play = kernel_jit(lambda *given: played(name, empty(rows), *given, True))
        detector, alarms = play(np.zeros(len(rewards), np.int32), rewards)
        assert not alarms.any()

        steps = []

        def counting(test, body, carry):
            def counted(carry):
                jax.debug.callback(lambda _: steps.append(1), carry)
                return body(carry)

            return while_loop(test, counted, carry)

        while_loop = lax.while_loop
        monkeypatch.setattr(module.lax, "while_loop", counting)
        more = jnp.zeros(50, jnp.int32), rewards[:50], True
        jax.block_until_ready(played(name, jax.tree.map(jnp.asarray, detector), *more))
        jax.effects_barrier()
    assert 2 < len(steps) / 50 < 5 * np.log(len(rewards))


@pytest.mark.parametrize("stacked", [(), (2,)])
def test_a_detector_that_was_saved_without_hulls_goes_on_the_same(stacked):
    """Its ring has wrapped, and one arm has no round left in the ring."""
    rng, rows, saved = np.random.default_rng(1), 40, 130
    arms = np.where(np.arange(400) % 170 < 60, 2, rng.integers(0, 2, 400)).astype(np.int32)
    rewards = (rng.normal(size=400) * NOISE + (np.arange(400) > 120)).astype(np.float32)
    played_by = arms[:saved, None] == np.arange(ARMS)
    counts, sums = played_by.cumsum(0), (played_by * rewards[:saved, None]).cumsum(0)
    ring = np.roll(np.arange(saved - rows, saved), saved)
    old = {"plays": counts[-1], "rewards": sums[-1].astype(np.float32), "written": np.int32(saved)}
    old |= {"latest_arms": arms[ring], "latest_plays": counts[ring, arms[ring]]}
    old |= {"latest_rewards": sums[ring, arms[ring]]}

    def stack(array):
        return np.broadcast_to(array, (*stacked, *array.shape))

    with jax.enable_x64(False):
        model = {"test": jax.tree.map(stack, empty(rows))}
        stored = {f"test/{name}": stack(array) for name, array in old.items()}
        arrays = migration.with_linked_detectors(model, stored)
        leaves = [arrays[key][(-1,) * len(stacked)] for key in keyed(model)]
        detector = jax.tree.unflatten(jax.tree.structure(model["test"]), leaves)
        alarms = _going_on(detector, arms[saved:], rewards[saved:])
    recent = margins("gaussian", rows, arms, rewards, np.zeros(400, bool), np.float32)[0]
    assert alarms[:20].any()
    assert not alarms.all()
    np.testing.assert_array_equal(alarms, recent[saved:] >= 0)


@kernel_jit
def _going_on(detector, arms, rewards):
    return played("gaussian", detector, arms, rewards, False)[1]

"""SCB-PW's optimistic θ against a dense polar grid at d = 2, and against SciPy at d = 10."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxbandits.estimators.confidence_set import ConfidenceSet
from jaxbandits.jaxprs import contains
from jaxbandits.numerics.solvers import Budget
from jaxbandits.simulation.fusible import fusible
from tests import reference
from tests.estimators.helpers import DEFAULTS, batched, unit_constants
from tests.kernel.harness import kernel_jit

HISTORIES = 24
ANGLES = 2 * np.pi * (np.arange(12) + 0.3) / 12
ARMS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) * np.linspace(0.5, 1, 12)[:, None]


def polar_grid(radius):
    angles = np.linspace(0, 2 * np.pi, 480, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return (np.linspace(0, radius, 101)[:, None, None] * circle).reshape(-1, 2)


@functools.cache
def case(radius, ridge):
    """Histories of short and long memory, the solutions of (14), and distances over the grid."""
    p, models = unit_constants(2, radius), []
    penalty = p.d * (np.log(p.T) if ridge == "theorem" else p.c)
    for seed in range(HISTORIES):
        rng = np.random.default_rng(seed)
        rounds, size = rng.choice([5, 30, 200, 1500]), radius * rng.uniform(0.3, 1.5)
        play = reference.draw(rng, p, rounds, size, fixed=True, skew=rng.choice([1, 5]))
        # One row for each arm gives the same sums as one for each round, and a cheaper grid.
        weights = 0.998 ** np.arange(rounds)[::-1]
        totals = np.bincount(play.actions, weights, 6)
        means = np.bincount(play.actions, weights * play.rewards, 6) / np.maximum(totals, 1e-300)
        models.append(reference.Likelihood(play.arms[0], means, totals, penalty, p.link))
    anchors = np.array([each.project(radius) for each in models])
    return p, models, anchors, np.array([each.distance(polar_grid(radius)) for each in models])


@kernel_jit
def _search(likelihoods, rhos, anchors, arms, budget):
    def one(likelihood, rho, anchor):
        return ConfidenceSet(likelihood, rho).most_optimistic(arms, anchor, budget)

    return jax.vmap(one)(likelihoods, rhos, anchors)


def search(p, models, anchors, rhos, x64=False):
    """θ (histories, arms, 2) at the default budget, and whether each search converged."""
    with jax.enable_x64(x64):
        budget = Budget(DEFAULTS.search_steps, jnp.asarray(DEFAULTS.tolerance, float))
        found = jax.device_get(_search(batched(p, models), rhos, anchors, ARMS, budget))
    return found.value.astype(float), found.residual <= DEFAULTS.tolerance


def least_distances(models, anchors):
    return np.array([each.distance(anchor) for each, anchor in zip(models, anchors, strict=True)])


def farthest(radius):
    return radius * ARMS / np.linalg.norm(ARMS, axis=1, keepdims=True)


@pytest.mark.parametrize(("x64", "rounding"), [(False, 1e-4), (True, 1e-12)])
@pytest.mark.parametrize("ridge", ["theorem", "small"])
@pytest.mark.parametrize("radius", [1, 5])
def test_the_search_stays_in_the_set_and_matches_the_grid(radius, ridge, x64, rounding):
    p, models, anchors, distances = case(radius, ridge)
    values = polar_grid(radius) @ ARMS.T
    shortfalls, converged, binding = [], [], []
    for room in [0.1, 0.3, 1, 2, 4, 10]:
        rhos = np.hypot(least_distances(models, anchors), room)
        thetas, settled = search(p, models, anchors, rhos, x64)
        assert np.linalg.norm(thetas, axis=-1).max() <= radius * (1 + rounding)
        for model, theta, rho, grid in zip(models, thetas, rhos, distances, strict=True):
            assert model.distance(theta).max() <= rho * (1 + rounding)
            best = values[grid <= rho].max(axis=0, initial=-np.inf)
            shortfalls.append(best - np.sum(theta * ARMS, axis=1))
            binding.append(np.isfinite(best) & (model.distance(farthest(radius)) > rho))
        converged.extend(settled)
    shortfalls, converged = np.array(shortfalls), np.array(converged)
    assert np.mean(binding) > 0.5
    assert converged.mean() > 0.995
    assert shortfalls[converged].max() < 3 * DEFAULTS.tolerance
    assert shortfalls.max() < 0.01 * radius


@pytest.mark.parametrize("radius", [1, 5])
def test_a_set_that_holds_the_ball_gives_its_edge(radius):
    p, models, anchors, distances = case(radius, "theorem")
    thetas, converged = search(p, models, anchors, 1.01 * distances.max(axis=1))
    assert converged.all()
    assert_allclose(thetas, np.broadcast_to(farthest(radius), thetas.shape), rtol=1e-6)


@pytest.mark.parametrize("share", [0, 0.9])
def test_an_empty_set_gives_the_projection(share):
    p, models, anchors, distances = case(1, "small")
    least = least_distances(models, anchors)
    empty = least > 0.1
    assert empty.sum() >= 5
    assert (distances[empty] > share * least[empty, None]).all()
    thetas, converged = search(p, models, anchors, share * least)
    assert converged[empty].all()
    assert np.abs(thetas - anchors[:, None])[empty].max() < 1e-7


@pytest.mark.slow
def test_the_search_matches_scipy_in_ten_dimensions():
    """The ellipsoid binds alone in some of these cases, and together with the ball in others."""
    rng, lengths = np.random.default_rng(0), []
    arms = rng.normal(size=(40, 10))
    arms /= np.linalg.norm(arms, axis=1, keepdims=True)
    for radius, penalty, rounds in [(1, 90, 1500), (1, 2, 1500), (1, 20, 20), (5, 1, 1500)]:
        p, plays = unit_constants(10, radius), rng.multinomial(rounds, rng.dirichlet([0.3] * 40))
        means = rng.binomial(plays, 1 / (1 + np.exp(-radius * arms @ arms[-1])))
        model = reference.Likelihood(arms, means / np.maximum(plays, 1), plays, penalty, p.link)
        anchor = model.project(radius)
        rho = np.hypot(model.distance(anchor), 4)
        budget = Budget(DEFAULTS.search_steps, jnp.float32(DEFAULTS.tolerance))
        given = (np.float32(x) for x in ([rho], [anchor], arms[:8]))
        found = _search(batched(p, [model]), *given, budget)
        thetas = found.value[0].astype(float)
        assert found.residual.max() <= DEFAULTS.tolerance
        assert model.distance(thetas).max() <= rho * (1 + 1e-5)
        expected = model.optimistic(arms[:8], radius, rho)
        assert_allclose(np.vecdot(thetas, arms[:8]), expected, atol=3 * DEFAULTS.tolerance)
        lengths.extend(np.linalg.norm(thetas, axis=1) / radius)
    assert max(lengths) <= 1 + 1e-6
    assert 0.2 < np.mean(np.array(lengths) > 0.999) < 0.8


@pytest.mark.slow
def test_xla_searches_for_all_arms_at_once_and_finds_the_same():
    p, models, anchors, _ = case(1, "small")
    rhos = np.hypot(least_distances(models, anchors), 1)
    budget = Budget(DEFAULTS.search_steps, jnp.float32(DEFAULTS.tolerance))

    @jax.vmap
    @fusible
    def values(likelihood, rho, anchor):
        thetas = ConfidenceSet(likelihood, rho).most_optimistic(jnp.asarray(ARMS), anchor, budget)
        return jnp.vecdot(thetas.value, ARMS)

    given = batched(p, models), rhos, anchors
    assert not contains(jax.make_jaxpr(values)(*given).eqns, ["scan"])
    expected = np.vecdot(search(p, models, anchors, rhos)[0], ARMS)
    assert_allclose(jax.jit(values)(*given), expected, atol=3 * DEFAULTS.tolerance)

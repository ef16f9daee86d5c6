"""Newton's method against SciPy, from a cold start."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits
from jaxbandits.estimators.history import Rows
from jaxbandits.estimators.likelihood import Fit, Likelihood
from jaxbandits.numerics.gram import DisjointArms, dense
from jaxbandits.numerics.solvers import Budget
from tests import reference
from tests.estimators.helpers import DEFAULTS, batched, unit_constants
from tests.kernel.harness import kernel_jit
from tests.policies.harness import (
    constants_for,
    problem_of,
    replay,
    settings_for,
)

CASES = {
    # d, S, link, skew of the arms, whether rewards are the sign of x'θ
    "easy": (2, 1, "logistic", 1, False),
    "steep": (2, 5, "logistic", 1, False),
    "separable": (2, 20, "logistic", 1, True),
    "ill-conditioned": (5, 5, "logistic", 100, False),
    "exp": (2, 4, "exp", 3, False),
}


@functools.cache
def case(name):
    """Histories with λ = d, the least ridge that any default gives, and SciPy's θ̂ for each."""
    d, radius, link, skew, separable = CASES[name]
    p, models = unit_constants(d, radius, link), []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        play = reference.draw(rng, p, 60, radius, fixed=seed % 2, skew=skew)
        if separable:
            signs = play.arms[np.arange(60), play.actions] @ rng.normal(size=d) > 0
            play = reference.Rounds(play.arms, play.actions, signs.astype(float))
        models.append(play.likelihood(0.98, d * p.c, link))
    return p, models, np.array([each.estimate() for each in models])


@kernel_jit
def newton(likelihoods, start, steps, tolerance):
    def solve(likelihood, theta):
        fit = Fit.empty(likelihood.problem).replace(theta=theta)
        found = likelihood.maximise(fit, Budget(steps, tolerance))
        return found.value.theta, found.residual

    return jax.vmap(solve)(likelihoods, start)


def errors(name, x64, tolerance, start=0.0, steps=DEFAULTS.newton_steps):
    """Each history's largest error in x'θ̂ over its arms, and the residual that was reported."""
    p, models, expected = case(name)
    with jax.enable_x64(x64):
        found = newton(batched(p, models), start * expected, steps, jnp.asarray(tolerance, float))
    thetas, residuals = jax.device_get(found)
    assert thetas.dtype == (np.float64 if x64 else np.float32)
    gaps = thetas - expected
    worst = np.array([np.abs(each.xs @ gap).max() for each, gap in zip(models, gaps, strict=True)])
    return worst, residuals


@pytest.mark.parametrize("name", ["easy", "steep", "ill-conditioned", "exp"])
@pytest.mark.parametrize(("x64", "tolerance", "bound"), [(True, 1e-12, 1e-11), (False, 1e-4, 1e-4)])
def test_newton_finds_scipys_root(name, x64, tolerance, bound):
    worst, residuals = errors(name, x64, tolerance)
    assert residuals.max() <= tolerance
    assert worst.max() < bound


def test_newton_crosses_the_plateau_of_separable_data():
    """With λc = 4e-9, θ̂ has a norm of up to 1500, and a damped step covers about 5 of that.
    Rounding in g(θ) - b, over λc, leaves either root uncertain by some 1e-8."""
    worst, residuals = errors("separable", True, 1e-12, steps=1000)
    assert residuals.max() <= 1e-12
    assert worst.max() < 1e-7

    worst, residuals = errors("separable", True, 1e-4)
    assert (worst > 1).any()
    assert (residuals[worst > 1e-4] > 1e-4).all()


def test_separable_data_in_float32_still_gives_the_means():
    """μ rounds to 1 far from θ̂, so θ̂ itself is ill determined. What policies use of it is not."""
    p = unit_constants(2, 20)
    policy, mean = jaxbandits.make_policy("glm-ucb"), reference.LINKS[p.link].mean
    play = reference.draw(np.random.default_rng(0), p, 60, p.S, fixed=True)
    model, converged = reference.make("glm-ucb", p), 0
    seen_by_round = replay(policy, problem_of(p, fixed=True), play)
    for seen, (arms, action, reward) in zip(seen_by_round, play, strict=True):
        info = seen["info"]
        error = np.abs(mean(arms @ info.estimate) - mean(arms @ model.estimate())).max()
        assert error < (2e-3 if info.unconverged else policy.tolerance)
        converged += not info.unconverged
        model.update(arms[action], reward)
    assert converged >= 20


def test_newton_recovers_from_the_opposite_side():
    """As after a jump of θ. Undamped steps diverge from here."""
    worst, residuals = errors("steep", False, 1e-4, start=-1.0)
    assert residuals.max() <= 1e-4
    assert worst.max() < 1e-4


@pytest.mark.parametrize("steps", [1, 3, 6])
def test_the_residual_owns_up_to_a_spent_budget(steps):
    worst, residuals = errors("steep", False, 1e-4, steps=steps)
    assert (worst > 1e-4).any()
    assert (residuals[worst > 1e-4] > 1e-4).all()


def test_the_local_distance_and_its_gradient():
    p, models, _ = case("ill-conditioned")
    theta = np.random.default_rng(0).normal(size=p.d)
    with jax.enable_x64(True):
        distances = jax.jit(jax.vmap(lambda each: each.local_distance(jnp.asarray(theta))))
        values, gradients = jax.device_get(distances(batched(p, models)))
    nudges = 1e-5 * np.eye(p.d)
    for model, value, gradient in zip(models, values, gradients, strict=True):
        assert value == pytest.approx(model.distance(theta) ** 2 / 2, rel=1e-10)
        change = model.distance(theta + nudges) ** 2 - model.distance(theta - nudges) ** 2
        assert_allclose(gradient, change / 4e-5, rtol=0, atol=1e-6)


@pytest.mark.parametrize("budget", ["newton_steps", "projection_steps", "search_steps"])
def test_a_policy_reports_a_spent_budget(budget):
    name = "scb-pw-weight-ucb"
    p = constants_for(name, 2)
    play = reference.draw(np.random.default_rng(0), p, 40, size=4.0, fixed=True)
    ample = jaxbandits.make_policy(name, **settings_for(name) | {"ridge": 0.5, "exploration": 0.03})

    def infos(policy):
        return [seen["info"] for seen in replay(policy, problem_of(p, fixed=True), play)]

    assert not any(info.unconverged for info in infos(ample))
    starved = infos(ample.replace(**{budget: 1}))
    assert sum(info.unconverged for info in starved) >= 10
    assert all(info.unconverged == (info.residual > ample.tolerance) for info in starved)


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_product_with_the_hessian_needs_no_matrix(blocks):
    rng, d = np.random.default_rng(0), 5 * blocks
    features = jnp.asarray(rng.normal(size=(3, 5)), float)
    arms = features if blocks == 1 else DisjointArms(features)
    theta, vector, weights = rng.normal(size=d) / 3, rng.normal(size=d), rng.uniform(1, 9, 3)
    problem = problem_of(unit_constants(d, 1)).replace(blocks=blocks)
    likelihood = Likelihood(problem, 0.7, Rows(arms, jnp.asarray(weights), jnp.ones(3)))
    found = jax.jit(lambda theta, vector: likelihood.linearised(theta)[1](vector))(theta, vector)
    rows = np.asarray(dense(arms), float)
    slopes = weights * reference.LINKS["logistic"].slope(rows @ theta)
    assert_allclose(found, (0.7 * np.eye(d) + rows.T * slopes @ rows) @ vector, atol=1e-4)

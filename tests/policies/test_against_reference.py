"""Each policy, round by round, against the transcription that is fed the same play."""

import dataclasses
import functools
import itertools
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits
from jaxbandits.estimators.history import DROPPED_WEIGHT
from jaxbandits.numerics.links import Exponential, Identity, Logistic
from jaxbandits.simulation.rollout import with_history
from tests import reference
from tests.kernel.harness import kernel_jit
from tests.reference.policies import BVDGLMUCB, GLBWeightUCB

LINEAR = ["lb-weight-ucb", "oful", "d-lin-ucb", "sw-ucb", "restart-ucb", "master-oful"]
LINKS = {"identity": Identity(), "logistic": Logistic(), "exp": Exponential()}
ROUNDS = 40
EXACT = 1e-11
"""For closed forms."""
SOLVED = 1e-6
"""For optimisations, which SLSQP solves to about the square root of machine precision."""


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def constants_for(name, d, **changes):
    """No two constants are equal and none is 1, so that a misplaced one shows."""
    link = "identity" if name in LINEAR else "logistic"
    p = reference.Constants(d, T=500, L=1.5, S=0.8, P=2.5, changes=3, R=0.6, m=1.2, link=link)
    return dataclasses.replace(p, **changes)


def problem_of(p, fixed=False, count=6):
    return jaxbandits.Problem(
        dim=p.d,
        horizon=p.T,
        arm_count=count,
        fixed_arms=fixed,
        link=LINKS[p.link],
        arm_norm=jnp.asarray(p.L, float),
        radius=jnp.asarray(p.S, float),
        path_length=jnp.asarray(p.P, float),
        changes=jnp.asarray(p.changes, float),
        noise=jnp.asarray(p.R, float),
        reward_bound=jnp.asarray(p.m, float),
        c_mu=jnp.asarray(p.c, float),
        k_mu=jnp.asarray(p.k, float),
    )


def settings_for(name):
    """Every setting of the algorithm away from its default, and a ridge that lets θ̂ stray."""
    settings = {"ridge": 0.7, "delta": 0.03, "exploration": 0.6}
    if "restart" in name:
        return settings | {"period": 17}
    if "master" in name:
        return settings | {"first_scale": 5, "ridge": 0.15}
    if name == "sw-ucb":
        return settings | {"window": 7}
    if name == "scb-pw-weight-ucb":
        return settings | {"gamma": 0.95, "ridge": 3.0, "exploration": 0.06}
    if name in ("oful", "glm-ucb", "log-ucb1"):
        return settings
    return settings | {"gamma": 0.93}


def tight(name, **settings):
    if name not in LINEAR:
        settings |= {"tolerance": 1e-9, "projection_steps": 5000}
    return jaxbandits.make_policy(name, **settings)


@kernel_jit
def _replay(policy, problem, arms, actions, rewards):
    count = problem.arm_count
    masks = jnp.vstack([jnp.eye(count, dtype=bool), jnp.ones(count, bool)])

    def step(state, round_):
        arms, action, reward, key = round_
        indices, states, infos = jax.lax.map(
            lambda one: policy.select(state, arms, one, key), masks
        )
        # Row `action` is the round in which only that arm was available.
        state, info = jax.tree.map(lambda leaf: leaf[action], (states, infos))
        seen = {"indices": indices, "scores": infos.score, "info": info}
        seen["scheduled"] = getattr(state, "scheduled", None)
        return policy.update(state, action, arms[action], reward), seen

    keys = jax.random.split(jax.random.key(1), len(rewards))
    start = policy.init(problem, jax.random.key(0))
    return jax.lax.scan(step, start, (arms, actions, rewards, keys))[1]


def replay(policy, problem, rounds):
    """What the package's policy saw in each round: a score for each arm, then the top one."""
    actions = rounds.actions.astype(np.int32)
    seen = jax.device_get(_replay(policy, problem, rounds.arms, actions, rounds.rewards))
    return [jax.tree.map(lambda leaf, t=t: leaf[t], seen) for t in range(len(actions))]


def check_estimate(model, found, tally, solved):
    """Compare θ̃ with the transcription's, and return the one from which the scores follow."""
    expected = model.estimate()
    if not isinstance(model, GLBWeightUCB):
        assert_allclose(found, expected, rtol=0, atol=EXACT)
        return expected
    free, radius = model.likelihood().estimate(), model.p.S
    rescaled = reference.onto_ball(free, radius)
    active = np.linalg.norm(free) > radius
    tally["projected"] += active
    if active and isinstance(model, BVDGLMUCB):
        assert np.linalg.norm(found) <= radius * (1 + EXACT)
        least = model.bias(expected)
        assert model.bias(found) == pytest.approx(least, abs=solved)
        tally["rescaling fails"] += model.bias(rescaled) > least + 10 * solved
        if least < SOLVED:  # many θ attain 0
            return found
        tally["unique"] += 1
    else:
        tally["rescaling fails"] += np.abs(rescaled - expected).max() > 10 * solved
    assert_allclose(found, expected, rtol=0, atol=solved)
    return expected


def compare(policy, problem, model, rounds, solved=SOLVED):
    """Assert that the two agree in every round, and count what the rounds exercised."""
    tally = Counter()
    for seen, (arms, action, reward) in zip(replay(policy, problem, rounds), rounds, strict=True):
        if isinstance(model, reference.Master):
            model.schedule([j for j in model.due() if seen["scheduled"][j]])
        acting, info = model.acting, seen["info"]
        assert not info.unconverged
        theta = check_estimate(acting, info.estimate, tally, solved)
        scores = acting.scores(arms, theta)
        tolerance = solved if isinstance(acting, GLBWeightUCB) else EXACT
        assert_allclose(seen["scores"], [*scores, scores.max()], rtol=0, atol=tolerance)
        assert list(seen["indices"][:-1]) == list(range(len(arms)))
        assert scores[seen["indices"][-1]] >= scores.max() - tolerance

        edge = reference.LINKS[acting.p.link].mean(acting.p.S * np.linalg.norm(arms, axis=1))
        greedy = reference.LINKS[acting.p.link].mean(arms @ theta)
        tally["set binds"] += np.any((greedy + 1e-3 < scores) & (scores < edge - 1e-3))
        if isinstance(model, reference.Master):
            model.observe(scores[action])
        model.update(arms[action], reward)
    return tally


def run(name, p, fixed, settings, size=4.0, rounds=ROUNDS):
    play = reference.draw(np.random.default_rng([p.d, fixed]), p, rounds, size, fixed)
    model = reference.make(name, p, **settings)
    return compare(tight(name, **settings), problem_of(p, fixed), model, play)


def assert_projection_mattered(tally, d):
    assert tally["projected"] >= ROUNDS / 4
    if d > 1:
        assert tally["rescaling fails"] >= ROUNDS / 8


QUICK = {
    ("glb-weight-ucb", 1, True),
    ("glb-weight-ucb", 5, False),
    ("glm-ucb", 2, True),
    ("bvd-glm-ucb", 2, False),
    ("glb-restart-ucb", 2, False),
    ("master-glm-ucb", 2, True),
    ("scb-weight-ucb", 5, True),
    ("log-ucb1", 1, False),
    ("scb-restart-ucb", 2, True),
    ("master-log-ucb1", 2, False),
    ("scb-pw-weight-ucb", 2, True),
    *((name, d, fixed) for name in LINEAR for d, fixed in [(1, True), (5, False)]),
}
GRID = [
    pytest.param(
        *case,
        id=f"{case[0]}-d{case[1]}-{'fixed' if case[2] else 'fresh'}",
        marks=() if case in QUICK else pytest.mark.slow,
    )
    for case in itertools.product(reference.POLICIES, [1, 2, 5], [True, False])
]


@pytest.mark.parametrize(("name", "d", "fixed"), GRID)
def test_every_round_matches(name, d, fixed):
    p = constants_for(name, d)
    if name == "bvd-glm-ucb":  # with a wide allowance for noise, any θ̃ would be a minimiser
        p = dataclasses.replace(p, R=0.02, S=0.5)
    settings = settings_for(name)
    if name == "scb-pw-weight-ucb" and d == 5:  # ρ grows with d, and the set would hold the ball
        settings["exploration"] = 0.033
    tally = run(name, p, fixed, settings)
    if name not in LINEAR:
        assert_projection_mattered(tally, d)
    if name == "bvd-glm-ucb":
        assert tally["unique"] >= ROUNDS / 4
    if name == "scb-pw-weight-ucb":
        assert tally["set binds"] >= ROUNDS / 4


@pytest.mark.parametrize("name", [name for name in reference.POLICIES if "weight" in name])
def test_every_round_matches_at_the_theorems_tuning(name):
    """The theorems' ridges are large, so only a small ball makes θ̂ leave it."""
    tally = run(name, constants_for(name, 2, S=0.06), True, {})
    if name not in LINEAR:
        assert tally["projected"] >= ROUNDS / 4


@pytest.mark.parametrize("name", reference.POLICIES)
def test_defaults_are_the_theorems(name):
    links = ["identity"] if name in LINEAR else ["logistic", "exp", "identity"]
    drifts = [(0, 0), (2 * np.pi, 2), (9000, 5999)]  # the ends clip γ
    for link, (path, changes), d, radius in itertools.product(links, drifts, [1, 5], [1, 5]):
        p = constants_for(name, d, T=6000, S=radius, P=path, changes=changes, link=link)
        derived = jaxbandits.make_policy(name).resolve_defaults(problem_of(p)).settings
        model = reference.make(name, p)
        base = model.fresh() if hasattr(model, "fresh") else model
        expected = {"ridge": base.ridge, "delta": base.delta, "exploration": 1}
        if name != "sw-ucb":
            expected["gamma"] = base.gamma
        for key in ("window", "period", "first_scale", "threshold"):
            if hasattr(model, key):
                expected[key] = getattr(model, key)
        found = {key: float(value) for key, value in derived.items() if key != "theorem_gamma"}
        assert found == pytest.approx(expected, rel=1e-10), p


@pytest.mark.parametrize("name", ["lb-weight-ucb", "d-lin-ucb", "scb-weight-ucb"])
def test_library_linear_algebra_matches(name):
    tally = run(name, constants_for(name, 8), False, settings_for(name))
    if name not in LINEAR:
        assert_projection_mattered(tally, 8)


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("glb-weight-ucb", "exp"),
        ("glb-weight-ucb", "identity"),
        ("scb-weight-ucb", "exp"),
        ("scb-weight-ucb", "identity"),
        *(
            pytest.param(name, link, marks=pytest.mark.slow)
            for name in ["glm-ucb", "log-ucb1", "bvd-glm-ucb", "scb-pw-weight-ucb"]
            for link in ["exp", "identity"]
        ),
    ],
)
def test_other_links_match(name, link):
    """The policy is given the link, on a problem that has another, and so derives k and c."""
    p, settings = constants_for(name, 2, link=link, R=0.1, S=0.5), settings_for(name)
    play = reference.draw(np.random.default_rng(2), p, ROUNDS, size=1.5)
    problem = problem_of(dataclasses.replace(p, link="logistic"))
    model = reference.make(name, p, **settings)
    assert_projection_mattered(compare(tight(name, link=link, **settings), problem, model, play), 2)


def test_bvd_matches_where_noise_explains_the_excess():
    name = "bvd-glm-ucb"
    tally = run(name, constants_for(name, 2), False, settings_for(name))
    assert tally["projected"] - tally["unique"] >= ROUNDS / 2


def test_scb_pw_matches_without_discount():
    """At γ = 1 the ρ of Appendix D.1 is undefined, and β̃ takes its place."""
    name = "scb-pw-weight-ucb"
    settings = settings_for(name) | {"gamma": 1.0, "exploration": 0.033}
    tally = run(name, constants_for(name, 2), True, settings, size=1.5)
    assert tally["set binds"] >= ROUNDS / 4


def test_a_projection_that_starts_at_its_answer_converges():
    """At d = 1 the first step moves by 0 or by one rounding. The next must not be 0/0."""
    name = "scb-restart-ucb"
    p = constants_for(name, 1)
    policy, problem = tight(name, **settings_for(name)), problem_of(p, fixed=True)
    for seed in range(12):
        play = reference.draw(np.random.default_rng(seed), p, ROUNDS, size=4.0, fixed=True)
        assert not any(seen["info"].unconverged for seen in replay(policy, problem, play))


@pytest.mark.parametrize(
    ("name", "changed"),
    [("sw-ucb", {}), ("glb-weight-ucb", {"gamma": 0.6}), ("scb-restart-ucb", {"period": 16})],
)
def test_a_short_ring_matches_the_whole_history(name, changed):
    p, settings = constants_for(name, 2), settings_for(name) | changed
    policy = tight(name, **settings)
    problem = with_history(problem_of(p), policy.resolve_defaults(problem_of(p)).history)
    assert problem.history < 30
    play = reference.draw(np.random.default_rng(3), p, 70, size=4.0)
    # A discounted ring drops rounds. They move b by at most their weight times L, and θ̂ by that
    # over λc. The other rings drop nothing that counts.
    dropped = DROPPED_WEIGHT * p.L / (settings["ridge"] * p.c) if "gamma" in settings else 0
    tally = compare(policy, problem, reference.make(name, p, **settings), play, SOLVED + dropped)
    if name not in LINEAR:
        assert_projection_mattered(tally, 2)


@pytest.mark.parametrize(("wrapper", "own"), [("restart", "period"), ("master", "first_scale")])
def test_wrappers_take_any_base(wrapper, own):
    p, settings = constants_for("d-lin-ucb", 2), settings_for("d-lin-ucb")
    base = jaxbandits.make_policy("d-lin-ucb", **settings)
    fresh = functools.partial(reference.make, "d-lin-ucb", p, **settings)
    if wrapper == "restart":
        model = reference.Restart(fresh, period=3)
    else:
        model = reference.Master(fresh, p, (-p.L * p.S, p.L * p.S), first_scale=3)
    play = reference.draw(np.random.default_rng(4), p, ROUNDS, size=1.0)
    compare(jaxbandits.make_policy(wrapper, base=base, **{own: 3}), problem_of(p), model, play)

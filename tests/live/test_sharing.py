"""Threads, reloads, servers and forks lose no reward, and learn none twice."""

import copy
import json
import os
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits.live import storage
from tests.helpers import python
from tests.live.helpers import ARMS, WEIGHTED, ridge_fit

STILL = {"name": "lb-weight-ucb", "gamma": 1, "ridge": 1.5}
"""Its estimate does not depend on the order of the rewards."""


def assert_learnt(agent, xs):
    """Each x paid the sum of its features."""
    xs = np.array(xs)
    assert agent.rounds == len(xs)
    np.testing.assert_allclose(agent.estimate, ridge_fit(xs, xs.sum(1), 1, 1.5), atol=1e-10)


def teach(agent, decision):
    agent.learn(decision, sum(decision.features))


def test_threads_decide_learn_update_and_save_side_by_side(tmp_path):
    agent, file = jb.Agent(STILL, dim=2, epsilon=0.5), tmp_path / "agent"

    def serve(seed):
        xs, numbers = [], []
        for t, arms in enumerate(np.random.default_rng(seed).uniform(-0.5, 0.5, (300, 3, 2))):
            one, x = agent.decide(arms), arms[agent.select(arms)]
            assert one.features == arms[one.index].tolist()
            teach(agent, one)
            agent.update(x, x.sum())
            xs += [one.features, x]
            numbers.append(one.number)
            if t % 100 == 99:
                agent.save(file)
        return xs, numbers

    with ThreadPoolExecutor(4) as pool:
        xs, numbers = zip(*pool.map(serve, range(4)), strict=True)
    assert len(np.unique(numbers)) == 1200
    for one in (agent, jb.Agent.load(file)):
        assert_learnt(one, np.concatenate(xs))


def test_one_of_the_threads_that_bring_a_reward_is_heard():
    agent = jb.Agent(STILL, dim=2, epsilon=0.5)
    made = [agent.decide(ARMS) for _ in range(300)]

    def is_heard(one):
        try:
            teach(agent, one)
        except jb.InputError:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: sum(map(is_heard, made)), range(4))) == 300
    assert_learnt(agent, [one.features for one in made])


def test_a_slow_save_does_not_replace_a_later_one(tmp_path, monkeypatch):
    agent, write = jb.Agent(STILL, dim=2), storage.write
    agent.update(ARMS[0], 1)
    later = threading.Thread(target=lambda: (agent.update(ARMS[0], 1), agent.save(tmp_path / "a")))

    def overtaken(*arguments):
        monkeypatch.setattr(storage, "write", write)
        later.start()
        later.join(0.1)
        write(*arguments)

    monkeypatch.setattr(storage, "write", overtaken)
    agent.save(tmp_path / "a")
    later.join()
    assert jb.Agent.load(tmp_path / "a").rounds == 2


def test_servers_and_their_reloads_teach_one_agent_each_reward_once(tmp_path):
    learner, file = jb.Agent(STILL, dim=2, epsilon=0.5), tmp_path / "agent"
    learner.save(file)
    made = []
    twins = [copy.copy(learner), pickle.loads(pickle.dumps(learner))]
    for server in [jb.Agent.load(file), jb.Agent.load(file), *twins, learner]:
        random.seed(0)  # a user's seed must not make two decisions one
        made.append([server.decide(ARMS) for _ in range(50)])
    assert all(some == made[0] for some in made)
    made = [one for some in made for one in some]
    for one in made:
        teach(learner, one)
    learner.save(file)
    reloaded = jb.Agent.load(file)
    for one in made:
        for form in (one, json.loads(json.dumps(one)), one._replace(nonce=float(one.nonce))):
            with pytest.raises(jb.InputError, match="learnt already"):
                reloaded.learn(form, 0)
    assert_learnt(reloaded, [one.features for one in made])


def test_a_decision_without_its_nonce_is_learnt_once_also_from_a_frame():
    agent = jb.Agent(STILL, dim=2)
    made = [agent.decide(ARMS)._replace(nonce=None), agent.decide(ARMS)]
    for _, row in pd.DataFrame(made).iterrows():
        agent.learn(row, 1)
    for form in (made[0][:-1], made[1]):
        with pytest.raises(jb.InputError, match="learnt already"):
            agent.learn(form, 1)


def test_a_learner_passes_on_fresh_random_numbers_with_its_file(tmp_path):
    """A server that makes one decision for each load would otherwise never explore."""
    learner, file, choices = jb.Agent(WEIGHTED, dim=2, epsilon=1), tmp_path / "agent", []
    for _ in range(12):
        learner.save(file)
        teach(learner, one := jb.Agent.load(file).decide(ARMS))
        choices.append(one.index)
    alone = jb.Agent(WEIGHTED, dim=2, epsilon=1)
    assert choices == [alone.decide(ARMS).index for _ in range(12)]


def test_a_learner_that_has_not_seen_the_fixed_arms_loses_no_reward(tmp_path):
    base = {"name": "lb-weight-ucb", "gamma": 0.9, "ridge_schedule": "cyclic"}
    server = jb.Agent({"name": "dal", "base": base}, dim=2, fixed_arms=3, epsilon=0.5)
    learner = copy.copy(server)
    for _ in range(10):
        teach(server, one := server.decide(ARMS))
        teach(learner, one)
    assert learner.rounds == 10
    first, again = learner.decide(ARMS), learner.decide(ARMS)  # the second has fresh widths
    np.testing.assert_allclose(first.scores, again.scores, rtol=1e-9)
    covers = []
    for agent in (server, learner):
        agent.save(tmp_path / "agent")
        with np.load(tmp_path / "agent") as stored:
            covers.append(stored["state/spanning_arms"][: stored["state/rank"]].tolist())
    assert covers[0] == covers[1]


FORKED = """
import json, os, signal, threading, warnings
import jax.numpy as jnp, numpy as np
import jaxbandits as jb
from tests.own import Always

class Spectral(Always):
    def select(self, state, arms, available, key):
        return jnp.linalg.eigh(arms.T @ arms + 0j)[0].argmax(), state, jb.Info()

def in_a_child(work):
    read, write = os.pipe()
    if not (child := os.fork()):
        signal.alarm(120)  # a hang must fail the test
        try:
            found = work()
        except jb.InputError as error:
            found = str(error)
        os.write(write, json.dumps(found).encode())
        os._exit(0)
    os.close(write)
    assert os.waitpid(child, 0)[1] == 0
    return json.loads(os.read(read, 2**16))

def learn_until_stopped():
    while not stop.is_set():
        agent.update([1.0, 0.0], 1.0)

warnings.simplefilter("ignore")
arms, stop = np.eye(2), threading.Event()
agent, wide, spectral = jb.Agent("oful", dim=2), jb.Agent("oful", dim=70), jb.Agent(Spectral, dim=2)
agent.save({file!r})
agent.update(arms[0], 1.0)
(busy := threading.Thread(target=learn_until_stopped, daemon=True)).start()
made = [in_a_child(lambda: agent.decide(arms)) for _ in range(2)]
stop.set(), busy.join()
made += [in_a_child(lambda: jb.Agent.load({file!r}).decide(arms)) for _ in range(2)]
before = agent.rounds
for one in made:
    agent.learn(one, 1.0)
assert agent.rounds == before + 4
assert in_a_child(lambda: wide.select(np.eye(70)[:2] * [[0.1], [1]])) == 1
assert "before the fork" in in_a_child(lambda: spectral.select(arms))
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
def test_forked_workers_serve_or_say_why_they_cannot(tmp_path):
    python(FORKED.format(file=str(tmp_path / "agent")))

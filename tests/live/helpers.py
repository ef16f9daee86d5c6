"""A small problem that the tests of agents share."""

import numpy as np

WEIGHTED = {"name": "lb-weight-ucb", "gamma": 0.9, "ridge": 1.5}
ARMS = np.array([[1, 0], [0, 1], [0.6, -0.8]])


def play(agent, rounds, seed=0):
    choices = []
    for reward in np.random.default_rng(seed).normal(size=rounds):
        choices.append(agent.select(ARMS))
        agent.update(ARMS[choices[-1]], reward)
    return choices


def ridge_fit(xs, rewards, weights, ridge):
    return np.linalg.solve(xs.T * weights @ xs + ridge * np.eye(2), xs.T * weights @ rewards)

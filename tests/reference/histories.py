"""Seeded random rounds, to feed to the package and to the transcription alike."""

from dataclasses import dataclass

import numpy as np

from tests.reference.model import LINKS, Likelihood


@dataclass(frozen=True)
class Rounds:
    arms: np.ndarray
    """(rounds, count, d)."""
    actions: np.ndarray
    rewards: np.ndarray

    def __iter__(self):
        return zip(self.arms, self.actions, self.rewards, strict=True)

    def likelihood(self, gamma, penalty, link):
        t = np.arange(len(self.rewards))
        xs = self.arms[t, self.actions]
        return Likelihood(xs, self.rewards, gamma ** t[::-1].astype(float), penalty, link)


def draw(rng, constants, rounds, size, fixed=False, count=6, skew=3.0):
    """Random play against a slowly moving θ of norm `size`, which may exceed S.

    The arms have norms in [L/2, L], and spread `skew` times wider along one axis than another.
    """
    d = constants.d
    rotation, _ = np.linalg.qr(rng.normal(size=(d, d)))
    arms = rng.normal(size=(1 if fixed else rounds, count, d)) * np.geomspace(1, 1 / skew, d)
    arms = arms @ rotation / np.linalg.norm(arms, axis=-1, keepdims=True)
    arms *= constants.L * rng.uniform(0.5, 1, (*arms.shape[:2], 1))
    arms = np.broadcast_to(arms, (rounds, count, d))
    thetas = rng.normal(size=d) + np.linspace(0, 0.5, rounds)[:, None] * rng.normal(size=d)
    thetas *= size / np.linalg.norm(thetas, axis=-1, keepdims=True)
    actions = rng.integers(count, size=rounds)
    means = LINKS[constants.link].mean(np.sum(arms[np.arange(rounds), actions] * thetas, axis=1))
    if constants.link == "logistic":
        rewards = rng.random(rounds) < means
    elif constants.link == "exp":
        rewards = rng.poisson(means)
    else:
        rewards = rng.normal(means, constants.R)
    return Rounds(arms, actions, rewards.astype(float))

"""Restarting, and MASTER (Wei and Luo 2021). `fresh` makes a new base policy."""

from dataclasses import dataclass

import numpy as np


class Restart:
    def __init__(self, fresh, period):
        self.fresh, self.period, self.t, self.acting = fresh, period, 0, fresh()

    def update(self, x, reward):
        self.acting.update(x, reward)
        self.t += 1
        if self.t % self.period == 0:
            self.acting = self.fresh()


@dataclass
class Instance:
    order: int
    start: int
    policy: object

    @property
    def end(self):
        return self.start + 2**self.order


class Master:
    """A round is `schedule`, then `observe` with the top score of `acting`, then `update`.

    The random draws are the caller's. `bounds` is the range of the mean rewards.
    """

    def __init__(self, fresh, constants, bounds, first_scale=13, threshold=1.0, delta=None):
        self.fresh, self.constants, self.bounds = fresh, constants, bounds
        self.first_scale, self.threshold = first_scale, threshold
        self.delta = delta or 1 / (2 * constants.T)
        self.begin(first_scale)

    def begin(self, n):
        self.n, self.instances, self.rewards, self.optimism = n, [], [], []

    @property
    def t(self):
        """Rounds played in this block."""
        return len(self.rewards)

    def due(self):
        """The orders of which an instance may start in this round."""
        return [j for j in range(self.n + 1) if self.t % 2**j == 0]

    def probability(self, j):
        return 2 ** ((j - self.n) / 2)

    def schedule(self, orders):
        assert set(orders) <= set(self.due())
        self.instances += [Instance(j, self.t, self.fresh()) for j in orders]

    def covering(self):
        return [each for each in self.instances if each.start <= self.t < each.end]

    @property
    def acting(self):
        return min(self.covering(), key=lambda each: each.order).policy

    def rho_hat(self, t):
        d, horizon = self.constants.d, self.constants.T
        e = np.log(horizon / self.delta)
        return 6 * (np.log2(horizon) + 1) * e * (4 * d * e / np.sqrt(t)) * self.threshold

    def observe(self, top_score):
        self.optimism.append(np.clip(top_score, *self.bounds))

    def update(self, x, reward):
        """Learn, and say whether each of the two tests fired."""
        self.acting.update(x, reward)
        self.rewards.append(reward)
        first = any(
            np.mean(self.rewards[each.start :])
            >= min(self.optimism) + 9 * self.rho_hat(2**each.order)
            for each in self.instances
            if each.end == self.t
        )
        second = np.mean(np.subtract(self.optimism, self.rewards)) >= 3 * self.rho_hat(self.t)
        if first or second:
            self.begin(self.first_scale)
        elif self.t == 2**self.n:
            self.begin(self.n + 1)
        return bool(first), bool(second)

"""The policies beyond the paper's, typed in from their formulas with plain NumPy."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, rel_entr

from tests.reference.model import LINKS
from tests.reference.policies import GLMUCB, SCBWeightUCB, period_of, widths


class SWGLMUCB(GLMUCB):
    def __init__(self, p, window=None, **settings):
        super().__init__(p, **settings)
        self.window = window or period_of(p)

    def weights(self):
        return (self.ages() < self.window).astype(float)

    def conf(self):
        p, growth = self.p, self.weights().sum() / (self.ridge * self.p.d)
        return p.R * math.sqrt(2 * math.log(1 / self.delta) + p.d * math.log(1 + p.L**2 * growth))


class SCDGLUCB(SCBWeightUCB):
    """Russac et al. (2021). Their λ is the penalty of the likelihood, which is our λc."""

    def default_gamma(self):
        p = self.p
        return 1 - (math.sqrt(p.c) * p.changes / (p.d * p.T)) ** (2 / 3)

    def default_delta(self):
        return 1 / self.p.T

    def estimate(self):
        return self.likelihood().estimate()

    def count_and_size(self, p, lam):
        stale = (2 * p.S * p.k + p.m) / (p.T * lam * (1 - self.gamma))
        return (1 - p.T**-2) / (1 - self.gamma**2), p.S + stale

    def beta(self):
        p, lam = self.p.in_unit_arms(), self.unit_penalty()
        root, (n, size) = math.sqrt(lam), self.count_and_size(p, lam)
        rho = root / (2 * p.m) + 2 * p.m / root * (math.log(p.T / self.delta) + p.d * math.log(2))
        rho += p.d * p.m / root * math.log(1 + p.k * n / (p.d * lam))
        return p.k * root * (1 + size + rho / root * math.sqrt(1 + size) + rho**2 / lam) ** 1.5

    def radius(self):
        return self.beta() / math.sqrt(self.p.c)


class SCSWGLUCB(SCDGLUCB):
    def __init__(self, p, window=None, **settings):
        super().__init__(p, **settings)
        self.window = window or math.ceil((p.d * p.T / (math.sqrt(p.c) * p.changes)) ** (2 / 3))

    def weights(self):
        return (self.ages() < self.window).astype(float)

    def count_and_size(self, p, lam):
        return min(len(self.rewards), self.window), p.S


class DOMDGLB:
    """It is written for L = 1, so it holds Lθ and works on x/L."""

    def __init__(self, p, gamma=None, ridge=None):
        self.unit, self.p, self.gamma = p.L, p.in_unit_arms(), gamma or SCBWeightUCB(p).gamma
        self.ridge = ridge / p.L**2 if ridge else p.d
        self.theta, self.m, self.t, self.projected = np.zeros(p.d), self.ridge * np.eye(p.d), 1, 0

    def estimate(self):
        return self.theta / self.unit

    def scores(self, arms):
        p, eta, arms = self.p, 1 + self.p.S, arms / self.unit
        n = sum(self.gamma**age for age in range(self.t - 1))
        square = 4 * self.ridge * p.S**2 + 10 * eta * math.log(math.pi**2 * self.t**2 * 2 * p.T / 3)
        square += 2 * eta * (3 * eta + 1 / 2) * p.d * math.log(1 + n / (4 * self.ridge * p.d))
        return arms @ self.theta + math.sqrt(square) * widths(arms, np.linalg.inv(self.m))

    def update(self, x, reward):
        x = x / self.unit
        eta, mean = 1 + self.p.S, expit(x @ self.theta)
        a = self.gamma * self.m + (1 - self.gamma) * self.ridge * np.eye(self.p.d)
        b = a + eta * mean * (1 - mean) * np.outer(x, x)
        theta = target = self.theta - eta * (mean - reward) * np.linalg.solve(b, x)
        if np.linalg.norm(target) > self.p.S:
            self.projected += 1
            theta = minimize(
                lambda z: (z - target) @ b @ (z - target),
                self.theta,
                jac=lambda z: 2 * b @ (z - target),
                constraints={
                    "type": "ineq",
                    "fun": lambda z: self.p.S**2 - z @ z,
                    "jac": lambda z: -2 * z,
                },
                method="SLSQP",
                tol=1e-15,
            ).x
        mean = expit(x @ theta)
        self.theta, self.m, self.t = theta, a + mean * (1 - mean) * np.outer(x, x), self.t + 1


class Exp3:
    """BOB's outer learner."""

    def __init__(self, d, horizon, noise, largest_mean):
        self.h = math.floor(d * math.sqrt(horizon))
        depth = math.ceil(math.log(self.h))
        self.memories = [math.floor(round(self.h ** (j / depth), 9)) for j in range(depth + 1)]
        self.k, self.s = depth + 1, np.zeros(depth + 1)
        self.epsilon = min(
            1, math.sqrt(self.k * math.log(self.k) / ((math.e - 1) * math.ceil(horizon / self.h)))
        )
        self.q = 2 * self.h * largest_mean + 4 * noise * math.sqrt(
            self.h * math.log(horizon / math.sqrt(self.h))
        )

    def chances(self):
        return (1 - self.epsilon) * np.exp(self.s) / np.exp(self.s).sum() + self.epsilon / self.k

    def learn(self, j, earned):
        self.s[j] += self.epsilon * (1 / 2 + earned / self.q) / (self.k * self.chances()[j])


def changed(rewards, horizon, noise=None):
    """DAL's test on one arm's rewards: Gaussian, or Bernoulli if there is no `noise`."""

    def kl(p, q):
        return (
            rel_entr(p, q) + rel_entr(1 - p, 1 - q)
            if noise is None
            else (p - q) ** 2 / (2 * noise**2)
        )

    n, mean = len(rewards), np.mean(rewards)
    return any(
        j * kl(np.mean(rewards[:j]), mean) + (n - j) * kl(np.mean(rewards[j:]), mean)
        >= math.log(n**1.5 * math.sqrt(horizon))
        for j in range(1, n)
    )


class SquareCB:
    """Foster and Rakhlin (2020), with each optimiser's steps written out."""

    def __init__(self, p, learning_rate, exploration, optimizer):
        self.p, self.rate, self.exploration = p, learning_rate, exploration
        self.optimizer = optimizer
        self.theta, self.gradients = np.zeros(p.d), []

    def probabilities(self, arms, available):
        """The published rule for each arm that could be taken for the best, averaged."""
        f = LINKS[self.p.link].mean(arms @ self.theta)
        eta = 10 * np.sqrt(len(self.gradients) + 1) / (2 * self.p.R * self.exploration)
        rules = []
        for best in np.flatnonzero(available & (f == f[available].max())):
            rule = np.zeros(len(arms))
            for arm in set(np.flatnonzero(available)) - {best}:
                rule[arm] = 1 / (available.sum() + eta * (f[best] - f[arm]))
            rule[best] = 1 - rule.sum()
            rules.append(rule)
        return np.mean(rules, axis=0)

    def update(self, x, reward):
        error = LINKS[self.p.link].mean(x @ self.theta) - reward
        self.gradients.append(step := error * x / (self.p.k * self.p.L**2))
        past, ages = np.array(self.gradients), np.arange(len(self.gradients))[::-1]
        if self.optimizer == "adagrad":
            step = step / np.sqrt(0.1 + (past**2).sum(axis=0) + 1e-7)
        elif self.optimizer == "adam":
            square = np.average(past**2, axis=0, weights=0.999**ages)
            step = np.average(past, axis=0, weights=0.9**ages) / (np.sqrt(square) + 1e-8)
        self.theta = self.theta - self.rate * step

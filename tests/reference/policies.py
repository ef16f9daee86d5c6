"""The sixteen policies. A setting left as None takes the value that the theorems give it."""

from functools import partial

import numpy as np

from tests.reference.model import LINKS, Likelihood, gram
from tests.reference.wrappers import Master, Restart


def widths(arms, matrix):
    """|x|_M for each arm."""
    return np.sqrt(np.einsum("ai,ij,aj->a", arms, matrix, arms))


def period_of(p):
    return int(np.ceil(p.d**0.25 * np.sqrt(p.T / (1 + p.P))))


def discount(p, rate, least=None):
    return max(1 - max(1 / p.T, rate), least or 1 / p.T)


class Weighted:
    """The history, and the statistics that every policy takes from it."""

    def __init__(self, p, gamma=None, ridge=None, delta=None, exploration=1.0):
        self.p, self.exploration = p, exploration
        self.gamma = gamma or self.default_gamma()
        self.ridge = ridge or self.default_ridge()
        self.delta = delta or self.default_delta()
        self.xs, self.rewards = np.zeros((0, p.d)), np.zeros(0)

    def default_ridge(self):
        return self.p.d

    def default_delta(self):
        return 1 / (2 * self.p.T)

    @property
    def acting(self):
        return self

    def update(self, x, reward):
        self.xs, self.rewards = np.vstack([self.xs, x]), np.append(self.rewards, reward)

    def ages(self):
        return np.arange(len(self.rewards))[::-1]

    def weights(self):
        return self.gamma ** self.ages().astype(float)

    def v(self):
        return gram(self.xs, self.weights(), self.ridge)

    def v_tilde(self):
        return gram(self.xs, self.weights() ** 2, self.ridge)

    def conf(self):
        p, n = self.p, np.sum(self.weights() ** 2)
        volume = p.d * np.log(1 + p.L**2 * n / (self.ridge * p.d))
        return p.R * np.sqrt(2 * np.log(1 / self.delta) + volume)


class LBWeightUCB(Weighted):
    """Equation (6)."""

    def default_gamma(self):
        return discount(self.p, np.sqrt(self.p.P / (self.p.d * self.p.T)))

    def estimate(self):
        return np.linalg.solve(self.v(), (self.weights() * self.rewards) @ self.xs)

    def radius(self):
        return np.sqrt(self.ridge) * self.p.S + self.conf()

    def shape(self):
        return np.linalg.inv(self.v())

    def scores(self, arms, theta):
        return arms @ theta + self.exploration * self.radius() * widths(arms, self.shape())


class DLinUCB(LBWeightUCB):
    def shape(self):
        inverse = np.linalg.inv(self.v())
        return inverse @ self.v_tilde() @ inverse


class SWUCB(LBWeightUCB):
    def __init__(self, p, window=None, **settings):
        super().__init__(p, gamma=1.0, **settings)
        self.window = window or period_of(p)

    def weights(self):
        return (self.ages() < self.window).astype(float)

    def conf(self):
        p = self.p
        return p.R * np.sqrt(p.d * np.log((1 + self.window * p.L**2 / self.ridge) / self.delta))


class GLBWeightUCB(Weighted):
    """Equations (8) to (11)."""

    def default_gamma(self):
        p = self.p
        return discount(p, np.sqrt(max(p.k, 1) * p.c * p.P / (p.d * p.T)))

    def default_ridge(self):
        return self.p.d / self.p.c**2

    def likelihood(self):
        penalty = self.ridge * self.p.c
        return Likelihood(self.xs, self.rewards, self.weights(), penalty, self.p.link)

    def estimate(self):
        return self.likelihood().project(self.p.S, self.v())

    def beta(self):
        return np.sqrt(self.ridge) * self.p.c * self.p.S + self.conf()

    def radius(self):
        return 2 * self.p.k / self.p.c * self.beta()

    def scores(self, arms, theta):
        bonus = self.radius() * widths(arms, np.linalg.inv(self.v()))
        return LINKS[self.p.link].mean(arms @ theta) + self.exploration * bonus


class GLMUCB(GLBWeightUCB):
    def default_gamma(self):
        return 1.0

    def default_ridge(self):
        return self.p.d


class BVDGLMUCB(GLMUCB):
    """Algorithm 3."""

    def default_gamma(self):
        return discount(self.p, (self.p.P / (np.sqrt(self.p.d) * self.p.T)) ** 0.4)

    def estimate(self):
        return self.likelihood().project_jointly(self.p.S, self.v(), self.v_tilde(), self.beta())

    def bias(self, theta):
        return self.likelihood().bias(theta, self.v(), self.v_tilde(), self.beta())


class SCBWeightUCB(GLBWeightUCB):
    """Equations (14) to (16). Where the arms are x/L, the ridge is λ/L²."""

    def default_gamma(self):
        p = self.p.in_unit_arms()
        return discount(p, np.sqrt(max(p.k, 1) * p.P / (p.d * p.T)))

    def default_ridge(self):
        return self.p.L**2 * self.p.d * np.log(max(self.p.T, 2)) / self.p.c

    def estimate(self):
        return self.likelihood().project(self.p.S)

    def unit_penalty(self):
        return self.ridge / self.p.L**2 * self.p.c

    def beta(self, n=None):
        p, q = self.p.in_unit_arms(), np.sqrt(self.unit_penalty())
        n = np.sum(self.weights() ** 2) if n is None else n
        return (
            q / (2 * p.m)
            + 2 * p.m / q * (np.log(1 / self.delta) + p.d * np.log(2))
            + p.d * p.m / q * np.log(1 + p.k * n / (self.unit_penalty() * p.d))
            + q * p.S
        )

    def radius(self):
        p = self.p.in_unit_arms()
        return 2 * np.sqrt(1 + 2 * p.S) * p.k / np.sqrt(p.c) * self.beta()


class SCBPWWeightUCB(SCBWeightUCB):
    """Algorithm 5, with the ρ of Appendix D.1."""

    def default_gamma(self):
        return discount(self.p, (self.p.changes / (self.p.d * self.p.T)) ** (2 / 3), least=0.5)

    def default_delta(self):
        return 1 / self.p.T

    def radius(self):
        p, gamma, q = self.p.in_unit_arms(), self.gamma, np.sqrt(self.unit_penalty())
        if gamma == 1:
            return self.beta()
        durable = np.log(max(p.T, 2)) / np.log(1 / gamma)
        tail = gamma**durable / (1 - gamma)
        recent = self.beta((1 - gamma ** (2 * durable)) / (1 - gamma))
        return 2 * p.S * p.k / q * tail + p.m / q * tail + recent

    def scores(self, arms, theta):
        best = self.likelihood().optimistic(arms, self.p.S, self.exploration * self.radius())
        return LINKS[self.p.link].mean(best)


def restarted(base):
    def build(p, period=None, **settings):
        return Restart(partial(base, p, **settings), period or period_of(p))

    return build


def mastered(base):
    def build(p, first_scale=13, threshold=1.0, **settings):
        bounds = LINKS[p.link].mean(np.array([-1.0, 1.0]) * p.L * p.S)
        fresh = partial(base, p, **settings)
        return Master(fresh, p, bounds, first_scale, threshold, fresh().delta)

    return build


OFUL = partial(LBWeightUCB, gamma=1.0)
LogUCB1 = partial(SCBWeightUCB, gamma=1.0)

POLICIES = {
    "lb-weight-ucb": LBWeightUCB,
    "oful": OFUL,
    "d-lin-ucb": DLinUCB,
    "sw-ucb": SWUCB,
    "restart-ucb": restarted(OFUL),
    "master-oful": mastered(OFUL),
    "glb-weight-ucb": GLBWeightUCB,
    "glm-ucb": GLMUCB,
    "bvd-glm-ucb": BVDGLMUCB,
    "glb-restart-ucb": restarted(GLMUCB),
    "master-glm-ucb": mastered(GLMUCB),
    "scb-weight-ucb": SCBWeightUCB,
    "log-ucb1": LogUCB1,
    "scb-restart-ucb": restarted(LogUCB1),
    "master-log-ucb1": mastered(LogUCB1),
    "scb-pw-weight-ucb": SCBPWWeightUCB,
}


def make(name, constants, **settings):
    return POLICIES[name](constants, **settings)

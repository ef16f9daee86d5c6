"""The problem's constants, the weighted likelihood, and the optimisations over it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, special


@dataclass(frozen=True)
class Link:
    integral: Callable
    mean: Callable
    slope: Callable


LINKS = {
    "identity": Link(lambda z: z**2 / 2, lambda z: z, np.ones_like),
    "logistic": Link(
        lambda z: np.logaddexp(0, z), special.expit, lambda z: special.expit(z) * special.expit(-z)
    ),
    "exp": Link(np.exp, np.exp, np.exp),
}


@dataclass(frozen=True)
class Constants:
    """What a policy is told, in the paper's letters. `changes` is its Γ."""

    d: int
    T: int
    L: float
    S: float
    P: float
    changes: float
    R: float
    m: float
    link: str

    def slopes(self):
        """The link's slope at both ends and the middle of [-LS, LS], where its extremes lie."""
        return LINKS[self.link].slope(np.array([-1.0, 0.0, 1.0]) * self.L * self.S)

    def in_unit_arms(self):
        """The same problem in x/L and Lθ, since section 5 and its relatives assume L = 1."""
        return replace(self, L=1, S=self.L * self.S, P=self.L * self.P)

    @property
    def k(self):
        return self.slopes().max()

    @property
    def c(self):
        return self.slopes().min()


def onto_ball(theta, radius):
    return theta * min(1.0, radius / max(np.linalg.norm(theta), 1e-300))


def gram(xs, weights, ridge):
    """λI + Σ w x x'."""
    return ridge * np.eye(xs.shape[1]) + np.einsum("s,si,sj->ij", weights, xs, xs)


def slsqp(objective, start, *constraints):
    """Minimise subject to each constraint being at least 0."""
    return optimize.minimize(
        objective,
        start,
        method="SLSQP",
        jac="3-point",
        constraints=[{"type": "ineq", "fun": each} for each in constraints],
        options={"ftol": 1e-15, "maxiter": 300},
    ).x


class Likelihood:
    """Rounds (x, r) with weights w, and the penalty λc."""

    def __init__(self, xs, rewards, weights, penalty, link):
        self.xs, self.weights, self.penalty, self.link = xs, weights, penalty, LINKS[link]
        self.rewards, self.b = rewards, (weights * rewards) @ xs
        self.d = xs.shape[1]

    def g(self, theta):
        """Equation (10), for one θ or a stack of them."""
        return self.penalty * theta + (self.weights * self.link.mean(theta @ self.xs.T)) @ self.xs

    def hessian(self, theta):
        """Equation (15), for one θ or a stack of them."""
        weights = self.weights * self.link.slope(theta @ self.xs.T)
        return self.penalty * np.eye(self.d) + (self.xs.T * weights[..., None, :]) @ self.xs

    def loss(self, theta):
        """The convex function whose gradient is g(θ) - b."""
        data = self.weights @ self.link.integral(self.xs @ theta)
        return self.penalty * theta @ theta / 2 + data - self.b @ theta

    def estimate(self):
        """The root of equation (8)."""

        def gap(theta):
            return self.g(theta) - self.b

        near = optimize.minimize(
            self.loss, np.zeros(self.d), jac=gap, hess=self.hessian, method="trust-exact"
        ).x
        theta = optimize.root(gap, near, jac=self.hessian, tol=1e-14).x
        assert np.linalg.norm(gap(theta)) < 1e-9 * (1 + np.linalg.norm(self.b))
        return theta

    def distance(self, theta, matrix=None):
        """|g(θ) - b| in the inverse of `matrix`, or of H(θ) if there is none."""
        gap = self.g(theta) - self.b
        matrix = self.hessian(theta) if matrix is None else matrix
        return np.sqrt(np.sum(gap * np.linalg.solve(matrix, gap[..., None])[..., 0], axis=-1))

    def project(self, radius, matrix=None):
        """θ̂ if it is in the ball, or else equation (9) given V as `matrix`, and (14) without."""
        estimate = self.estimate()
        if np.linalg.norm(estimate) <= radius:
            return estimate
        start = onto_ball(estimate, radius)
        scale = self.distance(start, matrix)
        theta = slsqp(
            lambda theta: self.distance(theta, matrix) / scale,
            start,
            lambda theta: radius**2 - theta @ theta,
        )
        return onto_ball(theta, radius)

    def bias(self, theta, v, v_tilde, beta):
        """The least |g(θ) + β̄ Ṽ^(1/2) u - b| in V⁻² over |u| ≤ 1: Algorithm 3 at one θ."""
        gap = np.linalg.solve(v, self.g(theta) - self.b)
        left, sizes, _ = np.linalg.svd(np.linalg.solve(v, beta * linalg.sqrtm(v_tilde)))
        gap = left.T @ gap

        def excess(multiplier):
            return np.linalg.norm(sizes * gap / (sizes**2 + multiplier)) - 1

        if excess(0) <= 0:
            return 0.0
        multiplier = optimize.brentq(excess, 0, np.linalg.norm(sizes * gap), xtol=1e-15)
        return np.linalg.norm(gap * multiplier / (sizes**2 + multiplier))

    def project_jointly(self, radius, v, v_tilde, beta):
        """Lines 3 and 4 of Algorithm 3, as one problem over θ and u."""
        estimate = self.estimate()
        if np.linalg.norm(estimate) <= radius:
            return estimate
        d, root, inverse = self.d, beta * linalg.sqrtm(v_tilde), np.linalg.inv(v)

        def squared(z):
            return np.sum((inverse @ (self.g(z[:d]) + root @ z[d:] - self.b)) ** 2)

        start = np.concatenate([onto_ball(estimate, radius), np.zeros(d)])
        scale = squared(start)
        z = slsqp(
            lambda z: squared(z) / scale,
            start,
            lambda z: radius**2 - z[:d] @ z[:d],
            lambda z: 1 - z[d:] @ z[d:],
        )
        return onto_ball(z[:d], radius)

    def optimistic(self, arms, radius, rho):
        """Equation (51): each arm's largest x'θ over C, or x'θ̃ of (14) if C is empty."""
        centre = self.project(radius)
        if self.distance(centre) > rho:
            return arms @ centre
        values = []
        for x in arms:
            theta = radius * x / np.linalg.norm(x)
            if self.distance(theta) > rho:
                theta = slsqp(
                    lambda theta, x=x: -x @ theta,
                    centre,
                    lambda theta: radius**2 - theta @ theta,
                    lambda theta: 1 - (self.distance(theta) / rho) ** 2,
                )
            values.append(x @ theta)
        return np.array(values)

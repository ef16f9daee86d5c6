"""A NumPy loop, one run at a time."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from benchmarks.work import C_MU, K_MU, Runner, Work


def prepare(work: Work) -> Runner:
    def run() -> NDArray[np.float64]:
        rng = np.random.default_rng(0)
        return np.array(
            [[_run(work, gamma, rng) for _ in range(work.trials)] for gamma in work.gammas]
        )

    return run


def _run(work: Work, gamma: float, rng: np.random.Generator) -> float:
    dim, ridge, identity = work.dim, work.ridge, np.eye(work.dim)
    arms = rng.normal(size=(work.arms, dim))
    arms /= np.linalg.norm(arms, axis=1, keepdims=True)
    gram, response, count, regret = ridge * identity, np.zeros(dim), 0.0, 0.0
    estimate, past, weights = np.zeros(dim), np.zeros((work.horizon, dim)), np.zeros(work.horizon)

    for t, theta in enumerate(work.thetas()):
        inverse = np.linalg.inv(gram)
        widths = np.sqrt(((arms @ inverse) * arms).sum(axis=1))
        spread = math.sqrt(2 * math.log(2 * work.horizon) + dim * math.log1p(count / (ridge * dim)))
        if work.logistic:
            for _ in range(5):
                means = expit(past[:t] @ estimate)
                excess = ridge * C_MU * estimate + (weights[:t] * means) @ past[:t] - response
                curvature = (past[:t].T * (weights[:t] * means * (1 - means))) @ past[:t]
                step = np.linalg.solve(ridge * C_MU * identity + curvature, excess)
                estimate = estimate - step
                if np.abs(step).max() < 1e-4:
                    break
            radius = 2 * K_MU / C_MU * (math.sqrt(ridge) * C_MU + spread / 2)
            inside = estimate / max(1.0, float(np.linalg.norm(estimate)))
            index = np.argmax(expit(arms @ inside) + radius * widths)
            means = expit(arms @ theta)
            reward = float(rng.random() < means[index])
            weights[:t] *= gamma
            past[t], weights[t] = arms[index], 1
        else:
            index = np.argmax(arms @ (inverse @ response) + (math.sqrt(ridge) + spread) * widths)
            means = arms @ theta
            reward = means[index] + rng.normal()
        x = arms[index]
        gram = gamma * gram + np.outer(x, x) + (1 - gamma) * ridge * identity
        response, count = gamma * response + reward * x, gamma**2 * count + 1
        regret += means.max() - means[index]
    return regret

"""Policies and drifts as a user would write them, against the public interface alone."""

import jax
import jax.numpy as jnp

import jaxbandits as jb


class Greedy(jb.Policy):
    """Stochastic gradient steps, and an arm at random with probability `epsilon`."""

    epsilon: float = 0.1
    step: float = 0.1

    def init(self, problem, key):
        return problem.zeros(problem.dim)

    def select(self, state, arms, available, key):
        explore_key, tie_key = jax.random.split(key)
        explores = jax.random.uniform(explore_key, dtype=jnp.float32) < self.epsilon
        index, top = jb.choose(jnp.where(explores, 0, arms @ state), available, tie_key)
        return index, state, jb.Info(score=top, estimate=state)

    def update(self, state, index, x, reward):
        return state + self.step * (reward - x @ state) * x


class Always(jb.Policy):
    arm: int = 0

    def init(self, problem, key):
        return ()

    def select(self, state, arms, available, key):
        return self.arm, state, jb.Info()

    def update(self, state, index, x, reward):
        return state


class Pendulum(jb.Drift):
    period: float = 50.0

    def path(self, space, key, rounds, previous):
        angles = jnp.sin(2 * jnp.pi * rounds / self.period)
        return space.radius * jnp.stack([jnp.cos(angles), jnp.sin(angles)], axis=1)

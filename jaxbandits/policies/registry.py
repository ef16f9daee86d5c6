"""The algorithms by name."""

import dataclasses
from typing import Any

from jaxbandits.policies.base import Policy, Wrapper
from jaxbandits.policies.generalized import BVDGLMUCB, GLBWeightUCB, SCBPWWeightUCB, SCBWeightUCB
from jaxbandits.policies.linear import SWUCB, DLinUCB, LBWeightUCB
from jaxbandits.policies.master import Master
from jaxbandits.policies.restart import Restart
from jaxbandits.theory import tuning


@dataclasses.dataclass(frozen=True)
class Algorithm:
    policy: Policy[Any]
    title: str
    """Its name in the paper."""
    stationary: bool = False
    """Whether γ = 1 is part of its definition, and so not a setting."""


_OFUL = LBWeightUCB(forgetting=0.0)
_GLM_UCB = GLBWeightUCB(forgetting=0.0, defaults=tuning.linear)
_LOG_UCB1 = SCBWeightUCB(forgetting=0.0)

ALGORITHMS = {
    "lb-weight-ucb": Algorithm(LBWeightUCB(), "LB-WeightUCB"),
    "oful": Algorithm(_OFUL, "OFUL", stationary=True),
    "d-lin-ucb": Algorithm(DLinUCB(), "D-LinUCB"),
    "sw-ucb": Algorithm(SWUCB(), "SW-UCB"),
    "restart-ucb": Algorithm(Restart(_OFUL), "RestartUCB", stationary=True),
    "master-oful": Algorithm(Master(_OFUL), "MASTER+OFUL", stationary=True),
    "glb-weight-ucb": Algorithm(GLBWeightUCB(), "GLB-WeightUCB"),
    "glm-ucb": Algorithm(_GLM_UCB, "GLM-UCB", stationary=True),
    "bvd-glm-ucb": Algorithm(BVDGLMUCB(), "BVD-GLM-UCB"),
    "glb-restart-ucb": Algorithm(Restart(_GLM_UCB), "GLB-RestartUCB", stationary=True),
    "master-glm-ucb": Algorithm(Master(_GLM_UCB), "MASTER+GLM-UCB", stationary=True),
    "scb-weight-ucb": Algorithm(SCBWeightUCB(), "SCB-WeightUCB"),
    "log-ucb1": Algorithm(_LOG_UCB1, "LogUCB1", stationary=True),
    "scb-restart-ucb": Algorithm(Restart(_LOG_UCB1), "SCB-RestartUCB", stationary=True),
    "master-log-ucb1": Algorithm(Master(_LOG_UCB1), "MASTER+LogUCB1", stationary=True),
    "scb-pw-weight-ucb": Algorithm(SCBPWWeightUCB(), "SCB-PW-WeightUCB"),
}

WRAPPERS: dict[str, type[Wrapper[Any]]] = {"restart": Restart, "master": Master}
"""Wrappers over whichever policy is given as `base`."""

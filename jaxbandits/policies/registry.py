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


_OFUL = LBWeightUCB(stationary=True)
_GLM_UCB = GLBWeightUCB(stationary=True, defaults=tuning.linear)
_LOG_UCB1 = SCBWeightUCB(stationary=True)

ALGORITHMS = {
    "lb-weight-ucb": Algorithm(LBWeightUCB(), "LB-WeightUCB"),
    "oful": Algorithm(_OFUL, "OFUL"),
    "d-lin-ucb": Algorithm(DLinUCB(), "D-LinUCB"),
    "sw-ucb": Algorithm(SWUCB(), "SW-UCB"),
    "restart-ucb": Algorithm(Restart(_OFUL), "RestartUCB"),
    "master-oful": Algorithm(Master(_OFUL), "MASTER+OFUL"),
    "glb-weight-ucb": Algorithm(GLBWeightUCB(), "GLB-WeightUCB"),
    "glm-ucb": Algorithm(_GLM_UCB, "GLM-UCB"),
    "bvd-glm-ucb": Algorithm(BVDGLMUCB(), "BVD-GLM-UCB"),
    "glb-restart-ucb": Algorithm(Restart(_GLM_UCB), "GLB-RestartUCB"),
    "master-glm-ucb": Algorithm(Master(_GLM_UCB), "MASTER+GLM-UCB"),
    "scb-weight-ucb": Algorithm(SCBWeightUCB(), "SCB-WeightUCB"),
    "log-ucb1": Algorithm(_LOG_UCB1, "LogUCB1"),
    "scb-restart-ucb": Algorithm(Restart(_LOG_UCB1), "SCB-RestartUCB"),
    "master-log-ucb1": Algorithm(Master(_LOG_UCB1), "MASTER+LogUCB1"),
    "scb-pw-weight-ucb": Algorithm(SCBPWWeightUCB(), "SCB-PW-WeightUCB"),
}

WRAPPERS: dict[str, type[Wrapper[Any]]] = {"restart": Restart, "master": Master}
"""Wrappers over whichever policy is given as `base`."""

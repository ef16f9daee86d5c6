"""The algorithms by name."""

import dataclasses
from typing import Any

from jaxbandits.policies.adaptive import AutoWeightUCB
from jaxbandits.policies.base import Policy, Wrapper
from jaxbandits.policies.bob import BOB
from jaxbandits.policies.dal import DAL
from jaxbandits.policies.generalized import BVDGLMUCB, GLBWeightUCB, SCBPWWeightUCB, SCBWeightUCB
from jaxbandits.policies.linear import SWUCB, DLinUCB, LBWeightUCB
from jaxbandits.policies.master import Master
from jaxbandits.policies.one_pass import DOMDGLB
from jaxbandits.policies.randomized import DLinTS, DRandLinUCB, Uniform
from jaxbandits.policies.restart import Restart
from jaxbandits.policies.windowed import SWGLMUCB
from jaxbandits.theory import bounds, rates, tuning


@dataclasses.dataclass(frozen=True)
class Algorithm:
    policy: Policy[Any]
    title: str
    """Its name in print."""


_OFUL = LBWeightUCB(stationary=True)
_GLM_UCB = GLBWeightUCB(stationary=True, defaults=tuning.linear)
_LOG_UCB1 = SCBWeightUCB(stationary=True)

ALGORITHMS = {
    "lb-weight-ucb": Algorithm(
        LBWeightUCB(theorem=bounds.linear, rate=rates.LINEAR), "LB-WeightUCB"
    ),
    "oful": Algorithm(_OFUL, "OFUL"),
    "d-lin-ucb": Algorithm(DLinUCB(rate=rates.PREVIOUS_LINEAR), "D-LinUCB"),
    "sw-ucb": Algorithm(SWUCB(rate=rates.PREVIOUS_LINEAR), "SW-UCB"),
    "restart-ucb": Algorithm(Restart(_OFUL, rates.PREVIOUS_LINEAR), "RestartUCB"),
    "master-oful": Algorithm(Master(_OFUL, rates.MASTER_LINEAR), "MASTER+OFUL"),
    "glb-weight-ucb": Algorithm(
        GLBWeightUCB(theorem=bounds.generalized, rate=rates.GENERALIZED), "GLB-WeightUCB"
    ),
    "glm-ucb": Algorithm(_GLM_UCB, "GLM-UCB"),
    "bvd-glm-ucb": Algorithm(BVDGLMUCB(rate=rates.PREVIOUS_GENERALIZED), "BVD-GLM-UCB"),
    "glb-restart-ucb": Algorithm(Restart(_GLM_UCB), "GLB-RestartUCB"),
    "master-glm-ucb": Algorithm(Master(_GLM_UCB, rates.MASTER_GENERALIZED), "MASTER+GLM-UCB"),
    "scb-weight-ucb": Algorithm(
        SCBWeightUCB(theorem=bounds.self_concordant, rate=rates.SELF_CONCORDANT), "SCB-WeightUCB"
    ),
    "log-ucb1": Algorithm(_LOG_UCB1, "LogUCB1"),
    "scb-restart-ucb": Algorithm(Restart(_LOG_UCB1), "SCB-RestartUCB"),
    "master-log-ucb1": Algorithm(Master(_LOG_UCB1), "MASTER+LogUCB1"),
    "scb-pw-weight-ucb": Algorithm(
        SCBPWWeightUCB(theorem=bounds.piecewise, rate=rates.PIECEWISE), "SCB-PW-WeightUCB"
    ),
    "auto-weight-ucb": Algorithm(AutoWeightUCB(), "Auto-WeightUCB"),
    "bob-weight-ucb": Algorithm(BOB(LBWeightUCB()), "BOB+LB-WeightUCB"),
    "bob-sw-ucb": Algorithm(BOB(SWUCB()), "BOB+SW-UCB"),
    "bob-glb-weight-ucb": Algorithm(BOB(GLBWeightUCB()), "BOB+GLB-WeightUCB"),
    "bob-scb-weight-ucb": Algorithm(BOB(SCBWeightUCB()), "BOB+SCB-WeightUCB"),
    "dal-oful": Algorithm(DAL(_OFUL), "DAL+OFUL"),
    "dal-glm-ucb": Algorithm(DAL(_GLM_UCB), "DAL+GLM-UCB"),
    "d-lin-ts": Algorithm(DLinTS(), "D-LinTS"),
    "d-rand-lin-ucb": Algorithm(DRandLinUCB(), "D-RandLinUCB"),
    "domd-glb": Algorithm(DOMDGLB(), "DOMD-GLB"),
    "sw-glm-ucb": Algorithm(SWGLMUCB(), "SW-GLM-UCB"),
    "uniform": Algorithm(Uniform(), "Uniform"),
}

WRAPPERS: dict[str, type[Wrapper[Any]]] = {
    "restart": Restart,
    "master": Master,
    "bob": BOB,
    "dal": DAL,
}
"""Wrappers over whichever policy is given as `base`."""

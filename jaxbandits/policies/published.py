"""A class for each published name. Its fields are the keys of a `[[policy]]` table.

Unless a class says otherwise, its defaults are λ = d and δ = 1/(2T). docs/algorithms.md has more.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.links import Link
from jaxbandits.numerics.pytree import Scalar
from jaxbandits.policies import keywords as has
from jaxbandits.policies.base import Info, Policy, Resolved, gives_probabilities, resolve
from jaxbandits.policies.bob import BOB
from jaxbandits.policies.dal import DAL
from jaxbandits.policies.learner import Learner
from jaxbandits.policies.master import Master
from jaxbandits.policies.memories import Discount, Forever, Window
from jaxbandits.policies.models import OnePass, QuasiLikelihood, Ridge
from jaxbandits.policies.restart import Restart
from jaxbandits.policies.rules import BestInSet, Bonus, Perturbation
from jaxbandits.policies.spec import filled
from jaxbandits.theory import bounds, radii, rates, tuning
from jaxbandits.theory.problem import Problem


class Published(Policy[Any]):
    """It plays its `recipe`, with its own fields as the settings of that recipe's parts."""

    recipe: ClassVar[Policy[Any]]
    rate: ClassVar[rates.Rate | None] = None
    """The published rate of its regret."""
    theorem: ClassVar[Callable[[Problem, tuning.Tuning], bounds.Bound] | None] = None

    takes_disjoint_arms: ClassVar[bool] = True

    @property
    def selects_before_update(self) -> bool:
        return bool(getattr(self.recipe, "selects_before_update", False))

    @property
    def gives_probabilities(self) -> bool:
        return gives_probabilities(self.recipe)

    def init(self, problem: Problem, key: Array) -> Any:
        return self._built().init(problem, key)

    def select(
        self, state: Any, arms: Array, available: Array | None, key: Array
    ) -> tuple[Array, Any, Info]:
        return self._built().select(state, arms, available, key)

    def update(self, state: Any, index: Array, x: Array, reward: Array) -> Any:
        return self._built().update(state, index, x, reward)

    def resolve_defaults(self, problem: Problem) -> Resolved:
        found = resolve(self._built(), problem)
        return dataclasses.replace(found, theory=lambda truth: self._theory(found, truth))

    def _built(self) -> Policy[Any]:
        return filled(self.recipe, vars(self))

    def _theory(self, found: Resolved, truth: Problem) -> dict[str, Scalar]:
        """Theory speaks only of a model that has the true link, and a bound only as published."""
        link = truth.link if found.link is None else found.link
        if _statics(link) != _statics(truth.link):
            return {}
        values = {} if self.rate is None else {"theory_rate": self.rate.at(truth)}
        schedule, refits = getattr(self, "ridge_schedule", None), getattr(self, "refit_every", 1)
        if (
            (theorem := type(self).theorem)
            and found.tuning
            and schedule != "cyclic"
            and refits == 1
        ):
            bound = theorem(truth, found.tuning)
            values["lemma_factor"] = bound.lemma_factor
            bound = bound.where(jnp.asarray(found.settings["exploration"]) == 1)
            values |= {"bound": bound.total, "bound_bias": bound.bias}
            values["bound_variance"] = bound.variance
        is_same = jnp.array(jax.tree.leaves(jax.tree.map(jnp.allclose, link, truth.link))).all()
        return {name: jnp.where(is_same, value, jnp.nan) for name, value in values.items()}


def _statics(link: Link) -> object:
    return jax.tree.structure(link)


class _Linear(Published, has.Confidence, has.Penalty): ...


class _Discounted(has.RidgeSchedule, has.Gamma): ...


class _Generalized(has.ProjectionSteps, has.Solvers, _Linear): ...


_GLB = QuasiLikelihood(projection="gram"), Bonus(radii.generalized)
_SCB = QuasiLikelihood(projection="local"), Bonus(radii.self_concordant)
_UNPROJECTED = QuasiLikelihood(projection=None), Bonus(radii.unprojected)


class LBWeightUCB(_Discounted, _Linear):
    """LB-WeightUCB, Algorithm 1. The default γ is 1 - sqrt(P/(dT))."""

    recipe = Learner(Discount(), Ridge(), Bonus(radii.linear))
    rate, theorem = rates.LINEAR, bounds.linear


class OFUL(_Linear):
    """OFUL (Abbasi-Yadkori, Pál and Szepesvári 2011), which is LB-WeightUCB at γ = 1."""

    recipe = Learner(Forever(), Ridge(), Bonus(radii.linear))


class DLinUCB(_Discounted, _Linear):
    """D-LinUCB (Russac, Vernade and Cappé 2019), with LB-WeightUCB's defaults."""

    recipe = Learner(Discount(), Ridge(), Bonus(radii.linear, "sandwich"))
    rate = rates.PREVIOUS_LINEAR


class SWUCB(has.WindowLength, _Linear):
    """SW-UCB (Cheung, Simchi-Levi and Zhu 2019)."""

    recipe = Learner(Window(), Ridge(), Bonus(radii.windowed))
    rate = rates.PREVIOUS_LINEAR


class DLinTS(_Discounted, Published, has.Exploration, has.Penalty):
    """D-LinTS (Kim and Tewari 2020), with LB-WeightUCB's defaults."""

    recipe = Learner(Discount(), Ridge(), Perturbation())


class DRandLinUCB(_Discounted, _Linear):
    """D-RandLinUCB (Kim and Tewari 2020), with LB-WeightUCB's defaults."""

    recipe = Learner(Discount(), Ridge(), Bonus(radii.linear, "sandwich", jitter=0.4))


class GLBWeightUCB(has.Gamma, _Generalized):
    """GLB-WeightUCB, Algorithm 2. The defaults are γ = 1 - sqrt(cP/(dT)) and λ = d/c²."""

    recipe = Learner(Discount(), *_GLB, tuning.generalized)
    rate, theorem = rates.GENERALIZED, bounds.generalized


class GLMUCB(_Generalized):
    """GLM-UCB (Filippi et al. 2010), which is GLB-WeightUCB at γ = 1 and λ = d."""

    recipe = Learner(Forever(), *_GLB)


class SWGLMUCB(has.WindowLength, _Generalized):
    """GLM-UCB on the last w rounds, with N = min(t, w) in its radius. The composition is ours."""

    recipe = Learner(Window(), *_GLB)


class BVDGLMUCB(has.Gamma, _Generalized):
    """BVD-GLM-UCB (Faury et al. 2021), Algorithm 3. The default γ is 1 - (P/(sqrt(d) T))^(2/5)."""

    recipe = Learner(Discount(), QuasiLikelihood("slack"), Bonus(radii.generalized), tuning.bvd)
    rate = rates.PREVIOUS_GENERALIZED


class SCBWeightUCB(has.Gamma, _Generalized):
    """SCB-WeightUCB, section 5.2. The defaults are γ = 1 - sqrt(LP/(dT)) and λ = L² d ln(T)/c."""

    recipe = Learner(Discount(), *_SCB, tuning.self_concordant)
    rate, theorem = rates.SELF_CONCORDANT, bounds.self_concordant


class LogUCB1(_Generalized):
    """LogUCB1 (Faury et al. 2020), which is SCB-WeightUCB at γ = 1."""

    recipe = Learner(Forever(), *_SCB, tuning.self_concordant)


class SCBPWWeightUCB(has.SearchSteps, has.Gamma, _Generalized):
    """SCB-PW-WeightUCB, Algorithm 5, for a θ that is piecewise constant.

    The defaults are γ = 1 - (Γ/(dT))^(2/3), λ = L² d ln(T)/c and δ = 1/T.
    """

    recipe = Learner(Discount(), QuasiLikelihood("local"), BestInSet(), tuning.piecewise)
    rate, theorem = rates.PIECEWISE, bounds.piecewise


class SCDGLUCB(has.Gamma, has.Solvers, _Linear):
    """SC-D-GLUCB (Russac, Faury, Cappé and Garivier 2021), for a θ that is piecewise constant.

    The default γ is 1 - (sqrt(c) Γ/(dT))^(2/3), and λ and δ are SCB-PW-WeightUCB's. The radius is
    derived from our paper, and has not been checked against the original.
    """

    recipe = Learner(Discount(), *_UNPROJECTED, tuning.unprojected)
    rate = rates.PREVIOUS_PIECEWISE


class SCSWGLUCB(has.WindowLength, has.Solvers, _Linear):
    """SC-SW-GLUCB: SC-D-GLUCB on a sliding window, whose default is (dT/(sqrt(c) Γ))^(2/3)."""

    recipe = Learner(Window(), *_UNPROJECTED, tuning.unprojected)
    rate = rates.PREVIOUS_PIECEWISE


class DOMDGLB(has.Gamma, _Linear):
    """Discounted online mirror descent, for the logistic link.

    The defaults are SCB-WeightUCB's γ, and λ = L²d, which is less than the proof of β assumes.
    """

    recipe = Learner(Discount(), OnePass(), Bonus(radii.mirror_descent), tuning.mirror_descent)


class RestartUCB(has.Period, _Linear):
    """RestartUCB (Zhao et al. 2020): OFUL, begun anew every `period` rounds."""

    recipe, rate = Restart(OFUL.recipe), rates.PREVIOUS_LINEAR


class GLBRestartUCB(has.Period, _Generalized):
    """GLM-UCB, begun anew every `period` rounds."""

    recipe = Restart(GLMUCB.recipe)


class SCBRestartUCB(has.Period, _Generalized):
    """LogUCB1, begun anew every `period` rounds."""

    recipe = Restart(LogUCB1.recipe)


class MasterOFUL(has.Scales, _Linear):
    """MASTER (Wei and Luo 2021) over OFUL."""

    recipe, rate = Master(OFUL.recipe), rates.MASTER_LINEAR


class MasterGLMUCB(has.Scales, _Generalized):
    """MASTER over GLM-UCB."""

    recipe, rate = Master(GLMUCB.recipe), rates.MASTER_GENERALIZED


class MasterLogUCB1(has.Scales, _Generalized):
    """MASTER over LogUCB1."""

    recipe = Master(LogUCB1.recipe)


class BOBSWUCB(_Linear):
    """Bandits over bandits (Cheung, Simchi-Levi and Zhu 2019), which learns SW-UCB's window."""

    recipe = BOB(SWUCB.recipe)


class BOBWeightUCB(_Linear):
    """Bandits over bandits, which learns LB-WeightUCB's γ."""

    recipe = BOB(LBWeightUCB.recipe)


class BOBGLBWeightUCB(_Generalized):
    """Bandits over bandits, which learns GLB-WeightUCB's γ."""

    recipe = BOB(GLBWeightUCB.recipe)


class BOBSCBWeightUCB(_Generalized):
    """Bandits over bandits, which learns SCB-WeightUCB's γ."""

    recipe = BOB(SCBWeightUCB.recipe)


class DALOFUL(has.Detection, _Linear):
    """OFUL, begun anew whenever a change detector fires. It needs fixed arms."""

    recipe = DAL(OFUL.recipe)


class DALGLMUCB(has.Detection, _Generalized):
    """GLM-UCB, begun anew whenever a change detector fires. It needs fixed arms."""

    recipe = DAL(GLMUCB.recipe)

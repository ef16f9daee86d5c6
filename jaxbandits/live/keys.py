"""The keys under which an agent's file holds its state.

A field is stored under its own name, unless it is listed here. The keys belong to the file format,
so a field that is renamed or moved must be listed under the key that it had.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import jax

from jaxbandits.estimators.cyclic import CyclicInverse
from jaxbandits.estimators.detector import Detector, Split
from jaxbandits.estimators.history import ByArm, Ring
from jaxbandits.estimators.kalman import Filters
from jaxbandits.estimators.likelihood import Fit
from jaxbandits.estimators.moments import Moments
from jaxbandits.estimators.scales import Scales
from jaxbandits.numerics.gram import Gram, Whitener
from jaxbandits.policies.adaptive import AutoState
from jaxbandits.policies.auto import MixtureState
from jaxbandits.policies.bob import BOBState
from jaxbandits.policies.dal import DALState
from jaxbandits.policies.learner import LearnerState
from jaxbandits.policies.master import Block, MasterState
from jaxbandits.policies.memories import Past
from jaxbandits.policies.models import Fitted, Mirror
from jaxbandits.policies.restart import RestartState
from jaxbandits.policies.square_cb import SquareState
from jaxbandits.theory.tuning import Tuning

Names: TypeAlias = Mapping[type, Mapping[str, str]]
"""For each class, the word that each field adds to a key. An empty one adds nothing."""

KEYS: Names = {
    Gram: {"matrix": ""},
    Whitener: {"whitener": ""},
    Tuning: {"forgetting": "one_minus_gamma"},
    Moments: {"gram": "xx", "response": "rx", "count": "squared_weights"},
    ByArm: {"weights": "weight", "rewards": "reward"},
    Ring: {"rows": "x_and_r", "rounds": "written"},
    Past: {
        "moments": "sums",
        "squared_gram": "xx_at_squared_weights",
        "by_arm": "sums_by_arm",
        "ring": "latest",
        "rebuilding": "next_sums",
    },
    Fit: {"theta": "theta_hat", "curvature": "hessian"},
    Fitted: {"fit": "", "projected": "theta_tilde"},
    Mirror: {"curvature": "metric", "rounds": "steps"},
    CyclicInverse: {
        "factor": "root_of_inverse",
        "rounds": "steps",
        "changes": "last_step",
        "squares": "squared_widths",
        "squared_at": "step_of_widths",
    },
    LearnerState: {"tuning": "", "decisions": "t", "past": "", "model": ""},
    AutoState: {"tuning": "", "weights": "posterior", "fits": "", "moments": "sums"},
    Filters: {"mean": "means", "covariance": "covariances"},
    Scales: {
        "rounds": "t",
        "reward_square": "mean_rr",
        "arm_square": "mean_xx",
        "signal_square": "mean_zz",
        "slope": "mean_slope",
        "whole": "share_of_whole_rewards",
    },
    MixtureState: {"scales": "", "weights": "posterior"},
    SquareState: {"rounds": "t"},
    RestartState: {"key": "seed", "rounds": "t", "inner": "base"},
    BOBState: {
        "rounds": "t",
        "scores": "log_weights",
        "choice": "candidate",
        "earned": "block_reward",
        "inner": "base",
    },
    Block: {"rounds": "t", "lowest_score": "least_score"},
    MasterState: {
        "instances": "bases",
        "scheduled": "is_scheduled",
        "started": "has_started",
        "earned": "interval_rewards",
        "acting": "base",
    },
    Split: {"round": "t", "count": "plays", "total": "rewards"},
    Detector: {"latest": "", "rounds": "written"},
    DALState: {
        "key": "seed",
        "detector": "test",
        "cover": "spanning_arms",
        "cover_size": "rank",
        "age": "t",
        "forced": "is_forced",
        "inner": "base",
    },
}


def keyed(
    tree: Any, names: Names = KEYS, is_leaf: Callable[[Any], bool] = lambda node: False
) -> dict[str, Any]:
    """The leaves in their usual order, under keys such as `state/sums/xx`."""

    def walk(node: Any, words: list[str]) -> Iterator[tuple[str, Any]]:
        for path, child in jax.tree.leaves_with_path(node, lambda other: other is not node):
            if not path or is_leaf(node):
                yield "/".join(filter(None, words)), node
                return
            field = jax.tree_util.keystr(path, simple=True)
            yield from walk(child, [*words, names.get(type(node), {}).get(field, field)])

    return dict(walk(tree, []))

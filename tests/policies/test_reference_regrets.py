"""Mean final regret on the paper's experiments, against two separate float64 implementations."""

import numpy as np
import pytest

from tests.helpers import final, simulate

pytestmark = pytest.mark.slow

TRIALS = 200

# The policy, and (mean, standard deviation) over 400 trials.
LINEAR = [
    ({"name": "oful"}, (4370, 95)),
    ({"name": "restart-ucb"}, (1754, 41)),
    ({"name": "sw-ucb"}, (1308, 27)),
    ({"name": "master-oful", "first_scale": 0}, (2057, 78)),
    ({"name": "master-oful", "first_scale": 13}, (1529, 369)),
    ({"name": "d-lin-ucb"}, (998, 18)),
    ({"name": "lb-weight-ucb"}, (1067, 17)),
    ({"name": "lb-weight-ucb", "gamma": 0.995}, (650, 23)),
]

# At S = 1 and at S = 5, over 200 trials. BVD's are over 60, from one implementation.
LOGISTIC = {
    "glm-ucb": [(1033, 22), (2784, 29)],
    "glb-restart-ucb": [(702, 25), (852, 20)],
    "master-glm-ucb": [(530, 54), (618, 140)],
    "glb-weight-ucb": [(323, 9), (1642, 220)],
    "log-ucb1": [(1159, 20), (2697, 38)],
    "scb-restart-ucb": [(692, 24), (429, 19)],
    "master-log-ucb1": [(555, 46), (405, 129)],
    "scb-weight-ucb": [(394, 10), (132, 19)],
    "bvd-glm-ucb": [(502, 15), (264, 31)],
}


def check(regrets, reference, reference_trials):
    mean, sd = reference
    error = np.sqrt(sd**2 / reference_trials + regrets.var(ddof=1) / len(regrets))
    print(f"{regrets.mean():.1f} against {mean}: {(regrets.mean() - mean) / error:+.1f} s.e.")
    assert abs(regrets.mean() - mean) <= max(4 * error, 0.02 * mean)


@pytest.mark.parametrize(("policy", "reference"), LINEAR, ids=str)
def test_linear(policy, reference):
    check(final(simulate({}, policy, horizon=6000, trials=TRIALS))[0], reference, 400)


@pytest.mark.filterwarnings("ignore:.*missed its tolerance")
@pytest.mark.parametrize("name", LOGISTIC)
def test_logistic(name):
    result = simulate({"reward": "bernoulli", "radius": [1, 5]}, name, horizon=6000, trials=TRIALS)
    assert result.data["unconverged"].sum() <= 1e-5 * 2 * TRIALS * 6000
    for regrets, reference in zip(final(result), LOGISTIC[name], strict=True):
        check(regrets, reference, 60 if name == "bvd-glm-ucb" else 200)

import itertools
import math

import numpy as np
import pytest

from jaxbandits.analysis.statistics import edges
from jaxbandits.experiments.policy_table import PolicyTable
from jaxbandits.numerics.settings import Interval, settings_of
from jaxbandits.policies.registry import ALGORITHMS, WRAPPERS
from tests.analysis.synthetic import planted


def swept(name, values, means, noise=1.0, trials=20):
    final = np.c_[means] + noise * np.random.default_rng(0).normal(size=(len(means), trials))
    return planted({"label": "a", name: values}, final, policy_axes={"a": [name]})


def advice(result):
    return next(one.notes[1:] for one in result.sections() if one.name == "best")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "values", "means", "options", "way"),
    [
        ("gamma", [0.9, 0.99, 0.999], [300, 200, 100], {}, "larger"),
        ("gamma", [0.99, 0.9, 0.999], [200, 100, 300], {}, "smaller"),
        ("gamma", [0.9, 0.99, 0.999], [300, 100, 200], {}, None),
        ("gamma", [0.9, 0.99], [200, 100], {}, "larger"),
        ("gamma", [0.9], [200], {}, None),
        ("gamma", [0.9, 1], [200, 100], {}, None),
        ("exploration", [0, 1], [100, 200], {}, None),
        ("exploration", [0, 1], [200, 100], {}, "larger"),
        ("window", [1, 10], [100, 200], {}, None),
        ("window", [10, 100], [200, 100], {}, None),  # the horizon
        ("ridge", [1, 2], [100, 100], {}, None),  # flat
        ("ridge", [1, 2], [100, 102], {}, "smaller"),  # close, but clearly worse
        ("ridge", [1, 2], [100, 200], {"noise": 30, "trials": 2}, "smaller"),  # too few to test
        ("ridge", [1, 2], [100, 200], {"trials": 1}, "smaller"),
        ("ridge", [1, 2, 3], [100, 100, 200], {"noise": 0}, None),  # it has stopped mattering
        ("ridge", [1, 2], [np.nan, np.nan], {}, None),
        ("link", ["identity", "logistic"], [100, 200], {}, None),
    ],
)
def test_which_best_settings_are_at_an_edge(name, values, means, options, way):
    result = swept(name, values, means, **options)
    assert result.best().at_edge.item() == (name if way else "")
    assert [f"add {way} values" in text for text in advice(result)] == [True] * bool(way)


def test_each_setting_and_world_is_judged_alone():
    configs = [
        {"world": world, "label": "a", "ridge": ridge, "delta": delta}
        for world, ridge, delta in itertools.product("xy", [1, 2, 3], [0.1, 0.2])
    ]
    target = {"x": 2, "y": 3}
    means = [1 + abs(one["ridge"] - target[one["world"]]) + 9 * one["delta"] for one in configs]
    result = planted(configs, np.outer(means, [1, 2, 3, 4]), policy_axes={"a": ["ridge", "delta"]})
    assert result.best().at_edge.tolist() == ["delta", "ridge delta"]
    assert advice(result) == [
        "a is at the edge of its grid (x; y). The best delta, 0.1, is the smallest tried: "
        "add smaller values.",
        "a is at the edge of its grid (y). The best ridge, 3, is the largest tried: "
        "add larger values.",
    ]


def test_no_advice_leads_out_of_a_built_in_settings_domain():
    for cls in [*ALGORITHMS.values(), *WRAPPERS.values()]:
        for name, setting in settings_of(cls).items():
            domain = getattr(setting.domain, "interval", setting.domain)
            if isinstance(domain, Interval):
                ends = zip((domain.low, domain.high), domain.ends, (False, True), strict=True)
                for value, end, is_upper in ends:
                    if end in "[]" and math.isfinite(value) and value < 2**31 - 1:
                        table = PolicyTable({"name": cls, name: [1, 2]})
                        edge = edges.Edge(name, value, is_upper)
                        assert not edges.has_beyond(edge, table.limits(()), 100), name

import ast
import subprocess
import sys
import venv

import pandas as pd
import pytest

from tests.helpers import ROOT, python

MAY_IMPORT = {
    "numerics": set(),
    "theory": {"numerics"},
    "environments": {"numerics", "theory"},
    "estimators": {"numerics", "theory"},
    "policies": {"numerics", "theory", "estimators"},
    "data": set(),
    "store": set(),
    "analysis": {"store", "data"},
    "simulation": {"numerics", "theory", "environments", "policies"},
    "kernel": set(),
    "engine": {
        *("numerics", "theory", "environments", "estimators", "policies", "store"),
        *("simulation", "kernel"),
    },
    "experiments": {
        *("numerics", "theory", "environments", "policies", "data", "store"),
        *("simulation", "kernel", "engine", "analysis"),
    },
    "live": {
        *("numerics", "theory", "environments", "estimators", "policies"),
        *("simulation", "kernel", "data", "store", "analysis", "engine", "experiments"),
    },
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_go_one_way(package):
    imported = {
        node.module.split(".")[1]
        for file in ROOT.glob(f"jaxbandits/{package}/**/*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxbandits.")
    }
    assert imported <= MAY_IMPORT[package] | {package, "errors", "limits", "variables", "version"}


def test_start_up_imports_only_what_is_used_and_changes_no_jax_setting():
    code = """
import sys, jaxbandits, jaxbandits.cli
def loaded(): print(*[n for n in "jax pandas matplotlib pyarrow.csv h5py".split() if n in sys.modules])
loaded()
import jax
before = dict(jax.config.values)
jaxbandits.make_environment(), jaxbandits.make_policy("oful"), jaxbandits.rollout, jaxbandits.Agent
loaded()
compilations = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compilations.append(event))
jaxbandits.simulate({"reward": "bernoulli"}, "glb-restart-ucb", horizon=9, dtype="float64")
loaded()
print([name for name, value in before.items() if jax.config.values[name] != value])
for _ in range(2):
    print(sum("backend_compile" in event for event in compilations))
    jax.numpy.cos(1.0)
"""  # noqa: E501
    assert python(code).splitlines() == ["", "jax", "jax pandas", "[]", "0", "1"]


def test_opening_results_does_not_import_jax():
    assert (
        python("import sys, jaxbandits; jaxbandits.load; print('jax' in sys.modules)") == "False\n"
    )


@pytest.mark.slow
def test_it_installs_from_a_wheel_and_from_git_and_runs_outside_the_checkout(tmp_path):
    def run(*arguments):
        return subprocess.run(
            arguments, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        )

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    venv.create(tmp_path / "venv", with_pip=True)
    run(tmp_path / "venv/bin/pip", "install", "--quiet", *tmp_path.glob("*.whl"))
    printed = run(tmp_path / "venv/bin/jaxbandits", "reproduce", "--out", "paper").stdout

    for figure in ("1a", "1b", "2a", "2b"):
        assert (tmp_path / f"paper/figure{figure}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"paper/figure{figure}.pdf").read_bytes().startswith(b"%PDF")
    summary = pd.read_csv(tmp_path / "paper/summary.csv")
    assert (len(summary), set(summary.trials), set(summary.horizon)) == (25, {20}, {6000})
    verdicts = pd.read_csv(tmp_path / "paper/claims.csv", index_col="claim").verdict
    assert verdicts["S = 5: SCB-WeightUCB beats GLB-WeightUCB"] == "holds"
    assert verdicts["S = 5: GLB-WeightUCB beats MASTER+GLM-UCB"] == "does not hold"
    assert "does not hold" in printed

    # The dependencies are in place by now, so the install from git need bring only the package.
    run("git", "clone", "--quiet", "--bare", ROOT, "clone.git")
    run(tmp_path / "venv/bin/pip", "uninstall", "--yes", "jaxbandits")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", f"git+{(tmp_path / 'clone.git').as_uri()}")
    printed = run(tmp_path / "venv/bin/jaxbandits", "run", "flights", "--out", "flights").stdout
    assert "Recommended: gamma" in printed

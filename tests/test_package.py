import ast
import os
import shutil
import subprocess
import sys
import venv
from importlib.util import resolve_name

import pandas as pd
import pytest

from tests.helpers import ROOT, python
from tests.manual import follow

MATHS = {"numerics", "theory", "environments", "estimators", "policies"}
MAY_IMPORT = {
    "numerics": set(),
    "theory": {"numerics"},
    "environments": {"numerics", "theory"},
    "estimators": {"numerics", "theory"},
    "policies": {"numerics", "theory", "estimators"},
    "simulation": MATHS - {"estimators"},
    "checks": MATHS | {"simulation"},
    "tables": set(),
    "data": {"tables"},
    "store": set(),
    "analysis": {"store", "data"},
    "kernel": set(),
    "backends": MATHS | {"simulation", "kernel"},
    "plan": MATHS | {"simulation", "kernel", "backends", "store"},
    "run": MATHS | {"simulation", "kernel", "backends", "store", "plan"},
}
MAY_IMPORT["experiments"] = set(MAY_IMPORT) - {"estimators", "checks"}
MAY_IMPORT["studies"] = MAY_IMPORT["experiments"] | {"experiments"}
MAY_IMPORT["live"] = MAY_IMPORT["studies"] | {"estimators"}
MAY_IMPORT["cli"] = (MAY_IMPORT["studies"] | {"studies"}) - {"simulation", "kernel"}


def imports(file):
    """The dotted path of all that a file imports, in any form and at any depth."""
    package = ".".join(file.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "package", [f.parent.name for f in sorted(ROOT.glob("jaxbandits/*/__init__.py"))]
)
def test_imports_go_one_way(package):
    imported = {
        f"{path}.".split(".")[1]
        for file in ROOT.glob(f"jaxbandits/{package}/**/*.py")
        for path in imports(file)
        if path.partition(".")[0] == "jaxbandits"
    }
    assert imported
    assert imported <= MAY_IMPORT[package] | {
        package,
        "errors",
        "garbage",
        "jaxprs",
        "limits",
        "variables",
        "version",
    }


def test_no_test_module_is_imported_by_another():
    paths = [path for file in ROOT.glob("tests/**/*.py") for path in imports(file)]
    assert "tests.helpers.simulate" in paths
    assert [path for path in paths if ".test_" in path] == []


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


def assert_it_reproduced(out):
    for figure in ("1a", "1b", "2a", "2b"):
        assert (out / f"figure{figure}.png").read_bytes().startswith(b"\x89PNG")
        assert (out / f"figure{figure}.pdf").read_bytes().startswith(b"%PDF")
    summary = pd.read_csv(out / "summary.csv")
    assert (len(summary), set(summary.trials), set(summary.horizon)) == (25, {20}, {6000})
    assert set(summary.backend) == {"kernel"}
    verdicts = pd.read_csv(out / "claims.csv", index_col="claim").verdict
    assert verdicts["S = 5: SCB-WeightUCB beats GLB-WeightUCB"] == "holds"
    assert verdicts["S = 5: GLB-WeightUCB beats MASTER+GLM-UCB"] == "does not hold"


def assert_it_swept_as_the_tutorial_says(out):
    best = pd.read_csv(out / "best.csv", index_col="label")
    swept, auto = best.loc["lb-weight-ucb"], best.loc["auto-ucb"]
    assert (swept.gamma.diff()[1:] < 0).all()
    assert (swept.gamma > swept.theorem_gamma).all()
    assert (auto.ci_high.values < swept.ci_low.values).all()


@pytest.mark.slow
def test_it_installs_from_a_wheel_and_from_git_and_needs_no_compiler(tmp_path):
    def run(*arguments):
        options = {"cwd": tmp_path, "env": variables, "text": True}
        return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, **options).stdout

    def installed():
        (package,) = tmp_path.glob("venv/lib/*/site-packages/jaxbandits")
        files = [file for file in package.rglob("*") if file.is_file() and file.suffix != ".pyc"]
        return {file: file.read_bytes() for file in [*files, tools / "jaxbandits"]}

    venv.create(tmp_path / "venv", with_pip=True)
    tools = tmp_path / "venv/bin"  # the whole of the path: Python, pip and git
    (tools / "git").symlink_to(shutil.which("git"))
    variables = os.environ | {"PATH": str(tools), "PYTHONPATH": ""}
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run("pip", "install", "--quiet", *tmp_path.glob("*.whl"))
    from_a_wheel = installed()
    assert "does not hold" in follow("sweep", tmp_path, variables)
    assert_it_reproduced(tmp_path / "out/paper")
    assert_it_swept_as_the_tutorial_says(tmp_path / "out/sweep")

    # Git gets the files as they now stand. It must install the bytes that have just run.
    run("git", "init", "--quiet", "--bare", "copy.git")
    git = "git", "--git-dir=copy.git", f"--work-tree={ROOT}"
    run(*git, "add", "--all")
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message", "Copy")
    run("pip", "uninstall", "--yes", "jaxbandits")
    run("pip", "install", "--quiet", f"git+{(tmp_path / 'copy.git').as_uri()}")
    assert installed() == from_a_wheel
    assert "Recommended: gamma" in run("jaxbandits", "run", "flights", "--out", "flights")

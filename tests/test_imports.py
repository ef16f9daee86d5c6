"""A call imports only what it needs."""

import pytest

from tests.helpers import python


@pytest.mark.slow
def test_a_short_run_and_its_table_import_nothing_that_they_do_not_use():
    code = """
import gc, sys, jaxbandits as jb
from jaxbandits.run import progress
progress.QUIET_SECONDS = 1e9  # however busy this machine is
DEAR = "chex dask h5netcdf h5py jinja2 matplotlib optax scipy scipy.stats tqdm typer".split()
def loaded(): print([name for name in DEAR if name in sys.modules], gc.isenabled())
result = jb.simulate({"drift": {"path_length": [1, 10]}}, {"name": "lb-weight-ucb", "gamma": [0.9, 1]}, horizon=9)
loaded()
result.best()
loaded()
"""  # noqa: E501
    assert python(code).splitlines() == ["[] True", "['scipy'] True"]

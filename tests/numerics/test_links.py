import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from jaxbandits.numerics.links import LINKS

MEANS = {"identity": lambda z: z, "logistic": expit, "exp": np.exp}


@pytest.mark.parametrize("name", LINKS.options)
def test_derivatives_match_finite_differences(name, float64):
    link, mean, z, h = LINKS.options[name], MEANS[name], np.linspace(-4, 4, 17), 1e-4
    assert_allclose(link.mean(jnp.array(z)), mean(z))
    assert_allclose(link.slope(jnp.array(z)), (mean(z + h) - mean(z - h)) / (2 * h), atol=1e-6)
    bend = (mean(z + h) - 2 * mean(z) + mean(z - h)) / h**2
    assert_allclose(link.bend(jnp.array(z)), bend, atol=1e-5)


@pytest.mark.parametrize(("reach", "inverse"), [(1, 5.0862), (5, 150.42), (20, 4.8517e8)])
def test_logistic_slopes_do_not_round_to_zero(reach, inverse):
    least, greatest = LINKS.options["logistic"].slope_range(jnp.float32(reach))
    assert 1 / least == pytest.approx(inverse, rel=1e-4)
    assert greatest == 0.25

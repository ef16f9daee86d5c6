"""A slow, plain float64 transcription of the paper's policies, for the tests to compare with.

It shares no code with the package and imports neither it nor JAX. Every sum runs over the whole
history, as the equations write it, and every optimisation is left to SciPy.
"""

from tests.reference.histories import Rounds, draw
from tests.reference.model import LINKS, Constants, Likelihood, gram, onto_ball
from tests.reference.policies import POLICIES, make
from tests.reference.wrappers import Master, Restart

__all__ = [
    "LINKS",
    "POLICIES",
    "Constants",
    "Likelihood",
    "Master",
    "Restart",
    "Rounds",
    "draw",
    "gram",
    "make",
    "onto_ball",
]

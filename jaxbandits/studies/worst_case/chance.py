"""The random numbers and directions from which paths are made."""

import dataclasses
import math

import numpy as np

from jaxbandits.analysis.statistics.inference import Floats


@dataclasses.dataclass(frozen=True)
class Chance:
    generator: np.random.Generator
    arms: Floats
    """(count, d): one draw of the world's arms."""

    def happens(self, probability: float) -> bool:
        return self.generator.random() < probability

    def scale(self, low: float, high: float) -> float:
        """A number between the two, uniform on a log scale."""
        return math.exp(self.generator.uniform(math.log(low), math.log(high)))

    def signed(self, low: float, high: float) -> float:
        return self.scale(low, high) * (1 if self.happens(0.5) else -1)

    def arm(self) -> Floats:
        """The direction of one of the arms."""
        return self._unit(self.generator.choice(self.arms))

    def direction(self) -> Floats:
        """A unit vector: along an arm, from one arm to another, or anywhere."""
        if self.happens(1 / 3):
            return self.arm()
        return self._unit(self.arm() - self.arm() if self.happens(0.5) else 0 * self.arms[0])

    def across(self, direction: Floats) -> Floats:
        """A unit vector at right angles to another, and towards an arm. It needs d ≥ 2."""
        other = self.arm()
        while abs(other @ direction) > 1 - 1e-6:
            other = self.direction()
        return self._unit(other - (other @ direction) * direction)

    def _unit(self, vector: Floats) -> Floats:
        """A zero vector has no direction, and gets a random one."""
        vector = vector if vector.any() else self.generator.normal(size=len(vector))
        return vector / float(np.linalg.norm(vector))

"""2-D data that meets Definition 1 exactly: closed, connected components with known gaps between them."""

from dataclasses import dataclass

import numpy as np

from .samples import Samples

POINTS_PER_COMPONENT = 2500


@dataclass(frozen=True)
class Component:
    """All points within `thickness` of an arc of `radius`, which spans ±`half_angle` about the x axis.

    A disc is the case of radius 0.
    """

    name: str
    centre: tuple[float, float]
    thickness: float
    radius: float = 0.0
    half_angle: float = np.pi

    def distance(self, points: np.ndarray) -> np.ndarray:
        x, y = (points - self.centre).T
        angle = np.arctan2(y, x).clip(-self.half_angle, self.half_angle)
        to_arc = np.hypot(x - self.radius * np.cos(angle), y - self.radius * np.sin(angle))
        return np.maximum(to_arc - self.thickness, 0)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Uniformly, by rejection from the bounding square."""
        points = self.centre + (self.radius + self.thickness) * random.uniform(-1, 1, (20 * count, 2))
        return points[self.distance(points) == 0][:count]


_DISCS = [Component(f"disc {k + 1}", c, 0.3) for k, c in enumerate([(-1, -1), (-1, 1), (1, -1), (1, 1)])]
SUPPORTS = {
    "discs": _DISCS,
    "shapes": [*_DISCS[:3], Component("horseshoe", (1, 1), 0.1, radius=0.45, half_angle=0.7 * np.pi)],
}


def distances(name: str, points: np.ndarray) -> np.ndarray:
    """(N, K): from each point to each component."""
    return np.stack([component.distance(points.reshape(-1, 2)) for component in SUPPORTS[name]], 1)


def toy(name: str) -> Samples:
    random = np.random.default_rng(0)
    points = np.concatenate([component.draw(POINTS_PER_COMPONENT, random) for component in SUPPORTS[name]])
    labels = np.arange(len(points)) // POINTS_PER_COMPONENT
    return Samples.of(points.astype(np.float32).reshape(-1, 1, 1, 2), labels, tuple(c.name for c in SUPPORTS[name]))

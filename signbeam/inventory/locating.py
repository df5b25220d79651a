"""Where a group of views puts its sign.

Every view is a Gaussian on the ground. A sign's own position is a round one. A bearing is a ridge along the ray from
the camera, as wide as the camera's error and the bearing's together. A group's estimate is the product of its views'
Gaussians, which for bearings is their weighted least-squares intersection. One weak prior, that signs stand some way
in front of the camera, keeps parallel rays and single rays finite.

A symmetric 2 x 2 matrix is kept as a real `a` and a complex `b`, and maps a point z to a z + b conj(z). Its
eigenvalues are a + |b| and a - |b|.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from signbeam.arrays import Array
from signbeam.columns import mean_in_group, renumber
from signbeam.inventory.ground import compass, direction
from signbeam.inventory.settings import Settings

TYPICAL_RANGE = 16.0
RANGE_SPREAD = 18.0
# Views of one sign share part of their error, such as the day's satellite bias, which no averaging removes.
SHARED_VARIANCE = 0.5
_SPOT_METRES = 1.0


@dataclass(frozen=True)
class Rows:
    """Arrays of one length, which are indexed together."""

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Gaussians(Rows):
    """Means, and covariances in the form that the module describes."""

    mean: Array
    a: Array
    b: Array

    @classmethod
    def of_ellipses(cls, mean: Array, along: Array, across: Array, degrees: Array) -> Gaussians:
        return cls(mean, (along**2 + across**2) / 2, (along**2 - across**2) / 2 * direction(degrees) ** 2)

    @property
    def ellipses(self) -> Array:
        """Three rows: the standard deviations along the worst axis and across it, and its compass direction."""
        return np.array([np.sqrt(self.a + abs(self.b)), np.sqrt(self.a - abs(self.b)), compass(np.sqrt(self.b)) % 180])

    def deviations(self, other: Gaussians) -> Array:
        """How many standard deviations apart the means are."""
        a, b, gap = self.a + other.a, self.b + other.b, other.mean - self.mean
        distance: Array = np.sqrt((a * abs(gap) ** 2 - (b * gap.conj() ** 2).real) / (a**2 - abs(b) ** 2))
        return distance

    def meet(self, other: Gaussians) -> tuple[Array, Array]:
        """The log density, per square metre, of both being one point, and that point."""
        a, b, gap = self.a + other.a, self.b + other.b, other.mean - self.mean
        determinant = a**2 - abs(b) ** 2
        pull = (a * gap - b * gap.conj()) / determinant
        density = -0.5 * ((gap.conj() * pull).real + np.log(determinant)) - np.log(2 * np.pi)
        return density, self.mean + self.a * pull + self.b * pull.conj()


@dataclass(frozen=True)
class Sightings(Rows):
    """For each view, the sign's own `point`, or the camera's with a unit `ray` that is otherwise 0."""

    point: Array
    ray: Array

    @property
    def guess(self) -> Array:
        points: Array = self.point + TYPICAL_RANGE * self.ray
        return points

    def depth(self, points: Array) -> Array:
        """How far points lie in front of the cameras."""
        metres: Array = ((points - self.point) * self.ray.conj()).real
        return metres


def _spot_shares(sightings: Sightings, group: Array) -> Array:
    """Rays from a standing vehicle count as one. Otherwise their noise would make them meet at the camera."""
    shares = np.ones(len(group))
    rays = np.flatnonzero(sightings.ray)
    cells = (sightings.point[rays] / _SPOT_METRES).round()
    spot = renumber((group[rays] << 32) + (cells.real.astype(int) % 65536 << 16) + cells.imag.astype(int) % 65536)
    shares[rays] = 1 / np.bincount(spot)[spot]
    return shares


def locate(
    sightings: Sightings, group: Array, count: int, settings: Settings, ranges: Array | float = TYPICAL_RANGE
) -> Gaussians:
    """Each group's position. `ranges` are the metres at which the bearings' error is reckoned."""
    is_ray = sightings.ray != 0
    variance = settings.position_error**2 + is_ray * (ranges * np.radians(settings.bearing_error)) ** 2
    weight = _spot_shares(sightings, group) / variance
    sizes = np.bincount(group, minlength=count)
    # A ray's information matrix has the eigenvalue `weight` across the ray and 0 along it.
    a, b = weight * np.where(is_ray, 0.5, 1), -0.5 * weight * sightings.ray**2
    centre = mean_in_group(group, sightings.guess, count)
    offset = sightings.point - centre[group]
    pull, a, b = (mean_in_group(group, term, count) * sizes for term in (a * offset + b * offset.conj(), a, b))
    a = a + mean_in_group(group, is_ray / RANGE_SPREAD**2, count)
    with np.errstate(invalid="ignore"):
        determinant = a**2 - abs(b) ** 2
        a, b = a / determinant, -b / determinant
    shared = SHARED_VARIANCE * settings.position_error**2 * (1 - 1 / np.maximum(sizes, 1))
    return Gaussians(centre + a * pull + b * pull.conj(), a + shared, b)


def locate_finely(sightings: Sightings, group: Array, count: int, settings: Settings) -> Gaussians:
    """As `locate`, then once more with each ray weighted for its real length."""
    rough = locate(sightings, group, count, settings)
    return locate(sightings, group, count, settings, abs(rough.mean[group] - sightings.point))

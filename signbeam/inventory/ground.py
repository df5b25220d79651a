"""Degrees to metres on the ground, and the tiles that share out the work.

A point or direction on the ground is a complex number: east is real, north is imaginary.

No border splits a sign. A tile settles only what lies clear of its borders, and passes the rest on to the next round,
whose grid is shifted by a third of a tile along both axes. A place can be near an east-west border in one round and
a north-south border in another, so in the third it is clear. Each row is in one tile a round, and is settled once.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from signbeam.arrays import Array

ROUNDS = 3
_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669437999014


def _metres_per_degree(latitude: Array) -> tuple[Array, Array]:
    """Eastward and northward, on the WGS 84 ellipsoid."""
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(np.radians(latitude)) ** 2
    across = np.radians(_EQUATORIAL_RADIUS) / np.sqrt(squash)
    return across * np.cos(np.radians(latitude)), across * (1 - _ECCENTRICITY_SQUARED) / squash


def wrap(degrees: Array) -> Array:
    """Into the range from -180 to 180."""
    wrapped: Array = (degrees + 180) % 360 - 180
    return wrapped


def to_metres(latitude: Array, longitude: Array, origin_latitude: Array, origin_longitude: Array) -> Array:
    """Points relative to origins a few kilometres away at most."""
    east, north = _metres_per_degree(origin_latitude)
    points: Array = wrap(longitude - origin_longitude) * east + 1j * ((latitude - origin_latitude) * north)
    return points


def to_degrees(points: Array, origin_latitude: Array, origin_longitude: Array) -> tuple[Array, Array]:
    east, north = _metres_per_degree(origin_latitude)
    return origin_latitude + points.imag / north, wrap(origin_longitude + points.real / east)


def direction(compass_degrees: Array) -> Array:
    unit: Array = np.exp(1j * np.radians(90 - compass_degrees))
    return unit


def compass(directions: Array) -> Array:
    degrees: Array = (90 - np.angle(directions, deg=True)) % 360
    return degrees


@dataclass(frozen=True)
class Tiles:
    """For each row: its tile's `number`, its `point` from that tile's centre, and the metres to the nearest border."""

    number: Array
    point: Array
    clearance: Array

    @classmethod
    def of(cls, latitude: Array, longitude: Array, degrees: float, round_number: int) -> Tiles:
        shift = round_number / ROUNDS
        row, column = np.floor(latitude / degrees + shift), np.floor(longitude / degrees + shift)
        centre_latitude, centre_longitude = (row + 0.5 - shift) * degrees, (column + 0.5 - shift) * degrees
        point = to_metres(latitude, longitude, centre_latitude, centre_longitude)
        east, north = _metres_per_degree(centre_latitude)
        clearance = np.minimum(east * degrees / 2 - abs(point.real), north * degrees / 2 - abs(point.imag))
        around = round(360 / degrees)
        number = (row + around) * around + column % around
        return cls(number.astype(np.int64), point, clearance if round_number < ROUNDS - 1 else clearance + np.inf)


def neighbours(
    points: Array, layers: Array, others: Array, other_layers: Array, count: int, reach: float
) -> tuple[Array, Array]:
    """Pairs of rows: each point with the `count` nearest others within reach that lie in the same layer."""

    def stacked(plane: Array, layer: Array) -> Array:
        return np.column_stack([plane.real, plane.imag, layer * 1e5])

    tree = cKDTree(stacked(others, other_layers), balanced_tree=False)
    _, found = tree.query(stacked(points, layers), range(1, count + 1), distance_upper_bound=reach)
    rows, ranks = np.nonzero(found < len(others))
    return rows, found[rows, ranks]

"""Best-match pooling: for each visual word, how close the patch's nearest descriptor comes to it.

Counting nearest words makes words compete, so adding a type would change every other type's values. Best matches do
not compete, and a small pictogram counts as much as a large border. A descriptor is RootSIFT, reduced and partly
whitened by PCA, scaled to unit length and joined with its position. A random rotation then spreads it evenly over
the matcher's bytes.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from signbeam import simd
from signbeam.arrays import Array, Arrays, Floats, kernel
from signbeam.features.base import Describer
from signbeam.features.colours import convert
from signbeam.features.sift import DIMENSION, dense_sift
from signbeam.features.words import Words
from signbeam.matching import SCALE, Matcher
from signbeam.products import Affine

f32 = np.float32


class Matches(Words):
    kind: Literal["matches"] = "matches"  # type: ignore[assignment]
    modular: Literal[True] = True
    dimension: int = Field(64, ge=16, le=128, multiple_of=16)
    whitening: float = Field(0.25, ge=0, le=0.5)
    position: float = Field(1.2, ge=0, le=4)
    sharpness: float = Field(1.5, gt=0, le=20)
    # As shares of the patch: how far from its centre descriptors are taken, and how far from home a word is sought.
    reach: float = Field(0.33, ge=0.2, le=1)
    radius: float = Field(0.24, ge=0, le=2)

    def offsets(self) -> Array:
        """Each descriptor's place from the centre, in units of the patch."""
        offsets: Array = (super().points() - 0.5) / (1 + 2 * self.margin)
        return offsets

    def used(self) -> Array:
        distances = np.hypot(*self.offsets().T)
        # To and fro along the rows, so that points next to each other in the order are so in the patch.
        order = np.arange(len(distances)).reshape(round(len(distances) ** 0.5), -1)
        order[1::2] = order[1::2, ::-1].copy()
        used: Array = order[distances[order] <= max(self.reach, distances.min())]
        return used

    def points(self) -> Array:
        return super().points()[self.used()]

    def homes(self, codebook: Arrays) -> Array:
        """The offset at which each word was found."""
        homes: Array = self.offsets()[self.used()][codebook["word_points"]]
        return homes

    def learn_space(self, patches: Floats, random: np.random.Generator) -> Arrays:
        """The projection that all words share. An update keeps it, so that old words stay valid."""
        sample = self._roots(patches, self.used()).astype(np.float64)
        variances, axes = np.linalg.eigh(np.cov(sample.T))
        kept = slice(2 - self.dimension, None)
        reduce = axes[:, kept] * (np.abs(variances[kept]) + 1e-7) ** -self.whitening
        rotation = np.linalg.qr(random.normal(size=(self.dimension, self.dimension)))[0]
        projection = reduce @ rotation[2:]
        places = self.position * self.offsets()[self.used()] @ rotation[:2]
        # The matcher takes vectors of at most unit length.
        shrink = 1 / np.sqrt(1 + (places**2).sum(axis=1).max())
        arrays = {
            "projection": projection,
            "centre": -sample.mean(axis=0) @ projection,
            "places": places,
            "shrink": shrink,
        }
        return {name: np.asarray(array, f32) for name, array in arrays.items()}

    def descriptors(self, patches: Floats, codebook: Arrays) -> Floats:
        return self._projector(codebook)(patches)

    def describer(self, codebook: Arrays) -> Describer:
        if codebook["words"].shape[1] != self.dimension:
            raise ValueError("the words do not fit the descriptors")
        # The matcher works on runs of words, so words from the same place go side by side.
        offsets, order = self.offsets()[self.used()], np.argsort(codebook["word_points"], kind="stable")
        near = np.linalg.norm(self.homes(codebook)[order, None] - offsets, axis=2) <= self.radius
        project, matcher = self._projector(codebook), Matcher(codebook["words"][order], near)
        if matcher.count != len(codebook["words"]):
            raise ValueError("the words do not fit their places")
        columns = np.argsort(order).astype(np.uint32)
        likeness = np.exp(-2 * self.sharpness * np.arange(2**15) / SCALE**2).astype(f32)
        return lambda patches: _look_up(matcher.best_matches(project(patches)), columns, likeness)

    def _roots(self, patches: Floats, used: Array) -> Floats:
        descriptors = dense_sift(convert(patches, "gray"), self.step, self.cell, used).reshape(-1, DIMENSION)
        _take_roots(descriptors)
        return descriptors

    def _projector(self, space: Arrays) -> Callable[[Floats], Floats]:
        project, used = Affine(space["projection"], space["centre"]), self.used()
        places, shrink = space["places"], f32(space["shrink"])
        if not places.shape == (len(used), len(space["centre"])) == (len(used), self.dimension):
            raise ValueError("the projection does not fit the descriptors")

        def projected(patches: Floats) -> Floats:
            descriptors = project(self._roots(patches, used)).reshape(len(patches), *places.shape)
            _place(descriptors, places, shrink)
            return descriptors

        return projected


@kernel
def _take_roots(descriptors: Floats) -> None:
    """Each value becomes the square root of its share of its descriptor."""
    for row in range(len(descriptors)):
        values, sums = descriptors[row], simd.splat(f32(0), 16)
        for at in range(0, DIMENSION, 16):
            sums = sums + simd.load(values, at, 16)
        scale = f32(1) / (simd.total(sums) + f32(1e-6))
        for i in range(len(values)):
            values[i] = np.sqrt(values[i] * scale)


@kernel
def _place(descriptors: Floats, places: Floats, shrink: np.float32) -> None:
    for patch in range(len(descriptors)):
        for point in range(len(places)):
            values, squares = descriptors[patch, point], simd.splat(f32(0), 16)
            for at in range(0, len(values), 16):
                squares = simd.multiply_add(simd.load(values, at, 16), simd.load(values, at, 16), squares)
            scale = f32(1) / (np.sqrt(simd.total(squares)) + f32(1e-6))
            for i in range(len(values)):
                values[i] = (values[i] * scale + places[point, i]) * shrink


@kernel
def _look_up(distances: Array, columns: Array, likeness: Floats) -> Floats:
    values = np.empty(distances.shape, f32)
    for patch in range(len(distances)):
        for word in range(distances.shape[1]):
            values[patch, word] = likeness[np.uint16(max(distances[patch, columns[word]], 0))]
    return values

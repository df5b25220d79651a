"""Visual words: how a patch's dense SIFT descriptors meet the words of a learned codebook."""

from typing import Literal

import numpy as np
from pydantic import Field, model_validator

from signbeam.arrays import Array, Arrays, Floats, kernel
from signbeam.features.base import Describer, Feature
from signbeam.features.colours import convert
from signbeam.features.sift import DIMENSION, dense_sift, grid
from signbeam.matching import Matcher


class Words(Feature):
    kind: Literal["words"] = "words"
    step: int = Field(3, ge=1, le=16)
    cell: int = Field(4, ge=2, le=16)
    modular: bool = True
    words_per_type: int = Field(50, ge=1, le=1000)
    false_words: int = Field(250, ge=1, le=5000)
    most_words: int = Field(20_000, ge=10, le=20_000)  # with many types, each gets fewer

    @model_validator(mode="after")
    def _check_fit(self) -> Words:
        if 4 * self.cell > self.side:
            raise ValueError("a descriptor is 4 cells wide, and must fit the patch")
        return self

    def points(self) -> Array:
        """The centre of each descriptor as x and y, where the box runs from 0 to 1."""
        along = (grid(self.side, self.step, self.cell) + 0.5) / self.side * (1 + 2 * self.margin) - self.margin
        return np.stack(np.meshgrid(along, along), axis=-1).reshape(-1, 2)

    def descriptors(self, patches: Floats, codebook: Arrays) -> Floats:
        return dense_sift(convert(patches, "gray"), self.step, self.cell)

    def describer(self, codebook: Arrays) -> Describer:
        if codebook["words"].shape[1] != DIMENSION:
            raise ValueError("the words do not fit the descriptors")
        matcher = Matcher(codebook["words"])
        return lambda patches: _histograms(matcher.nearest_words(self.descriptors(patches, codebook)), matcher.count)


@kernel
def _histograms(nearest: Array, words: int) -> Floats:
    histograms = np.zeros((len(nearest), words), np.float32)
    counts = np.zeros(words, np.int64)
    for patch in range(len(nearest)):
        squares = 0
        for word in nearest[patch]:
            squares += 2 * counts[word] + 1
            counts[word] += 1
        for word in nearest[patch]:
            histograms[patch, word] += counts[word] / np.sqrt(squares)
            counts[word] = 0
    return histograms

"""A recipe's features side by side, as one row for each crop, once it is aligned."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from signbeam.alignment import Aligner
from signbeam.arrays import Arrays, Floats
from signbeam.features.base import Feature
from signbeam.patches import Crops

# Few enough for their patches and descriptors to stay in the processor's cache.
_CROPS_AT_ONCE = 32


class Description:
    def __init__(self, features: Sequence[Feature], codebook: Arrays) -> None:
        self._features, self.align = features, Aligner(codebook)
        self._describers = [feature.describer(codebook) for feature in features]

    @cached_property
    def blocks(self) -> list[slice]:
        """The columns of each feature."""
        blank = Crops.pack([np.zeros((1, 1, 4), np.uint8)], [(0, 0, 1, 1)])
        widths = [values.shape[1] for values in self._parts(blank)]
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    def _parts(self, crops: Crops) -> list[Floats]:
        patches: dict[tuple[int, float], Floats] = {}
        parts = []
        for feature, describe in zip(self._features, self._describers, strict=True):
            view = feature.side, feature.margin
            if view not in patches:
                patches[view] = crops.patches(*view)
            parts.append(describe(patches[view]))
        return parts

    def __call__(self, crops: Crops) -> Floats:
        return self.as_posed(self.align(crops))

    def as_posed(self, crops: Crops) -> Floats:
        rows = np.empty((len(crops), 0), np.float32)
        for start in range(0, len(crops), _CROPS_AT_ONCE):
            parts = self._parts(crops[start : start + _CROPS_AT_ONCE])
            if not start:
                rows = np.empty((len(crops), sum(part.shape[1] for part in parts)), np.float32)
            np.concatenate(parts, axis=1, out=rows[start : start + _CROPS_AT_ONCE])
        return rows

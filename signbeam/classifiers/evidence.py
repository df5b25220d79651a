"""A row's cosine with each type in the ridge's whitened outputs, and the evidence for and against the best of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signbeam.arrays import Array, Arrays, Floats
from signbeam.classifiers.residuals import RESIDUALS, Residuals, with_residuals
from signbeam.classifiers.traits import Traits
from signbeam.columns import mean_in_group
from signbeam.features.detail import DETAILS
from signbeam.products import Affine

# A cosine's gap is measured from here, so that it always has a logarithm.
_PAST_ONE = 1.001
# A dim or blurred sign of a known type matches all words less well. An unknown type is sharp, but points elsewhere.
EVIDENCE = (
    "best cosine",
    "second cosine",
    "share of the way to the type's centre",
    "log of the best cosine's gap to 1",
    "log of the length, over the centre's",
    "log of the centre's length, over the usual",
    *RESIDUALS,
    "oddest trait",
    "cosine with false detections",
    "share of the way to their centre",
    "lead of that cosine over the best type's",
    "lead of that share over the best type's",
)
# What is known besides, which says what evidence to expect of a crop that is of the type.
CONTEXT = ("the type's usual log of the cosine's gap to 1", *(f"detail {index + 1}" for index in range(DETAILS)))


@dataclass(frozen=True)
class Scorer:
    arrays: Arrays
    false: int | None  # the index of `false_detection`, which is weighed apart from the sign types

    @cached_property
    def _whitened(self) -> Affine:
        return Affine(self.arrays["weights"], self.arrays["bias"])

    @cached_property
    def _lengths(self) -> Floats:
        lengths: Array = np.linalg.norm(self.arrays["centres"], axis=1)
        return lengths

    @cached_property
    def _usual_length(self) -> np.float32:
        return np.float32(self._lengths.sum() / max(int(np.count_nonzero(self._lengths)), 1))

    @cached_property
    def _along(self) -> Affine:
        directions: Array = self.arrays["centres"].T / np.maximum(self._lengths, 1e-12)
        # A type without rows points nowhere, and never wins.
        return Affine(directions, np.where(self._lengths > 0, 0, -1e6).astype(np.float32))

    @cached_property
    def _residuals(self) -> Residuals:
        if not self.arrays["usual_gaps"].shape == self._lengths.shape == self.arrays["means"].shape[:1]:
            raise ValueError("the norms do not fit the types")
        return Residuals(self.arrays)

    @cached_property
    def _traits(self) -> Traits:
        return Traits(self.arrays)

    def __call__(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's cosine with each sign type, and the EVIDENCE and then the CONTEXT of its best guess."""
        whitened, tiny = self._whitened(rows), np.float32(1e-6)
        along, length = self._along(whitened), np.sqrt((whitened * whitened).sum(axis=1)) + tiny
        cosines = np.clip(along / length[:, None], -2, 1)
        clutter = np.zeros((2, len(rows)), np.float32)
        if self.false is not None:
            clutter[:] = (
                cosines[:, self.false],
                np.clip(along[:, self.false] / (self._lengths[self.false] + tiny), -2, 2),
            )
            cosines[:, self.false] = -2
        every, best = np.arange(len(rows)), cosines.argmax(axis=1)
        first, others, centre = cosines[every, best], cosines.copy(), self._lengths[best] + tiny
        others[every, best] = -1
        residuals = *self._residuals(rows, best), self._traits(rows, best)
        ratios = np.float32(_PAST_ONE) - first, length / centre, centre / (self._usual_length + tiny)
        reach = np.minimum(first * length / centre, 1)
        leads = np.maximum(clutter - [first, reach], 0) * np.float32(self.false is not None)
        details = np.zeros((DETAILS, len(rows)), np.float32)
        details[: len(self.arrays["details"])] = 10 * rows[:, self.arrays["details"]].T
        context = self.arrays["usual_gaps"][best], *details
        return cosines, np.column_stack(
            [first, others.max(axis=1), reach, *np.log(ratios), *residuals, *clutter, *leads, *context]
        )


def with_norms(arrays: Arrays, rows: Floats, types: Array) -> Arrays:
    """Adds what is usual for each type, from a sample of the signs' rows. Some types are far more alike than others."""
    whitened, centres = rows @ arrays["weights"] + arrays["bias"], arrays["centres"][types]
    lengths = np.linalg.norm(whitened, axis=1) * np.linalg.norm(centres, axis=1) + 1e-12
    cosines = np.minimum((whitened * centres).sum(axis=1) / lengths, 1)
    gaps, count = np.log(_PAST_ONE - cosines), len(arrays["centres"])
    usual_gaps = np.nan_to_num(mean_in_group(types, gaps, count)).astype(np.float32)
    return with_residuals(arrays | {"usual_gaps": usual_gaps}, rows, types)
